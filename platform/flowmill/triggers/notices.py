"""Notes what `notify` asks to hear of, in the commit that makes it true, and sees that the notes are delivered."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from contextvars import Context
from typing import TYPE_CHECKING, Any, NamedTuple

from flowmill.core.codec import decode, encode
from flowmill.core.definition import Definition, Kind
from flowmill.core.ids import derived_id
from flowmill.core.problem import FlowmillError
from flowmill.core.run import Run, State
from flowmill.formats.workflow.notices import Event, Notify
from flowmill.stores.definitions import Saved
from flowmill.stores.store import Store
from flowmill.stores.write import Steps, Write

if TYPE_CHECKING:
    from flowmill.formats.flow.services import FlowServices
    from flowmill.triggers.notices_courier import Courier

SHELF = "notices"
BEAT = 1.0
EVENTS: dict[State, Event] = {State.FAILED: "failure", State.SUCCESS: "success", State.WARNING: "success"}
KINDS = ("workflow", "agent", "skill")

Rules = Mapping[tuple[Kind, str, int], Sequence[Notify]]
"""By kind, name and revision, the `notify` of each definition that this process has compiled."""

log = logging.getLogger("flowmill")


class Note(NamedTuple):
    """Something that happened, or for `late` will have, until all who asked have been told."""

    event: Event
    kind: Kind
    name: str
    revision: int
    time: float
    due: float
    """When it is next tried."""
    run: str = ""
    scope: str = ""
    state: str = ""
    error: list[Any] | None = None
    after: float | None = None
    tries: int = 0
    told: Sequence[str] = ()
    """The ids of its messages that have been sent."""

    @classmethod
    def decoded(cls, data: bytes) -> "Note":
        return cls(*decode(data))

    def encoded(self) -> bytes:
        return encode(list(self))


class Notices:
    """Works in the background from a process's first run on, and once more as it closes."""

    def __init__(self, services: "FlowServices", rules: Rules) -> None:
        self._services, self._rules = services, rules
        self._shelf = services.store.shelf(SHELF)
        self._ending: set[str] = set()
        self._alarm = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._courier: Courier | None = None

    def noting(self, run: Run) -> Write[Any] | None:
        """For `Engine.witness`."""
        if self._task is None:
            self.start()
        rules = self._rules.get((run.kind, run.name, run.revision))
        if rules is None:  # a run that could not be resumed, say; the courier reads its rules
            return self._ended(run) if run.state is State.FAILED and run.kind in KINDS else None
        if not rules:
            return None
        scope, writes = _scope(run), list[Write[Any]]()
        for after in {rule.after or 0 for rule in rules if rule.wants("late", scope)}:
            key, due = derived_id(run.id, "late", str(after)), run.created + after
            if run.state is State.QUEUED and not run.started and time.time() < due:
                note = Note("late", run.kind, run.name, run.revision, due, due, run.id, scope, after=after)
                writes.append(self._shelf.putting(key, note.encoded()))
            elif run.state.finished and (run.finished or 0) < due:
                writes.append(self._shelf.deleting(key))
        if run.state in EVENTS and any(rule.wants(EVENTS[run.state], scope) for rule in rules):
            writes.append(self._ended(run))
        return self._services.store.together(*writes) if writes else None

    def run_ended(self, run: Run) -> None:
        """For `Engine.observers`."""
        if run.id in self._ending:
            self._ending.remove(run.id)
            self._alarm.set()

    def start(self) -> None:
        # In a context of its own, or it would hold the first run's secrets.
        self._task = self._task or asyncio.create_task(self._work(), context=Context())

    async def close(self) -> None:
        """Gives what is due one try. A process that ran nothing leaves to others what has failed before."""
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)
        await self._look(retries=self._task is not None)
        if self._courier:
            await self._courier.finish()

    def _ended(self, run: Run) -> Write[None]:
        now, event, mask = time.time(), EVENTS[run.state], self._services.secrets.redactor.masked
        error = mask(run.error.plain()) if run.error else None
        note = Note(event, run.kind, run.name, run.revision, now, 0, run.id, _scope(run), run.state.value, error)
        self._ending.add(run.id)
        return self._shelf.putting(derived_id(run.id, event, str(run.restarts)), note.encoded())

    async def _work(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(BEAT):
                    await self._alarm.wait()
            self._alarm.clear()
            started = time.monotonic()
            await self._look(retries=True)
            await asyncio.sleep(20 * min(time.monotonic() - started, BEAT))  # however long the shelf, it takes little

    async def _look(self, *, retries: bool) -> None:
        try:
            shelved = await self._shelf.items()
        except FlowmillError as error:
            log.debug("Notices wait for the store: %s", error)
            return
        now = time.time()
        for key, data in shelved.items():
            if (note := Note.decoded(data)).due <= now and (retries or not note.tries):
                if self._courier is None:
                    from flowmill.triggers.notices_courier import Courier

                    self._courier = Courier(self._services, self._shelf)
                self._courier.take(key)


def saving_with_notices(store: Store, definitions: Sequence[Definition]) -> Write[list[Saved]]:
    """`store.definitions.saving`, with a note of each new revision whose `notify`, or the last one's, may want it."""
    saving, shelf = store.definitions.saving(definitions), store.shelf(SHELF)

    def steps() -> Steps[list[Saved]]:
        all_saved: list[Saved] = yield saving
        for definition, (kind, name, revision, change) in zip(definitions, all_saved, strict=True):
            if kind in KINDS and (change == "changed" or (change == "added" and definition.body.get("notify"))):
                note = Note("save", kind, name, revision, time.time(), 0, state=change)
                yield shelf.putting(derived_id(kind, name, str(revision), str(note.time)), note.encoded())
        return all_saved

    return store.composing(steps, slow=saving.slow)


def _scope(run: Run) -> str:
    """A trigger acts for a user, with no token. A run that another started is neither."""
    if run.depth:
        return "child"
    return "scheduled" if run.origin.user and not run.origin.token else "manual"
