"""Sees runs through to their end. A command carries out its own runs, and only watches a server's."""

import asyncio
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable

from flowmill.app.mill import Flowmill
from flowmill.app.operations import Operations
from flowmill.app.reports import describe_run
from flowmill.app.views import Json, RunDetail, RunView, run_view
from flowmill.cli.outcome import left_running, report, resumable
from flowmill.cli.output import note, show
from flowmill.cli.process import BAD_CALL, OK
from flowmill.cli.progress import Display
from flowmill.cli.session import Surface
from flowmill.cli.waiting import tell_no_worker, tell_waits
from flowmill.core.definition import Kind
from flowmill.core.problem import FlowmillError
from flowmill.core.run import State
from flowmill.engine.active import ActiveRun
from flowmill.engine.carrier import RETRY_OF


class Walker:
    """Hears a run from its first step, which following its journal would not."""

    def __init__(self, mill: Flowmill, display: Display) -> None:
        self.display = display
        self.ops = Operations(mill)
        self._mill = mill
        self._active: dict[str, ActiveRun] = {}

    async def start(self, name: str, inputs: Json, kind: Kind | None) -> RunView:
        return await self._hear(await self._mill.engine.start(kind, name, inputs))

    async def resume(self, run_id: str, *, latest: bool, fresh: bool) -> RunView:
        await self._mill.sync()
        return await self._hear(await self._mill.engine.resume(run_id, latest=latest, fresh=fresh))

    async def replay(self, run_id: str, *, task: str | None, latest: bool) -> RunView:
        await self._mill.sync()
        old = await self._mill.runs.locate(run_id)
        return await self._hear(await self._mill.engine.replay(old.id, task, latest=latest))

    async def stranded(self) -> list[str]:
        return [run.id for run in await self._mill.runs.unfinished()]

    async def finish(self, run: RunView) -> RunDetail:
        return await describe_run(self._mill, await self._active[run["id"]].result())

    async def offshoot(self) -> RunView | None:
        """A run that one of these has started or rescheduled, and that would stop with this process."""
        others = (active for run_id, active in self._mill.engine.active.items() if run_id not in self._active)
        active = next((active for active in others if active.run.parent is None), None)
        return await self._hear(active) if active else None

    async def _hear(self, active: ActiveRun) -> RunView:
        active.listen(self.display.listen)
        self._active[active.run.id] = active
        return run_view(await active.saved())


class Watcher:
    def __init__(self, ops: Surface, display: Display) -> None:
        self.display = display
        self.ops = ops
        self._runs = ops.runs

    async def start(self, name: str, inputs: Json, kind: Kind | None) -> RunView:
        return await self._runs.start(name, inputs, kind=kind, wait=False)

    async def resume(self, run_id: str, *, latest: bool, fresh: bool) -> RunView:
        return await self._runs.resume(run_id, latest=latest, fresh=fresh, wait=False)

    async def replay(self, run_id: str, *, task: str | None, latest: bool) -> RunView:
        return await self._runs.replay(run_id, task=task, latest=latest, wait=False)

    async def stranded(self) -> list[str]:
        """A server resumes its own by itself. These were left by commands on its machine."""
        return [run["id"] for run in (await self._runs.list(state=State.RUNNING))["runs"] if run["interrupted"]]

    async def finish(self, run: RunView) -> RunDetail:
        self.display.follow(run)
        async for event in self._runs.follow(run["id"]):
            self.display.follow(run, event)
        return event["run"]


def add_no_wait(parser: ArgumentParser) -> None:
    parser.add_argument("--no-wait", action="store_true", help="print the run's id, and leave it to the server")


def carrier_for(args: Namespace, ops: Surface) -> Walker | Watcher:
    if not isinstance(ops, Operations):
        return Watcher(ops, Display())
    if args.no_wait and not ops.mill.cluster:
        cause = "--no-wait needs a server, to carry the run on once this command has ended"
        raise FlowmillError("needs-server", cause, "start `flowmill serve`, and add --url")
    return Walker(ops.mill, Display())


async def finish(args: Namespace, carrier: Walker | Watcher, run: RunView) -> RunDetail:
    telling = [asyncio.create_task(tell_waits(args, carrier.ops, run["id"], carrier.display.note))]
    if isinstance(carrier, Walker) and (cluster := carrier.ops.mill.cluster):
        telling.append(asyncio.create_task(tell_no_worker(cluster, run["id"], carrier.display.note)))
    try:
        return await carrier.finish(run)
    finally:
        for each in telling:
            each.cancel()


async def see_through(
    args: Namespace, carrier: Walker | Watcher, *beginnings: Callable[[], Awaitable[RunView]], if_no_task: str = ""
) -> int:
    """Begin these runs side by side, and report on each. One that is refused does not stop the others."""
    left: list[str] = []

    async def carry(begin: Callable[[], Awaitable[RunView]]) -> RunDetail | FlowmillError | None:
        try:
            run = await begin()
        except FlowmillError as error:
            return error
        left.append(run["id"])
        if args.no_wait:
            return None
        finished = await finish(args, carrier, run)
        if State(finished["state"]).ok:
            left.remove(run["id"])
        return finished

    in_cluster = isinstance(carrier, Walker) and carrier.ops.mill.cluster is not None
    with resumable(args, left, in_cluster=in_cluster), carrier.display:
        endings = await asyncio.gather(*map(carry, beginnings))
        while isinstance(carrier, Walker) and (offshoot := await carrier.offshoot()):
            carrier.display.note(f"Staying for run {offshoot['id']} of {offshoot['name']}, which started meanwhile.")
            left.append(offshoot["id"])
            ended = await finish(args, carrier, offshoot)
            left.remove(ended["id"])
            if earlier := [each for each in endings if _is_retried_by(each, ended)]:
                endings[endings.index(earlier[0])] = ended
            else:
                carrier.display.note(f"Run {ended['id']} ended as {ended['state']}.")
    status = OK
    for ending in endings:
        if isinstance(ending, FlowmillError):
            note(str(ending))
            status = BAD_CALL
        elif ending:
            untouched = ending["state"] == State.FAILED and not carrier.display.began
            status = max(status, report(args, ending, if_no_task if untouched else ""))
    if args.no_wait and left:
        show("\n".join(left))
        note(left_running(args, left))
    return status


def _is_retried_by(ending: RunDetail | FlowmillError | None, later: RunDetail) -> bool:
    return isinstance(ending, dict) and later["labels"].get(RETRY_OF) == ending["id"]
