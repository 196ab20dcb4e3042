"""The interpreter: visits a plan's nodes, replaying those that the journal has and running the rest."""

import asyncio
import time
import traceback
from collections.abc import Awaitable, Callable, Container
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from flowmill.core.budget import Budget
from flowmill.core.caller import Level, Progress
from flowmill.core.codec import Values, encode
from flowmill.core.definition import Kind
from flowmill.core.ids import digest
from flowmill.core.plan import Loop, Node, Plan, Scope, Sequence, Step
from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.run import ROOT, Event, LogLine, Record, Run, State, can_retry
from flowmill.core.usage import Usage
from flowmill.engine.attempt import Attempt, ChildCall
from flowmill.engine.gate import Gate, Lines
from flowmill.engine.history import ITEMS, SIGNATURE, History, Past
from flowmill.engine.journal import Journaling
from flowmill.engine.records import Sealer

Listener = Callable[[Event], None]

ITEMS_PER_TURN = 128
"""Items that only compute run this many at a time, so that other runs and a cancel get their turn."""

HALTING = frozenset({"no-credit", "over-budget"})
"""Failures that every further item would share. They stop even a loop that tolerates failures, to be resumed."""


class Outcome(NamedTuple):
    state: State
    problem: Problem | None = None


SUCCESS = Outcome(State.SUCCESS)
WARNING = Outcome(State.WARNING)


@dataclass(slots=True)
class Branch:
    """One line of execution: the run's own, or an item's."""

    floor: int
    ticket: int = 0
    """Of the last record that this line depends on. Siblings' records are not among them."""
    is_item: bool = False
    called_out: bool = False


@dataclass(frozen=True, slots=True)
class Ports:
    """What a walk needs from the engine."""

    home: Path
    gate: Gate
    sealer: Sealer
    plan: Callable[[Kind | None, str, int | None], Awaitable[Plan]]
    run_child: Callable[["Walk", ChildCall], Awaitable[Run]]


@dataclass(slots=True)
class Family:
    """What a run shares with its children."""

    root: str
    lines: Lines
    listeners: list[Listener]
    streamed: Container[tuple[str, str]] = ()
    """Tasks, by their run's name and their path, whose text is wanted as it comes."""


@dataclass(slots=True, eq=False)
class Walk:
    run: Run
    plan: Plan
    history: History
    journal: Journaling
    family: Family
    ports: Ports
    spent: list[Usage]
    budget: Budget | None = None
    name: str = ""
    """Tells apart the walks of one run: empty for its own, and otherwise that of a batch's row."""
    outer: "Walk | None" = None
    """For a row, the run's own walk."""
    cancelled: bool = False

    @property
    def is_cancelled(self) -> bool:
        """Tells a user's cancel, which is recorded, from a shutdown, which leaves the run to be resumed."""
        return self.cancelled or (self.outer is not None and self.outer.is_cancelled)

    async def to_end(self) -> tuple[Outcome, Values]:
        scope = self.plan.open(self.run, self.history.inputs, self.history.inherited)
        outcome = await self._visit(self.plan.root, scope, ROOT, Branch(self.history.floor))
        return outcome, scope.outputs or {}

    def emit(self, kind: Any, path: str, data: Any = None) -> None:
        for listener in self.family.listeners:
            listener(Event(kind, self.run, path, data))

    def log(self, level: Level, path: str, message: str) -> None:
        # A lone surrogate, as from a cut emoji, is not text that a store can hold.
        line = LogLine(
            time.time(), level, path, self.ports.sealer.mask(message).encode(errors="backslashreplace").decode()
        )
        self.journal.log(line)
        self.emit("log", path, line)

    def _visit(self, node: Node, scope: Scope, path: str, branch: Branch) -> Awaitable[Outcome]:
        past = self.history.tasks.get(path)
        if past is None:
            return self._attempt(node, scope, path, branch, None)
        return self._revisit(node, scope, path, branch, past)

    async def _revisit(self, node: Node, scope: Scope, path: str, branch: Branch, past: Past) -> Outcome:
        floor = branch.floor
        if self.history.is_done(past, floor, node):
            branch.floor = max(floor, past.renewed)
            outcome, position = await self._replay(node, scope, branch, past), past.position
        else:
            outcome, position = await self._attempt(node, scope, path, branch, past), self.history.length
        mended = past.failed_before and outcome.state is not State.FAILED
        branch.floor = max(floor, position) if mended else floor
        return outcome

    async def _replay(self, node: Node, scope: Scope, branch: Branch, past: Past) -> Outcome:
        record = past.record
        scope.reenter(node, record.inputs or {})
        if isinstance(node, Loop):
            if record.outputs is not None:
                await self._loop(node, scope, record.path, branch, (record.details or {})[ITEMS])
        else:
            if isinstance(node, Sequence) and past.began:
                await self._sequence(node, scope, record.path, branch)
            scope.publish(node, record.outputs)
        return Outcome(record.state, record.error)

    async def _attempt(self, node: Node, scope: Scope, path: str, branch: Branch, past: Past | None) -> Outcome:
        attempt = Attempt(self, branch, path, past)
        earlier = self._pick_up(node, scope, attempt, branch, past) if past else None
        admitted = False
        try:
            try:
                if earlier:
                    scope.reenter(node, earlier.inputs or {})
                admitted = earlier is not None or scope.enter(node)
            finally:
                attempt.inputs = scope.inputs or None
            if not admitted:
                return self._end(attempt, Outcome(State.SKIPPED), None)
            if self.family.listeners:
                self.emit("start", path)
            if isinstance(node, Loop):
                return await self._attempt_loop(node, scope, attempt, branch, earlier)
            if isinstance(node, Step):
                result = await node.work(attempt, scope)
                outcome = Outcome(State.WARNING, attempt.warning) if attempt.warned else SUCCESS
            else:
                assert isinstance(node, Sequence)
                attempt.announce()
                outcome, result = await self._sequence(node, scope, path, branch), None
            if outcome.problem is None or outcome.state is State.WARNING:
                outputs = scope.outputs_of(node, result)
                if outcome.problem:
                    attempt.note(SIGNATURE, _signature(node, scope))
                self._end(attempt, outcome, outputs)
                scope.publish(node, outputs)
                return outcome
            problem = outcome.problem
        except asyncio.CancelledError:
            if self.is_cancelled:
                self._end(attempt, Outcome(State.CANCELLED), None)
            else:
                attempt.save()
            raise
        except Exception as error:
            if self.journal.failure is not None:
                raise self.journal.failure from None
            problem = self._blame(node, path, error)
        if admitted:
            attempt.note(SIGNATURE, _signature(node, scope))
        return self._fail(node, scope, attempt, branch, problem)

    def _pick_up(self, node: Node, scope: Scope, attempt: Attempt, branch: Branch, past: Past) -> Record | None:
        """The record whose inputs and decisions this attempt takes over, if any."""
        way = self.history.way_on(past, branch.floor, node, lambda: _signature(node, scope))
        if way == "renew":
            attempt.renew()
        if not isinstance(node, Step):
            branch.floor = self.history.length if way == "renew" else max(branch.floor, past.renewed)
        return past.record if way == "go-on" else None

    async def _attempt_loop(
        self, loop: Loop, scope: Scope, attempt: Attempt, branch: Branch, earlier: Record | None
    ) -> Outcome:
        items = (earlier.details or {})[ITEMS] if earlier else loop.items(scope)
        attempt.note(ITEMS, items)
        attempt.announce()
        outcome, joined = await self._loop(loop, scope, attempt.path, branch, items)
        if outcome.problem:
            attempt.note(SIGNATURE, _signature(loop, scope))
        # The items' records hold the outputs, so that no record grows with the loop.
        return self._end(attempt, outcome, {} if joined else None)

    async def _sequence(self, node: Sequence, scope: Scope, path: str, branch: Branch) -> Outcome:
        worst = SUCCESS
        for child in node.children:
            outcome = await self._visit(child, scope, f"{path}/{child.name}" if path else child.name, branch)
            if outcome is not SUCCESS:
                worst = _worse(worst, outcome)
                if outcome.state is State.FAILED and child.on_failure != "continue":
                    break
        return worst

    async def _loop(
        self, loop: Loop, scope: Scope, path: str, branch: Branch, items: list[Any]
    ) -> tuple[Outcome, bool]:
        """Returns the worst outcome, and whether the items' outputs were joined."""
        outputs: list[Values | None] = [None] * len(items)
        troubles: dict[int, Outcome] = {}
        waiting = enumerate(items)
        done = 0
        stopped = False

        async def take_items() -> None:
            nonlocal done, stopped
            # After a failure the calls in flight still finish: they are paid for.
            while not stopped and (taken := next(waiting, None)):
                index, item = taken
                fork, line = scope.fork(loop, index, item), Branch(branch.floor, branch.ticket, is_item=True)
                outcome = await self._visit(loop.body, fork, f"{path}[{index}]", line)
                outputs[index] = fork.outputs
                if outcome.state in (State.FAILED, State.WARNING):
                    troubles[index] = outcome
                    stopped |= outcome.state is State.FAILED and (loop.body.on_failure == "stop" or _halts(outcome))
                done += 1
                if self.family.listeners:
                    self.emit("progress", path, Progress(path, done, len(items)))
                # The slot is free only once the result is safe, so a crash repeats no more than the calls in flight.
                if line.called_out or done % ITEMS_PER_TURN == 0:
                    await self.journal.committed(line.ticket)

        await self.family.lines.fan_out(take_items, min(loop.concurrency, len(items)))
        if not stopped:
            scope.join(loop, outputs)
        worst = SUCCESS
        for index in sorted(troubles):
            worst = _worse(worst, troubles[index])
        return worst, not stopped

    def _fail(self, node: Node, scope: Scope, attempt: Attempt, branch: Branch, problem: Problem) -> Outcome:
        outcome = Outcome(State.FAILED, problem)
        if node.on_failure == "warn" and not (branch.is_item and _halts(outcome)):
            outcome = Outcome(State.WARNING, problem)
        outputs = scope.outputs_on_failure(node, problem)
        try:
            self._end(attempt, outcome, outputs)
        except FlowmillError:
            attempt.forget_values()
            self._end(attempt, outcome, outputs := None)
        scope.publish(node, outputs)
        return outcome

    def _end(self, attempt: Attempt, outcome: Outcome, outputs: Values | None) -> Outcome:
        record = attempt.record(outcome.state, outputs, outcome.problem)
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
        who = f"task {path!r}" if path else f"{self.plan.kind} {self.plan.name!r}"
        cause = self.ports.sealer.mask(f"{who} failed: {problem.cause}")
        self.log("warning" if node.on_failure == "warn" else "error", path, cause)
        return replace(problem, cause=cause, fix=self.ports.sealer.mask(problem.fix), at=problem.at or node.at)


def _signature(node: Node, scope: Scope) -> str:
    return digest(encode(scope.signature(node)))


def _halts(outcome: Outcome) -> bool:
    return outcome.problem is not None and outcome.problem.code in HALTING


def _worse(first: Outcome, second: Outcome) -> Outcome:
    if first.state is State.FAILED:
        return first
    if second.state is State.FAILED:
        return second
    if second.state is not State.WARNING or first.problem:
        return first
    return second if can_retry(*second) else WARNING
