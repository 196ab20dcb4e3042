"""Machina's clients address a definition by its name or by an id, which we derive from the name."""

import re

from flowmill.app.mill import Flowmill
from flowmill.core.definition import Kind
from flowmill.core.ids import derived_id

ID = re.compile(r"[0-9a-f]{24}")


def id_of(kind: Kind, name: str) -> str:
    return derived_id(kind, name)


async def name_of(mill: Flowmill, kind: Kind, given: str) -> str:
    """`given` itself, unless it is a definition's id. Whoever uses the name checks the rights."""
    if not ID.fullmatch(given):
        return given
    await mill.refresh()
    names = (definition.name for definition in await mill.store.definitions.current(kind))
    return next((name for name in names if id_of(kind, name) == given), given)
