"""Every revision of every definition."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from flowmill.core.definition import Definition, Kind
from flowmill.stores.write import Write


class Saved(NamedTuple):
    kind: Kind
    name: str
    revision: int
    change: Literal["added", "changed", "unchanged"]


class DefinitionStore(Protocol):
    async def version(self) -> int:
        """A number that rises with every change to any definition, by any process."""

    async def get(self, kind: Kind, name: str, version: int | None = None) -> Definition | None:
        """The revision that was current at `version` (by default, now). None if there was none, or it was archived."""

    async def current(self, kind: Kind | None = None) -> list[Definition]:
        """All that are not archived, by kind and name."""

    async def archived(self, kind: Kind | None = None) -> list[Definition]:
        """The last revision of each name that is archived, by kind and name."""

    async def revisions(self, kind: Kind, name: str) -> list[Definition]:
        """Oldest first, also for an archived name."""

    async def version_of(self, kind: Kind, name: str, revision: int) -> int | None:
        """The last version at which this revision was current."""

    def saving(self, definitions: Sequence[Definition]) -> Write[list[Saved]]:
        """Adds a revision where the body or attachment differs. Otherwise refreshes the source and origin."""

    def archiving(self, names: Sequence[tuple[Kind, str]]) -> Write[None]:
        """Hides these from later versions. Their revisions stay, for the runs that use them."""
