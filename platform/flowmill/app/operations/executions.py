"""Runs of flows, in the flow format's own words and JSON."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from pathlib import Path

from flowmill.app.audit import audited
from flowmill.app.operations import Subject
from flowmill.app.operations.files import FileOperations
from flowmill.app.operations.runs import POLL, RunOperations
from flowmill.app.operations.webhooks import WebhookOperations
from flowmill.app.views import Json, iso_time
from flowmill.core.problem import Conflict, FlowmillError, NotFound, nearest
from flowmill.core.run import Run, State
from flowmill.engine.engine import unknown_run
from flowmill.expressions.pebble import compile_template
from flowmill.formats.flow.execution import task_run_id
from flowmill.formats.flow.labels import label_map
from flowmill.formats.flow.names import run_names
from flowmill.formats.flow.storage import holder_of, locate
from flowmill.formats.flow.tasks.steering import pause_key
from flowmill.stores.runs import RunFilter
from flowmill.triggers.upstream import read_execution
from flowmill.triggers.webhooks import Call

STATES = {state.name: state for state in State} | {"CREATED": State.QUEUED, "KILLED": State.CANCELLED}
LEVELS = {"trace": "TRACE", "debug": "DEBUG", "info": "INFO", "warning": "WARN", "error": "ERROR"}


class ExecutionOperations(Subject):
    """A flow's name is `NAMESPACE/ID`. Secrets are masked in all that is given out."""

    async def start(
        self, name: str, inputs: Json, *, revision: int | None = None, labels: dict[str, str] | None = None
    ) -> Json:
        mill = self._mill
        self._actor.require_run(name)
        await mill.refresh()
        labels, version = label_map(labels), None
        if revision is not None and not (version := await mill.store.definitions.version_of("flow", name, revision)):
            fix = "leave `revision` out to run the last one"
            raise NotFound("unknown-revision", f"the flow {name[:200]!r} has no revision {revision}", fix)
        self._runs.check_room()
        active = await mill.engine.start("flow", name, inputs, self._actor.origin, labels=labels, version=version)
        return await self.get((await active.saved()).id)

    async def webhook(self, name: str, key: str, call: Call) -> Json | None:
        """The key is the only right that it takes, and shows nothing of the work. None if a condition fails."""
        started = await WebhookOperations(self._mill, self._actor).receive(("flow",), name, key, call)
        run = await self._mill.store.runs.get(started.run) if started else None
        return await self._view(run) | {"inputs": {}, "outputs": {}, "taskRunList": []} if run else None

    async def get(self, run_id: str) -> Json:
        return await self._view(await self._locate(run_id))

    async def result(self, run_id: str) -> Json:
        """Wait for its end."""
        await self._runs.result((await self._locate(run_id)).id)
        return await self.get(run_id)

    async def follow(self, run_id: str) -> AsyncIterator[tuple[Json | None, bool]]:
        """Several times a second: the execution, or None if it has not changed, and whether it has ended."""
        seen, state = 0, None
        while not self._mill.engine.gate.draining:
            start, run = time.monotonic(), await self._locate(run_id)
            new = len(await self._mill.store.runs.entries(run.id, seen))
            view = await self._view(run) if new or run.state is not state else None
            # A long journal is read less often, so that following it takes a tenth of the time at most.
            seen, state, pause = seen + new, run.state, max(POLL, 10 * (time.monotonic() - start))
            yield view, state.finished
            if state.finished:
                return
            await asyncio.sleep(pause)

    async def search(self, where: RunFilter, states: Sequence[str], limit: int, offset: int) -> tuple[list[Json], int]:
        """Newest first, and how many there are in all."""
        for state in set(states) - STATES.keys():
            raise FlowmillError("bad-value", f"{state[:60]!r} is not a state", nearest(state, STATES))
        store, where = self._mill.store.runs, self._runs.visible(replace(where, kind="flow", children=True))
        parts = [replace(where, state=state) for state in {STATES[each] for each in states}] or [where]
        skipped = offset if len(parts) == 1 else 0
        runs = [run for part in parts for run in await store.find(part, offset - skipped + limit, skipped)]
        page = sorted(runs, key=lambda run: -run.created)[offset - skipped :][:limit]
        return [await self._view(run) for run in page], sum([await store.count(part) for part in parts])

    async def logs(self, run_id: str) -> list[Json]:
        """Its own lines. A subflow has its own."""
        run = await self._locate(run_id)
        lines, execution = await self._mill.store.runs.logs(run.id), await self._view(run)
        tasks = {each["id"]: each["taskId"] for each in execution["taskRunList"]}
        source = {"namespace": execution["namespace"], "flowId": execution["flowId"], "executionId": run.id}
        views = []
        for line in lines:
            task_run = task_run_id(run.id, line.path)
            task = {"taskId": tasks[task_run], "taskRunId": task_run} if task_run in tasks else {}
            said = {"timestamp": iso_time(line.time), "level": LEVELS[line.level], "message": line.message}
            views.append(source | task | said)
        return views

    async def file(self, run_id: str, uri: str) -> Path:
        """A limited token reaches only its own run's files. Others also reach those that the run was handed."""
        run = await self._locate(run_id)
        if mirror := self._mill.services.mirror:
            await mirror.fetch_named(uri)
        path = locate(self._mill.settings.home, uri)
        if not self._actor.has("viewer"):
            return await self._files.locate(run.id, str(path))
        holder = await self._mill.store.runs.get(holder_of(uri))
        return path if holder is None or self._actor.may_see(holder) else await self._files.locate(run.id, str(path))

    async def evaluate(self, run_id: str, template: str) -> str:
        """Render a template on what `get` shows of the run. It reaches no secret, key, file or variable."""
        names = run_names(await self._view(await self._steerable(run_id)))
        self._actor.require("runner")  # and not a limited token
        return await asyncio.to_thread(lambda: compile_template(template).render(names))

    async def restart(self, run_id: str) -> Json:
        run = await self._steerable(run_id)
        if not run.state.finished:
            raise Conflict("run-running", f"run {run.id} has not ended", "wait for its end, or kill it")
        return await self.get((await self._runs.resume(run.id, wait=False))["id"])

    async def replay(self, run_id: str, task_run: str | None = None) -> Json:
        run, path = await self._steerable(run_id), None
        if task_run:
            paths = (record.path for record in await self._mill.runs.tasks(run.id))
            if (path := next((each for each in paths if task_run_id(run.id, each) == task_run), None)) is None:
                fix = "give an `id` from the execution's `taskRunList`"
                raise NotFound("unknown-task", f"the run has no task run {task_run[:60]!r}", fix)
        return await self.get((await self._runs.replay(run.id, task=path, wait=False))["id"])

    @audited("run.answer", "run_id")
    async def resume(self, run_id: str, inputs: Json) -> None:
        """End the Pause that the run waits in."""
        run = await self._steerable(run_id)
        self._actor.require("runner")  # an outsider is not to approve their own request
        key = await pause_key(run, inputs, self._mill.services, by_editor=self._actor.has("editor"))
        await self._mill.engine.answer(run.id, key, inputs)

    async def kill(self, run_id: str) -> None:
        await self._runs.cancel((await self._steerable(run_id)).id)

    @property
    def _runs(self) -> RunOperations:
        return RunOperations(self._mill, self._actor)

    @property
    def _files(self) -> FileOperations:
        return FileOperations(self._mill, self._actor)

    async def _locate(self, run_id: str) -> Run:
        if (run := await self._runs.locate(run_id)).kind != "flow":
            raise unknown_run(run_id)
        return run

    async def _steerable(self, run_id: str) -> Run:
        if self._actor.workflows is None:
            self._actor.require("runner")
        self._actor.require_steer(run := await self._locate(run_id))
        return run

    async def _view(self, run: Run) -> Json:
        execution = await read_execution(run, self._mill.services)
        if self._actor.workflows is not None:  # an outsider sees how far the run has got, and its own outputs
            execution["taskRunList"] = [{**each, "outputs": {}} for each in execution["taskRunList"]]
        view: Json = self._mill.secrets.redactor.masked(execution)
        return view
