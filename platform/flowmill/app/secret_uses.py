"""Which definitions name which secrets."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TypedDict

from flowmill.access.secrets import BASE64_PREFIX
from flowmill.core.definition import Definition
from flowmill.core.namespaces import lineage
from flowmill.formats.workflow import secret_names

_CALL = re.compile(r"""\bsecret\(\s*(?:key\s*=\s*)?\\?['"]([\w.-]+)\\?['"]\s*\)""")


class SecretUse(TypedDict):
    secret: str
    """The one that the definition gets, which may be its namespace's. If there is none, the name that it asks for."""
    missing: bool
    kind: str
    name: str


def uses_of(definitions: Iterable[Definition], known: Collection[str], environ: Mapping[str, str]) -> list[SecretUse]:
    """By secret. A name that a flow works out while it runs is not found."""
    uses = [use for definition in definitions for use in _uses(definition, known, environ)]
    return sorted(uses, key=lambda use: (use["secret"], use["name"]))


def _uses(definition: Definition, known: Collection[str], environ: Mapping[str, str]) -> Iterator[SecretUse]:
    is_flow = definition.kind == "flow"
    for asked in set(_CALL.findall(str(definition.body)) if is_flow else secret_names(definition.body)):
        tried = [*(f"{each}.{asked}" for each in lineage(definition.namespace)), asked, *[asked.upper()] * is_flow]
        found = next((name for name in tried if name in known), None)
        is_set = found or (is_flow and BASE64_PREFIX + asked.upper() in environ)
        yield SecretUse(secret=found or asked, missing=not is_set, kind=definition.kind, name=definition.name)
