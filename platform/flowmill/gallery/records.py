"""What is kept of each installed template."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

from flowmill.core.codec import Values, decode, encode
from flowmill.core.definition import Definition
from flowmill.gallery.names import Name
from flowmill.gallery.notes import digest
from flowmill.stores.definitions import DefinitionStore
from flowmill.stores.filter_keys import key

RECORDS = "templates"
"""The shelf of each template's record, by its name."""


def content_digest(definition: Definition) -> bytes:
    return digest(definition.body, definition.attachment)


def value_digest(*values: Any) -> bytes:
    """Equal for values that the document store takes to be equal."""
    return digest(key(values))


class Shipped(NamedTuple):
    """A document as a template brought it."""

    name: str
    metadata: Values
    digest: bytes


class Record(NamedTuple):
    name: str
    origin: str = ""
    location: str = ""
    path: str = ""
    branch: str = ""
    commit: str = ""
    title: str = ""
    description: str = ""
    version: str = ""
    value: str = ""
    installed: float = 0.0
    definitions: Mapping[Name, bytes] = {}
    """The digest of each as the template has it, whatever the store holds now."""
    displaced: Mapping[Name, bytes] = {}
    """The digests of definitions that it replaced and that were no template's."""
    documents: Mapping[bytes, Shipped] = {}
    """By the digest of name and metadata."""

    def encoded(self) -> bytes:
        plain = self._asdict()
        return encode(
            plain
            | {table: [[*name, content] for name, content in plain[table].items()] for table in _BY_NAME}
            | {"documents": [[identity, *shipped] for identity, shipped in self.documents.items()]}
        )

    @classmethod
    def decoded(cls, data: bytes) -> "Record":
        plain = decode(data)
        tables = {table: {(kind, name): content for kind, name, content in plain[table]} for table in _BY_NAME}
        documents = {identity: Shipped(*shipped) for identity, *shipped in plain["documents"]}
        return cls(**plain | tables | {"documents": documents})


_BY_NAME = ("definitions", "displaced")


def free_name(wishes: Sequence[str], records: Iterable[Record]) -> str:
    taken = {record.name for record in records}
    return next(name for name in chain(wishes, (f"{wishes[0]}-{n}" for n in count(2))) if name not in taken)


async def revision_with(store: DefinitionStore, name: Name, content: bytes) -> Definition:
    """The last revision with this digest. A record holds only digests that were stored, and revisions stay."""
    return next(each for each in reversed(await store.revisions(*name)) if content_digest(each) == content)
