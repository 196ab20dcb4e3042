"""Who changed what."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from flowmill.core.codec import Values
from flowmill.stores.write import Write


class Deed(NamedTuple):
    id: str
    time: float
    user: str
    token: str
    action: str
    subject: str
    details: Values
    error: str = ""
    """The code that it was refused or failed with."""


@dataclass(frozen=True, slots=True)
class DeedFilter:
    user: str | None = None
    action: str | None = None
    """The start of it."""
    subject: str | None = None
    before: str | None = None
    """Only those noted before the one with this id."""


class AuditStore(Protocol):
    def noting(self, deed: Deed) -> Write[None]:
        """A deed with the same id is replaced, and keeps its place."""

    async def find(self, where: DeedFilter, limit: int) -> list[Deed]:
        """Newest first."""

    def expiring(self, before: float) -> Write[None]: ...
