"""Definitions as a back end stores them: a row for each change, numbered with the catalog's version."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from flowmill.core.codec import decode, encode
from flowmill.core.definition import Definition, Kind
from flowmill.core.problem import Position
from flowmill.stores.definitions import Saved


class Row(NamedTuple):
    """One with no content marks the name as archived. A later row may restate a revision with a new origin."""

    kind: Kind
    name: str
    revision: int = 0
    saved: float = 0.0
    content: bytes | None = None
    origin: bytes | None = None

    def definition(self) -> Definition:
        body, attachment = decode(self.content or b"")
        source, at, *rest = decode(self.origin or b"")
        template, file, author = [*rest, ""][:3]
        where = (source, Position(*at), attachment, template, file)
        return Definition(self.kind, self.name, body, *where, self.revision, self.saved, author)

    def archived(self) -> "Row":
        return Row(self.kind, self.name, self.revision, time.time())


def next_row(last: Row | None, definition: Definition) -> tuple[Row | None, Saved]:
    """The row to add after a name's last, if any, and what that amounts to."""
    kind, name = definition.kind, definition.name
    last = last or Row(kind, name)
    content = encode([definition.body, definition.attachment])
    origin = [definition.source, list(definition.at), definition.template, definition.project_file]
    if content == last.content:
        was = decode(last.origin or b"")
        row = None if origin == was[:4] else last._replace(origin=encode(origin + was[4:]))
        return row, Saved(kind, name, last.revision, "unchanged")
    row = Row(kind, name, last.revision + 1, time.time(), content, encode([*origin, definition.author]))
    return row, Saved(kind, name, row.revision, "changed" if last.content else "added")


def revisions_in(rows: Sequence[Row]) -> list[Definition]:
    """From a name's rows, in order."""
    return [row.definition() for row in {row.revision: row for row in rows if row.content}.values()]


def last_version(rows: Sequence[tuple[int, bool]], latest: int) -> int | None:
    """When a revision was last current, from the versions of its name's rows and whether each holds it."""
    if (last := max((version for version, holds in rows if holds), default=None)) is None:
        return None
    return min((version - 1 for version, _ in rows if version > last), default=latest)
