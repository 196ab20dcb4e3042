"""One test, from its fresh home to its failures."""

import asyncio
import re
import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC
from functools import partial
from pathlib import Path
from typing import Any, cast

from flowmill.access.secrets import PREFIX
from flowmill.app.mill import Flowmill
from flowmill.core.codec import Values
from flowmill.core.ids import derived_id
from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.run import Event, Run, State
from flowmill.core.settings import Settings
from flowmill.engine.carrier import RETRY_OF
from flowmill.formats.times import parse_moment
from flowmill.formats.workflow.memory import Kept
from flowmill.formats.workflow.tests import Test
from flowmill.testing.clock import Clock
from flowmill.testing.expectations import Seen, failures, rows_in
from flowmill.testing.files import Remote
from flowmill.testing.fixtures import fill_store, lay_databases, lay_files
from flowmill.testing.outside import Outside
from flowmill.testing.recording import Recording, recording_path
from flowmill.testing.sandbox import Sandbox
from flowmill.testing.stand_ins import LastNotices, StandIns
from flowmill.testing.steps import Answers, Steps
from flowmill.testing.suites import Suite

MOST_SECONDS = 60.0
"""Real ones, for a test that makes no real call."""
_NAMES_URL = re.compile(r"URL|HOOK", re.IGNORECASE)


class Trial:
    def __init__(self, test: Test, suite: Suite, sandbox: Sandbox, real: Settings | None) -> None:
        """With `real` settings, calls that have no mock are made and recorded."""
        self._test, self._suite, self._sandbox, self._real = test, suite, sandbox, real
        self._workflow = suite.workflow_of(test)
        self.recording = Recording(recording_path(suite.file, test.name), is_being_made=real is not None)
        now = parse_moment(test.now, UTC).timestamp() if test.now else self.recording.now
        self._clock = Clock(int(time.time()) if now is None else now)
        self._deadline = float("inf") if real else time.monotonic() + MOST_SECONDS
        self._logs: list[str] = []

    def run(self) -> list[Problem]:
        """Raises `Invalid` for a fixture that cannot be set up."""
        with self._sandbox.fresh_home() as home:
            problems = self._clock.run(self._run(home))
        # A missing key or an outage must not replace a good recording.
        if self._real and not self._outside.failure and not (problems and self.recording.has_errors):
            self.recording.save(self._test.name, self._clock.start)
        mask = self.recording.redactor.mask if self._real else str
        return [replace(problem, cause=mask(problem.cause), fix=mask(problem.fix)) for problem in problems]

    async def _run(self, home: Path) -> list[Problem]:
        test, project = self._test, self._sandbox.project
        outside = self._outside = Outside(test, self._clock, self.recording)
        self._clock.on_idle = self._check_time
        lay_files(test, self._suite, project, remote := Remote())
        lay_databases(test, self._suite, project)
        settings = replace(self._real or self._sandbox.settings, home=home, environ=self._environ())
        mill = Flowmill.of(settings)
        mill.make_services = partial(StandIns, outside, remote)
        async with mill:
            self.recording.redactor = mill.secrets.redactor
            await mill.secrets.guard_all()
            self.recording.guard(dict(settings.environ))
            mill.notices = LastNotices(mill.services, mill.catalog.notify)
            mill.engine.rewire(Steps(outside, self._check_time).perform, Answers(outside, mill))
            seen = await self._unless_stopped(self._play(mill, cast(StandIns, mill.services)))
        if outside.failure or seen is None:
            return [outside.failure] if outside.failure else []
        return [*failures(test, seen)] or [*outside.mocks.unused(), *self._unplayed()]

    def _environ(self) -> Mapping[str, str]:
        """Offline, each secret has a value that does no harm."""
        secrets: dict[str, str | None] = {}
        for name in () if self._real else self._sandbox.secret_names:
            secrets[name] = f"https://{name.lower()}.invalid/test" if _NAMES_URL.search(name) else f"test-{name}"
        given = {PREFIX + name: value for name, value in (secrets | self._test.secrets).items()}
        environ = {**(self._real or self._sandbox.settings).environ, **given}
        return {name: value for name, value in environ.items() if value is not None}

    async def _unless_stopped(self, work: Any) -> Seen | None:
        playing: asyncio.Future[Any] = asyncio.ensure_future(work)
        stopped = asyncio.ensure_future(self._outside.stopped.wait())
        await asyncio.wait([playing, stopped], return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        if self._outside.failure:
            playing.cancel()
            await asyncio.gather(playing, return_exceptions=True)
            return None
        seen: Seen | None = playing.result()
        return seen

    async def _play(self, mill: Flowmill, stand_ins: StandIns) -> Seen:
        test, outside = self._test, self._outside
        await fill_store(test, self._workflow, mill)
        for number, earlier in enumerate(test.before, 1):
            run = await self._to_end(mill, earlier.workflow or self._workflow, earlier.inputs, number)
            if run.error and not run.state.ok:
                outside.stop(replace(run.error, cause=f"this earlier run failed: {run.error.cause}", at=earlier.at))
        outside.calls.clear()
        self._logs.clear()
        stand_ins.files.take_written()
        began = time.time()
        run = await self._to_end(mill, self._workflow, test.inputs, 0)
        definition = await mill.catalog.find("workflow", self._workflow)
        first = (definition and definition.body.get("keep")) or {}
        facts: Values = {
            "id": run.id,
            "state": run.state.value,
            "error": run.error and run.error.cause,
            "seconds": round((run.finished or began) - began, 1),
            "keep": (await Kept(mill.store, mill.secrets.redactor, self._workflow).read(first))[1],
            "logs": self._logs,
        }
        written = stand_ins.files.take_written()
        return Seen(run, outside.calls, written, facts | await self._asked_for(mill, stand_ins, written))

    async def _to_end(self, mill: Flowmill, name: str, inputs: Values, number: int) -> Run:
        """With the runs that it starts, those that take its place, and its notices."""
        engine, ended = mill.engine, dict[str, Run]()
        engine.observers.append(lambda run: ended.__setitem__(run.id, run))
        run_id = derived_id(self._test.name, str(number))  # it may be part of a recorded request
        try:
            (await engine.start(None, name, dict(inputs), run_id=run_id)).listen(self._hear)
        except FlowmillError as error:
            return Run(run_id, "workflow", name, 0, 0, time.time(), State.FAILED, error=error.problem)
        while engine.active:
            await next(iter(engine.active.values())).result()
            await asyncio.sleep(0)
        while (run := ended[run_id]).state is State.RETRIED:
            run_id = derived_id(run.id, RETRY_OF, str(run.restarts))
        await mill.notices.close()
        return run

    async def _asked_for(self, mill: Flowmill, stand_ins: StandIns, written: dict[str, bytes | None]) -> Values:
        """The parts of `$.run` that take some work."""
        asked = repr(self._test.written.get("expect"))
        calls: dict[str, list[Values]] = {}
        for place, call in self._outside.calls:
            calls.setdefault(place.name, []).append(call)
        texts = {name: None if data is None else data.decode("utf-8-sig", "replace") for name, data in written.items()}
        facts: Values = {"calls": calls, "files": texts}
        if "rows" in asked:
            facts["rows"] = {name: rows_in(name, data) for name, data in written.items() if data is not None}
        if "tables" in asked:
            facts["tables"] = stand_ins.sql.tables()
        if "documents" in asked:
            found = await mill.documents.search(limit=None)
            facts["documents"] = [{key: each[key] for key in ("name", "value", "metadata")} for each in found]
        return facts

    def _hear(self, event: Event) -> None:
        if event.kind == "log":
            self._logs.append(event.data.message)

    def _check_time(self, is_stuck: bool = False) -> None:
        if is_stuck or time.monotonic() > self._deadline:
            cause = "the run waits for something that never comes" if is_stuck else "the run is still going"
            cause += "" if is_stuck else f" after {MOST_SECONDS:g} s of real time"
            fix = "give the loop or the wait a `timeout`, or mocks that end it"
            self._outside.stop(Problem("never-ends", cause, fix, self._test.at))

    def _unplayed(self) -> list[Problem]:
        tasks = dict.fromkeys(call.task for call in self.recording.unused)
        fix = "if the change is meant, run `flowmill test --record`"
        causes = (f"a recorded call of {task!r} is no longer made" for task in tasks)
        return [Problem("stale-recording", cause, fix, self._test.at) for cause in causes]
