"""The engine in a cluster. It hands over each run that it starts, and walks those that Temporal gives it."""

import asyncio
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from flowmill.batch.spread import SHARD
from flowmill.cluster.gate import WorkerGate
from flowmill.cluster.news import Announcer
from flowmill.cluster.remote import RemoteRun
from flowmill.cluster.temporal import Temporal
from flowmill.cluster.watcher import Watcher
from flowmill.core.codec import Values
from flowmill.core.definition import Kind
from flowmill.core.plan import Plan
from flowmill.core.problem import Conflict, FlowmillError, Unavailable
from flowmill.core.run import UNFINISHED, Run, State
from flowmill.core.settings import Settings
from flowmill.engine.active import ActiveRun
from flowmill.engine.attempt import ChildCall
from flowmill.engine.carrier import Plans
from flowmill.engine.engine import Engine
from flowmill.engine.history import History
from flowmill.engine.inbox import CANCEL
from flowmill.engine.journal import Journal
from flowmill.engine.lines import STAY
from flowmill.engine.records import Sealer
from flowmill.engine.walk import Walk
from flowmill.engine.warden import Warden
from flowmill.stores.handover import Ticket
from flowmill.stores.runs import RunFilter
from flowmill.stores.store import Store

USUAL_QUEUE = "default"
LONG, SHORT, CHILDREN, SHARDS = "", ":short", ":children", ":shards"
"""Each queue is four in Temporal, so that no kind of run can take all the places that another needs."""
LAST_HANDOVERS = 2.0
"""Seconds that a closing process spends on telling Temporal of its runs, which a worker would do only later."""


@dataclass(slots=True)
class Drive:
    """One stretch of a run on this worker."""

    run_id: str
    ticket: Ticket
    lease: float
    has_turn: bool
    walked: list[ActiveRun] = field(default_factory=list)
    """The run, and those of its children that stay with it."""


_drive: ContextVar[Drive | None] = ContextVar("drive", default=None)
_stays: ContextVar[str] = ContextVar("stays", default="")
"""The id of the run that is being taken up here, and not handed over."""


class WithShards:
    def __init__(self, plans: Plans, store: Store) -> None:
        self._plans, self._store = plans, store

    async def plan(self, kind: Kind | None, name: str, version: int | None = None) -> Plan:
        if name == SHARD and version is not None:
            from flowmill.batch.shard import shard_plan

            return shard_plan(self._store, version)
        return await self._plans.plan(kind, name, version)


class ClusterEngine(Engine):
    _gate_type = WorkerGate

    def __init__(self, store: Store, plans: Plans, warden: Warden, sealer: Sealer, settings: Settings) -> None:
        super().__init__(store, WithShards(plans, store), warden, sealer, settings)
        assert store.handover
        self.handover = store.handover
        self.temporal = Temporal(settings)
        self.watcher = Watcher(self.handover)
        self._remote: set[RemoteRun] = set()
        self._latest: dict[str, RemoteRun] = {}
        self._inbox.on_post = self.nudge

    async def start(self, *args: Any, **options: Any) -> ActiveRun:
        await self.temporal.client()
        return await super().start(*args, **options)

    async def nudge(self, run_id: str) -> None:
        """If Temporal cannot be told, the run stays due, and a worker tells it later."""
        if ticket := await self.handover.nudge(run_id):
            await self.temporal.wake(run_id, ticket.queue)

    async def stored_with_values(self, run_id: str) -> Run:
        return await self.with_values(await self._stored(run_id))

    async def take_up(self, run: Run, ticket: Ticket, lease: float) -> Drive:
        """Start walking the run here. One that cannot be walked fails. Raises `Conflict` if it has changed."""
        drive = Drive(run.id, ticket, lease, has_turn=run.state is not State.QUEUED)
        _drive.set(drive)
        staying = _stays.set(run.id)
        try:
            if self._ports.files:
                await self._ports.files.fetch(ticket.root)
            await self._take_over(run, await self._plans.plan(run.kind, run.name, run.version), None)
        except (Conflict, Unavailable):
            raise
        except FlowmillError as error:
            await self.end_stranded(run, error.problem)
        finally:
            _stays.reset(staying)
        return drive

    async def release_unfinished(self) -> None:
        """Give the workers the runs that came from another store. Each hands over its own children."""
        for state in UNFINISHED:
            for run in await self._store.runs.find(RunFilter(state=state), limit=2**31):
                try:
                    ticket = _ticket(run, await self._plans.plan(run.kind, run.name, run.version), None)
                except FlowmillError:  # a worker may have what we lack, and otherwise ends it with the reason
                    ticket = Ticket(USUAL_QUEUE, run.id)
                await self._store.commit(self.handover.releasing(run, ticket))

    async def after_end(self, run: Run) -> None:
        """Tell those whom it concerns. It may be done again."""
        if run.state is State.CANCELLED:  # if it was parked, its tasks were not there to do this
            await asyncio.gather(*(self._inbox.post(each.id, CANCEL) for each in await self._unfinished_children(run)))
        for run_id in filter(None, (run.parent, run.lane and await self.handover.next_in_lane(run.lane))):
            await self.nudge(run_id)

    def following(self, run_id: str) -> ActiveRun | None:
        return self.active.get(run_id) or self._latest.get(run_id)

    async def drain(self) -> None:
        """The runs go on without this process. It stays for the callers who wait for them."""
        seconds = self._settings.drain_seconds
        await self.gate.drain(seconds, finish=1, also=lambda: any(remote.has_caller for remote in self._remote))

    async def close(self) -> None:
        await super().close()
        with suppress(TimeoutError):
            async with asyncio.timeout(LAST_HANDOVERS):
                for remote in list(self._remote):
                    await remote.handed_over.wait()
        for remote in self._remote:
            remote.task.cancel()
        await asyncio.gather(*(remote.task for remote in self._remote), return_exceptions=True)
        await self.watcher.close()

    async def _leave_to_owner(self, run: Run) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await self.watcher.change(run.id, run.state)

    async def _cancel_stranded_children(self, run: Run) -> None:
        async def cancel(child: Run) -> None:
            with suppress(Conflict):  # it has ended meanwhile
                await self.cancel(child.id)

        if run.state is State.CANCELLED:
            await asyncio.gather(*map(cancel, await self._unfinished_children(run)))

    async def _run_child(self, parent: Walk, call: ChildCall) -> Run:
        drive = _drive.get()
        # A budget is shared in memory, and a row's children are too many to dispatch one by one.
        if drive and parent.run.id == drive.run_id and not (parent.budget or parent.name):
            await parent.share_files()
            child = await super()._run_child(parent, call)
            if self._ports.files:
                try:
                    await self._ports.files.fetch(parent.family.root)
                except Unavailable as fault:
                    parent.journal.fail(fault)
                    raise
            return child
        staying = _stays.set(call.id)
        try:
            with parent.lines.alarm(STAY):
                return await super()._run_child(parent, call)
        finally:
            _stays.reset(staying)

    async def _take_over(
        self, run: Run, plan: Plan, restart: Values | None, parent: Walk | None = None, inputs: Values | None = None
    ) -> ActiveRun:
        if _stays.get() == run.id or run.state.finished or (restart is not None and parent is None):
            return await super()._take_over(run, plan, restart, parent, inputs)
        # Temporal has it already, unless it is a child that came from another store.
        drive = _drive.get() if parent else None
        ticket = _ticket(run, plan, drive.ticket) if drive and not await self.handover.ticket(run.id) else None
        journal = Journal(self._store, run, self._encoder(), self.witness, new=False)
        history = History((await self._records(run, whole=False))[:1])
        return self._follow(self._walk(run, plan, history, journal, parent), journal, ticket)

    async def _claim(self, run: Run, length: int) -> bool:
        if (drive := _drive.get()) and _stays.get() == run.id:
            return await self.handover.seize(run, length, drive.lease)
        return await super()._claim(run, length)

    def _activate(self, run: Run, plan: Plan, history: History, journal: Journal, parent: Walk | None) -> ActiveRun:
        if not ((drive := _drive.get()) and _stays.get() == run.id):
            ticket = _ticket(run, plan, drive.ticket if drive and parent else None)
            return self._follow(self._walk(run, plan, history, journal, parent), journal, ticket)
        drive.walked.append(active := super()._activate(run, plan, history, journal, parent))
        if parent:
            active.task.add_done_callback(lambda _: drive.walked.remove(active))
            return active
        family, ticket = active.walk.family, drive.ticket
        family.root, family.streamed = ticket.root, [(name, path) for name, path in ticket.streamed]
        if ticket.channel:
            active.listen(Announcer(self._store, self.handover, self._sealer, ticket.channel))
        if drive.has_turn and run.lane:
            run.state = State.RUNNING
        return active

    def _follow(self, walk: Walk, journal: Journal, ticket: Ticket | None) -> RemoteRun:
        self._remote.add(remote := RemoteRun(self, walk, journal, ticket))
        self._latest[walk.run.id] = remote

        def ended(_: object) -> None:
            self._remote.remove(remote)
            if self._latest.get(walk.run.id) is remote:
                del self._latest[walk.run.id]
            self._retire(remote)

        remote.task.add_done_callback(ended)
        return remote


def _ticket(run: Run, plan: Plan, above: Ticket | None) -> Ticket:
    if above is None:
        return Ticket((plan.queue or USUAL_QUEUE) + (SHORT if plan.is_short else LONG), run.id)
    queue = plan.queue or above.queue.rpartition(":")[0] or above.queue
    if run.name == SHARD:
        return Ticket(queue + SHARDS, above.root)
    return above._replace(queue=queue + CHILDREN)
