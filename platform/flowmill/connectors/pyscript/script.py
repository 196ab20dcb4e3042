"""A connector's script, and the packages that it declares."""

import re
from functools import lru_cache
from typing import NamedTuple

from flowmill.connectors.call import attachment_position
from flowmill.core.definition import Definition
from flowmill.core.problem import FlowmillError

# A PEP 723 block: comment lines between "# /// script" and "# ///".
_INLINE_METADATA = re.compile(r"^# /// script\r?\n((?:#.*\n)*?)# ///\r?$", re.MULTILINE)


class Script(NamedTuple):
    """Calls share a process only if all of this is equal."""

    connector: str
    filename: str
    source: str
    packages: tuple[str, ...]


def read_script(definition: Definition) -> Script:
    if not definition.attachment and not definition.body.get("filename"):
        raise FlowmillError("no-script", "the connector has no script", "name its file in `filename`", definition.at)
    declared = definition.body.get("packages") or []
    try:
        source, packages = _read(definition.attachment, _texts(declared, "`packages`"))
    except ValueError as error:
        fix = "list requirements as pip takes them, such as [feedparser, 'pillow>=10']"
        raise FlowmillError("bad-packages", str(error), fix, definition.at) from None
    return Script(definition.name, attachment_position(definition).file, source, packages)


@lru_cache(maxsize=256)
def _read(text: str, declared: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    source = text.removeprefix("\ufeff")
    return source, tuple(sorted({_requirement(text) for text in declared + _inline_packages(source)}))


def _inline_packages(source: str) -> tuple[str, ...]:
    block = _INLINE_METADATA.search(source)
    if not block:
        return ()
    import tomllib

    try:
        metadata = tomllib.loads("\n".join(line[2:] for line in block[1].splitlines()))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"the script's `# /// script` block is not valid TOML: {error}") from None
    return _texts(metadata.get("dependencies", []), "the script's `dependencies`")


def _texts(value: object, what: str) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError(f"{what} must be a list of requirements")
    return tuple(value)


def _requirement(text: str) -> str:
    """A requirement starts with a package's name, so pip can never take it for an option."""
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return str(Requirement(text))
    except InvalidRequirement:
        raise ValueError(f"{text!r} is not a package requirement") from None
