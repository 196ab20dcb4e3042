"""What each row took, for a job that asks. A plain batch uses none of this, and so pays nothing for it."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property

from flowmill.batch.checkpoint import Checkpoint
from flowmill.batch.inputs import Item
from flowmill.batch.work import Answer, Work
from flowmill.core.caller import Caller
from flowmill.core.codec import decode, encode
from flowmill.core.usage import Usage, by_model
from flowmill.models.line import STOPWATCH
from flowmill.stores.batches import Status, StoredRow


@dataclass(slots=True)
class Meter:
    """Stored in the place of the row's journal, which it holds, so that it goes wherever the row's answer goes."""

    seconds: float = 0.0
    """Of the row's answered model calls, without their waits for a turn."""
    usage: list[Usage] = field(default_factory=list)
    journal: bytes | None = None

    @classmethod
    def decoded(cls, stored: bytes | None) -> "Meter":
        seconds, usage, journal = decode(stored) if stored else (0.0, [], None)
        return cls(seconds, [Usage(*each) for each in usage], journal)

    def encoded(self, journal: bytes | None) -> bytes:
        return encode([self.seconds, [list(each) for each in by_model(self.usage)], journal])

    def count(self, seconds: float) -> None:
        self.seconds += seconds


_current: ContextVar[Meter | None] = ContextVar("meter", default=None)
"""That of the row which this task is answering."""


class MeteredCheckpoint(Checkpoint):
    """For a job whose work is `Metered`."""

    @cached_property
    def meters(self) -> dict[int, Meter]:
        """Of the rows that are being answered, by number."""
        return {}

    def spend(self, usage: Usage) -> None:
        super().spend(usage)
        if meter := _current.get():
            meter.usage.append(usage)

    def _row(self, item: Item, status: Status, result: bytes, journal: bytes | None) -> StoredRow:
        # A row that was not worked on, such as one that takes a spare, comes with its meter as it was stored.
        if meter := (self.meters.get if status is Status.BEGUN else self.meters.pop)(item.number, None):
            journal = meter.encoded(journal)
        return super()._row(item, status, result, journal)


class Metered(Work):
    def __init__(self, work: Work) -> None:
        self._work = work

    async def answer(self, items: Sequence[Item], caller: Caller, checkpoint: Checkpoint) -> list[Answer]:
        (item,) = items
        assert isinstance(checkpoint, MeteredCheckpoint)
        checkpoint.meters[item.number] = meter = Meter.decoded(item.journal)
        item.journal = meter.journal
        _current.set(meter)
        STOPWATCH.set(meter.count)
        return await self._work.answer(items, caller, checkpoint)
