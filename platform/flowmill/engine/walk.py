"""The interpreter: visits a plan's nodes, replaying what the journal has and running the rest under its policy."""

import asyncio
import time
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from flowmill.core.budget import Budget
from flowmill.core.caller import Level
from flowmill.core.codec import Values, encode
from flowmill.core.ids import digest
from flowmill.core.plan import Loop, Node, Plan, Repeat, Scope, Sequence, Step
from flowmill.core.problem import FlowmillError, Problem, StoreDown, Unavailable
from flowmill.core.retry import Retry
from flowmill.core.run import ROOT, Event, LogLine, Run, State
from flowmill.core.usage import Usage
from flowmill.engine import containers
from flowmill.engine.attempt import Attempt, sleep_until
from flowmill.engine.history import CLOSING, DECISION, HANDLING, ITEMS, NEXT, SIGNATURE, WAKE, History, Past, inner_path
from flowmill.engine.journal import Journaling
from flowmill.engine.lines import Lines
from flowmill.engine.outcome import SKIPPED, SUCCESS, WARNING, Killed, Line, Outcome, Skip
from flowmill.engine.ports import Family, Perform, Ports


@dataclass(slots=True, eq=False)
class Walk:
    run: Run
    plan: Plan
    history: History
    journal: Journaling
    lines: Lines
    family: Family
    ports: Ports
    spent: list[Usage]
    budget: Budget | None = None
    name: str = ""
    """Tells apart the walks of one run: empty for its own, and otherwise that of a batch's row."""
    outer: Attempt | None = None
    """For a row, the batch's attempt."""
    cancelled: bool = False
    reschedule: Retry | None = None
    """That of a failed node which asks for a new run."""
    turnstile: Callable[[Node, Scope, Attempt], Awaitable[None]] | None = None
    """Awaited before any work is done."""

    async def to_end(self) -> tuple[Outcome, Values]:
        if self.ports.files:
            outputs = [past.record.outputs for past in self.history.tasks.values()]
            await self.share_files([self.history.inputs, self.history.inherited, outputs], save=False)
        scope = self.plan.open(self.run, self.history.inputs, self.history.inherited)
        outcome = await self.visit(self.plan.root, scope, ROOT, Line(self.history.floor))
        return outcome, scope.outputs or {}

    async def share_files(self, values: Any = None, *, save: bool = True) -> bool:
        """Save the run's files, and fetch those that `values` name. A fault stops the run, and fails no task."""
        if not (files := self.ports.files):
            return False
        try:
            if save:
                await files.save(self.family.root)
            return values is not None and await files.fetch_named(values, self.family.root)
        except Unavailable as fault:
            self.journal.fail(fault)
            raise

    def emit(self, kind: Any, path: str, data: Any = None) -> None:
        for listener in self.family.listeners:
            listener(Event(kind, self.run, path, data))

    def log(self, level: Level, path: str, message: str) -> None:
        # A lone surrogate, as from a cut emoji, is not text that a store can hold.
        text = self.ports.sealer.mask(message).encode(errors="backslashreplace").decode()
        self.journal.log(line := LogLine(time.time(), level, path, text))
        self.emit("log", path, line)

    def visit(self, node: Node, scope: Scope, path: str, line: Line) -> Awaitable[Outcome]:
        if node.task is None:
            assert isinstance(node, Sequence)
            return containers.children(self, node, scope, path, line)
        if node.late:
            return self._visit_late(node.late, scope, path, line)
        past = self.history.tasks.get(path)
        if past is None and node.retry is None and not line.replaying:
            return self._attempt(node, scope, path, line, None)
        return self._revisit(node, scope, path, line, past)

    async def _visit_late(
        self, late: Callable[[Scope, str], Awaitable[Node]], scope: Scope, path: str, line: Line
    ) -> Outcome:
        await self.journal.writes_committed()  # it may read the store
        return await self.visit(await late(scope, path), scope, path, line)

    async def _revisit(self, node: Node, scope: Scope, path: str, line: Line, past: Past | None) -> Outcome:
        floor, history = line.floor, self.history
        if line.replaying and (past is None or past.opened < floor):
            return SKIPPED
        if past and (line.replaying or history.is_done(past, floor, node)):
            line.floor = max(floor, past.renewed)
            outcome, position = await self._replay(node, scope, line, past), past.position
        else:
            outcome, position = await self._tries(node, scope, path, line), history.length
        mended = past is not None and past.failed_before and outcome.state is not State.FAILED
        line.floor = max(floor, position) if mended else floor
        if outcome.state is State.FAILED and node.retry and node.retry.reschedule is not None:
            self.reschedule = self.reschedule or node.retry
        return outcome

    async def _tries(self, node: Node, scope: Scope, path: str, line: Line) -> Outcome:
        floor, mark = line.floor, scope.mark()
        while True:
            past = self.history.tasks.get(path)
            if past and past.record.state is State.RETRYING and past.position > self.history.restarted:
                await self.journal.committed(line.ticket)
                await sleep_until(self.lines, (past.record.details or {})[WAKE])
            outcome = await self._attempt(node, scope, path, line, past)
            if outcome.state is not State.RETRYING:
                return outcome
            scope.rewind(mark)
            line.floor = floor

    async def _replay(self, node: Node, scope: Scope, line: Line, past: Past) -> Outcome:
        record, details = past.record, past.record.details or {}
        scope.reenter(node, record.path, record.attempt, record.inputs or {})
        if past.began:
            await self._replay_work(node, scope, record.path, line, details)
            if CLOSING in details:
                replaying = replace(line, replaying=True)
                await containers.cleanup(self, node, scope, record.path, replaying, details[CLOSING])
        if not record.state.finished:
            record = replace(record, state=State.CANCELLED)
        scope.publish(node, record)
        return Outcome(record.state, record.error, details.get(NEXT))

    async def _replay_work(self, node: Node, scope: Scope, path: str, line: Line, details: Values) -> None:
        await self._replay_children(node, scope, path, line, details)
        if HANDLING in details:
            await self._handle(node, scope, path, replace(line, replaying=True), details[HANDLING])

    async def _replay_children(self, node: Node, scope: Scope, path: str, line: Line, details: Values) -> None:
        path, line = inner_path(path, details), replace(line, replaying=True)
        if isinstance(node, Loop) and ITEMS in details:
            await containers.loop(self, node, scope, path, line, details[ITEMS])
        elif isinstance(node, Repeat):
            await containers.repeat(self, node, scope, path, line, details, None)
        elif isinstance(node, Sequence) and (node.before is None or DECISION in details):
            decision = details.get(DECISION)
            try:
                await containers.children(self, node, scope.inside(node, decision), path, line, decision)
            except FlowmillError as error:
                if error.code != "unknown-next":  # that is how it failed the first time
                    raise

    async def _attempt(self, node: Node, scope: Scope, path: str, line: Line, past: Past | None) -> Outcome:
        attempt = Attempt(self, line, path, past)
        if past:
            self._pick_up(node, scope, attempt, line, past)
        if node.retry:
            attempt.count_tries()
        earlier, admitted = attempt.earlier, False
        try:
            try:
                if earlier:
                    scope.reenter(node, path, attempt.number, earlier.inputs or {})
                admitted = earlier is not None or scope.enter(node, path, attempt.number)
            finally:
                attempt.inputs = scope.inputs or None
            if not admitted:
                return self._end(node, scope, attempt, SKIPPED, None)
            if self.family.listeners:
                self.emit("start", path)
            if earlier and CLOSING in attempt.decided:
                await self._replay_work(node, scope, path, line, attempt.decided)
                return await self._close(node, scope, attempt, line, attempt.decided[CLOSING])
            if earlier and HANDLING in attempt.decided:
                await self._replay_children(node, scope, path, line, attempt.decided)
                outcome, result = Outcome(State.FAILED, Problem.from_plain(attempt.decided[HANDLING][1])), None
            elif node.timeout is None:
                outcome, result = await self._work(node, scope, attempt, line)
            else:
                outcome, result = await self._work_in_time(node, scope, attempt, line, node.timeout)
            if outcome.state.ok:
                # A loop's items hold its outputs, so that no record grows with the loop.
                outputs = {} if isinstance(node, Loop) else scope.outputs_of(node, result)
                if node.cleanup or node.afterwards:
                    return await self._close(node, scope, attempt, line, _closing(attempt, outcome, outputs))
                return self._succeed(node, scope, attempt, outcome, outputs)
        except Skip:
            return self._end(node, scope, attempt, SKIPPED, None)
        except asyncio.CancelledError:
            if attempt.is_stopped:
                self._end(node, scope, attempt, Outcome(State.CANCELLED), None)
            else:
                attempt.save()
            raise
        except Exception as error:
            if isinstance(error, StoreDown):
                self.journal.fail(error)
            if self.journal.failure is not None:
                raise self.journal.failure from None
            outcome = Outcome(
                State.CANCELLED if isinstance(error, Killed) else State.FAILED, self._blame(node, path, error)
            )
        if admitted:
            attempt.note(SIGNATURE, _signature(node, scope))
        return await self._fail(node, scope, attempt, line, outcome)

    def _pick_up(self, node: Node, scope: Scope, attempt: Attempt, line: Line, past: Past) -> None:
        way = self.history.way_on(past, line.floor, node, lambda: _signature(node, scope))
        if way == "renew":
            attempt.renew()
        elif way == "go-on":
            attempt.take_over(past)
        if not isinstance(node, Step):
            line.floor = self.history.length if way == "renew" else max(line.floor, past.renewed)

    async def _work(self, node: Node, scope: Scope, attempt: Attempt, line: Line) -> tuple[Outcome, Any]:
        if self.turnstile:
            await self.turnstile(node, scope, attempt)
        if perform := self.ports.perform:
            node = _performed(node, perform)
        if isinstance(node, Step):
            result = await (self._step(node, scope, attempt) if self.ports.files else node.work(attempt, scope))
            return Outcome(State.WARNING, attempt.warning) if attempt.warned else SUCCESS, result
        path = inner_path(attempt.path, attempt.decided)
        if isinstance(node, Loop):
            items = await attempt.decide(ITEMS, lambda: node.items(attempt, scope))
            attempt.announce()
            return await containers.loop(self, node, scope, path, line, items), None
        assert isinstance(node, Sequence)
        before = node.before
        decision = await attempt.decide(DECISION, lambda: before(attempt, scope)) if before else None
        if self.ports.files:
            await self.share_files(decision)
        attempt.announce()
        if isinstance(node, Repeat):
            return await containers.repeat(self, node, scope, path, line, attempt.decided, attempt)
        inner = scope.inside(node, decision)
        outcome = await containers.children(self, node, inner, path, line, decision)
        result = await node.after(attempt, inner) if node.after and outcome.state.ok else decision
        if self.ports.files and node.after:
            await self.share_files()
        return outcome.worse(WARNING) if attempt.warned else outcome, result

    async def _step(self, node: Step, scope: Scope, attempt: Attempt) -> Any:
        """Its files are shared before its record can be."""
        await self.share_files(attempt.inputs, save=False)
        while True:
            try:
                result = await node.work(attempt, scope)
            except FlowmillError as error:
                # A template may come by a file's name in a way that nothing here sees, until the file is missed.
                can_redo = error.code == "unknown-file" and not attempt.has_results
                if not await self.share_files(error.problem.cause if can_redo else None):
                    raise
            else:
                await attempt.in_flight(self.share_files(result))
                return result

    async def _work_in_time(
        self, node: Node, scope: Scope, attempt: Attempt, line: Line, seconds: float
    ) -> tuple[Outcome, Any]:
        deadline = attempt.deadline(seconds, container=not isinstance(node, Step))
        outer, timeout = line.timeouts, asyncio.timeout(deadline - time.time())
        line.timeouts = (*outer, timeout)
        try:
            async with timeout:
                with self.lines.alarm(deadline):
                    return await self._work(node, scope, attempt, line)
        except TimeoutError:
            if not timeout.expired():
                raise
        finally:
            line.timeouts = outer
        await self.lines.placed()
        raise FlowmillError("timeout", f"it was stopped after {seconds:g} s", "raise its `timeout`")

    def _succeed(self, node: Node, scope: Scope, attempt: Attempt, outcome: Outcome, outputs: Values) -> Outcome:
        if outcome.problem:
            attempt.note(SIGNATURE, _signature(node, scope))
        elif node.retry and node.retry.warn and attempt.failures:
            outcome = WARNING
        if node.on_warning == "clear":
            outcome = SUCCESS
        if node.next and (target := node.next(scope, outputs)) is not None:
            attempt.note(NEXT, target)
            outcome = outcome._replace(next=target)
        return self._end(node, scope, attempt, outcome, outputs)

    async def _fail(self, node: Node, scope: Scope, attempt: Attempt, line: Line, outcome: Outcome) -> Outcome:
        problem = outcome.problem
        if problem and outcome.state is not State.CANCELLED:
            if node.retry and not (outcome.halts or HANDLING in attempt.decided) and attempt.plan_retry(node.retry):
                return self._end_anyhow(node, scope, attempt, Outcome(State.RETRYING, problem), None)
            if node.errors:
                handling = attempt.decided.get(HANDLING) or [attempt.number, problem.plain()]
                attempt.note(HANDLING, handling)
                attempt.announce()
                await self._handle(node, scope, attempt.path, line, handling)
        if node.cleanup or node.afterwards:
            return await self._close(node, scope, attempt, line, _closing(attempt, outcome, None))
        return self._give_up(node, scope, attempt, line, outcome)

    async def _close(self, node: Node, scope: Scope, attempt: Attempt, line: Line, closing: list[Any]) -> Outcome:
        """The work's end is recorded first: a resumed run must not decide it again, on what the cleanup has changed."""
        attempt.note(SIGNATURE, _signature(node, scope))
        attempt.note(CLOSING, closing)
        try:
            attempt.announce()
        except FlowmillError:
            attempt.forget_values()
            raise
        outcome = await containers.cleanup(self, node, scope, attempt.path, line, closing)
        if outcome.state.ok:
            try:
                return self._succeed(node, scope, attempt, outcome, closing[-1])
            except FlowmillError as error:  # too late for another try, or for `errors`
                outcome = Outcome(State.FAILED, self._blame(node, attempt.path, error))
        return self._give_up(node, scope, attempt, line, outcome)

    def _give_up(self, node: Node, scope: Scope, attempt: Attempt, line: Line, outcome: Outcome) -> Outcome:
        problem = outcome.problem
        if problem is None or outcome.state is State.CANCELLED:
            return self._end_anyhow(node, scope, attempt, outcome, None)
        if node.on_failure == "warn" and not (outcome.halts and (line.is_item or isinstance(node, Loop))):
            state = State.SUCCESS if node.on_warning == "clear" else State.WARNING
            outcome = Outcome(state, problem, self._next_after_failure(node, scope, attempt, problem))
        return self._end_anyhow(node, scope, attempt, outcome, scope.outputs_on_failure(node, problem))

    async def _handle(self, node: Node, scope: Scope, path: str, line: Line, handling: list[Any]) -> None:
        number, problem = handling
        inner = scope.handling(node, Problem.from_plain(problem))
        try:
            await containers.sequence(self, node.errors, inner, f"{path}!{number}", line)
        except FlowmillError as error:
            if self.journal.failure is not None:
                raise
            self._blame(node, path, error)

    def _next_after_failure(self, node: Node, scope: Scope, attempt: Attempt, problem: Problem) -> str | None:
        try:
            target = node.next(scope.handling(node, problem), None) if node.next else None
        except FlowmillError as error:
            self._blame(node, attempt.path, error)
            return None
        if target is not None:
            attempt.note(NEXT, target)
        return target

    def _end_anyhow(
        self, node: Node, scope: Scope, attempt: Attempt, outcome: Outcome, outputs: Values | None
    ) -> Outcome:
        try:
            return self._end(node, scope, attempt, outcome, outputs)
        except FlowmillError:
            attempt.forget_values()
            return self._end(node, scope, attempt, outcome, None)

    def _end(self, node: Node, scope: Scope, attempt: Attempt, outcome: Outcome, outputs: Values | None) -> Outcome:
        record = attempt.record(outcome.state, outputs, outcome.problem)
        if outcome.state is not State.RETRYING:
            scope.publish(node, record)
        if self.family.listeners:
            self.emit("end", attempt.path, record)
        return outcome

    def _blame(self, node: Node, path: str, error: Exception) -> Problem:
        """The error as users see it, and in the run's log."""
        if isinstance(error, FlowmillError):
            problem = error.problem
        else:
            problem = Problem("internal-error", f"{type(error).__name__}: {error}", "the run's log has the traceback")
            self.log("debug", path, "".join(traceback.format_exception(error)))
        who, mask = f"task {path!r}" if path else f"{self.plan.kind} {self.plan.name!r}", self.ports.sealer.mask
        cause = mask(f"{who} failed: {problem.cause}")
        self.log("warning" if node.on_failure == "warn" else "error", path, cause)
        return replace(problem, cause=cause, fix=mask(problem.fix), at=problem.at or node.at)


def _performed(node: Node, perform: Perform) -> Node:
    if isinstance(node, Step):
        return replace(node, work=partial(perform, node, node.work))
    if isinstance(node, Sequence) and node.before:
        return replace(node, before=partial(perform, node, node.before))
    return node


def _closing(attempt: Attempt, outcome: Outcome, outputs: Values | None) -> list[Any]:
    return [attempt.number, outcome.state.value, outcome.problem and outcome.problem.plain(), outputs]


def _signature(node: Node, scope: Scope) -> str:
    return digest(encode(scope.signature(node)))
