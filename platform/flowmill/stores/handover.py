"""What a store adds for a cluster, where runs pass from those who start them to the workers that Temporal picks.

There, a run is *loose* while no worker has it. It is *due* from the moment that something calls for a worker until one
has seized it. Being due is committed with its cause, so a crash before Temporal is told loses nothing. And:

- `RunStore.claim` takes only a run that has finished, or a loose one that was never seized. It leaves it loose and due.
- `RunStore.post` makes the run due.
- `RunStore.take_turn` counts every running or paused run of the lane, since Temporal brings back each. It leaves free
  turns to older queued runs, but not to one that left its worker without asking for one.
- `RunStore.unowned` is empty.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from flowmill.core.run import Run, State
from flowmill.stores.write import Write


class Ticket(NamedTuple):
    """How a run is to be carried out."""

    queue: str
    root: str
    """The run at the top of its family."""
    channel: str = ""
    """Where its live events are wanted, if anywhere."""
    streamed: Sequence[Sequence[str]] = ()
    """Tasks whose text is wanted as it comes, each as a run's name and a path."""


class Handover(Protocol):
    def releasing(self, run: Run, ticket: Ticket) -> Write[None]:
        """Leaves the run loose and due. Fenced, and it may follow `creating` within one commit."""

    async def ticket(self, run_id: str) -> Ticket | None:
        """None for a run that was never released."""

    async def seize(self, run: Run, length: int, lease: float) -> bool:
        """Become the owner whoever has it, raise `run.fence`, and leave it not due. A finished run becomes queued.

        False if it was seized under a higher `lease`, or its fence, state or number of entries is not as it was read.
        """

    async def park(self, run: Run) -> bool:
        """Leave the run loose, and raise its fence. Gives whether it is due. Raises `LostRun`."""

    async def nudge(self, run_id: str) -> Ticket | None:
        """Make an unfinished run due, so that it looks again before it is parked. Gives its ticket if it is loose."""

    async def untold(self, seconds: float, limit: int) -> dict[str, Ticket]:
        """Loose, unfinished runs that became due over `seconds` ago, and are not marked as told since."""

    async def told(self, run_ids: Sequence[str], seconds: float) -> None:
        """Marks those that became due over `seconds` ago."""

    async def states(self, run_ids: Sequence[str]) -> dict[str, State]:
        """In one round trip. A run that does not exist is left out."""

    async def next_in_lane(self, lane: str) -> str | None:
        """The oldest queued run that has asked for a turn."""

    def announcing(self, channel: str, news: bytes) -> Write[None]:
        """It lapses after some minutes."""

    async def news(self, channels: Sequence[str]) -> list[tuple[str, bytes]]:
        """Takes what was announced on these channels, in each announcer's order. A channel has one reader."""
