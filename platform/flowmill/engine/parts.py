"""Steps that a task thinks of as it goes, such as an agent's rounds and its tool calls. Each has records of its own."""

from collections.abc import Awaitable, Callable
from typing import Any, Self, cast

from flowmill.core.codec import Values
from flowmill.core.plan import Node, Scope, Step
from flowmill.core.problem import FlowmillError, Position, Problem
from flowmill.core.run import Record, State
from flowmill.engine.attempt import Attempt
from flowmill.engine.history import inner_path
from flowmill.engine.outcome import Killed


async def run_part(
    whole: Attempt,
    name: str,
    inputs: Values,
    work: Callable[[Attempt], Awaitable[Values]],
    *,
    may_fail: bool = False,
    timeout: float | None = None,
) -> Values | Problem:
    """Do `work` as the step `name` within a task, unless that has been done on equal `inputs`. Several may go at once.

    A failure is raised. With `may_fail` it is given instead, and stands like a result: a resume does not try it again.
    """
    walk, path = whole.walk, f"{inner_path(whole.path, whole.decided)}/{name}"
    if not whole.announced:
        whole.announce()

    async def step(attempt: Attempt, _: Scope) -> Values:
        attempt.budget = whole.budget
        return await work(attempt)

    scope, line, past = Bare(inputs), whole.line.fork(), walk.history.tasks.get(path)
    line.is_item = True  # so that a failure which every further part would share is not tolerated
    line.floor = walk.history.length if past and (past.record.inputs or {}) != inputs else 0
    node = Step(
        name=name, task=name, at=Position(""), work=step, timeout=timeout, on_failure="warn" if may_fail else "stop"
    )
    state, problem, _ = await walk.visit(node, cast(Scope, scope), path, line)
    whole.line.ticket = max(whole.line.ticket, line.ticket)
    whole.line.called_out |= line.called_out
    if scope.outputs is not None:
        return scope.outputs
    assert problem
    problem = Problem(problem.code, problem.cause.partition(" failed: ")[2] or problem.cause, problem.fix)
    if state is State.WARNING:
        return problem
    raise (Killed if state is State.CANCELLED else FlowmillError)(problem.code, problem.cause, problem.fix)


class Bare:
    """As much of a `Scope` as a node uses that has no children and evaluates nothing. Its result is its outputs."""

    def __init__(self, inputs: Values) -> None:
        self.inputs = inputs
        self.outputs: Values | None = None

    def enter(self, *_: Any) -> bool:
        return True

    def inside(self, *_: Any) -> Self:
        return self

    def outputs_of(self, node: Node, result: Values) -> Values:
        return result

    def publish(self, node: Node, record: Record) -> None:
        self.outputs = record.outputs

    def _nothing(self, *_: Any) -> None: ...

    reenter = signature = outputs_on_failure = mark = rewind = _nothing
