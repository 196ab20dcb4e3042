"""The `wait` task."""

import asyncio
from collections.abc import Iterable
from typing import Any, ClassVar

from flowmill.core.codec import Values
from flowmill.core.ids import derived_id
from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.run import ROOT, Run, State
from flowmill.engine import records
from flowmill.engine.attempt import Attempt
from flowmill.engine.carrier import RETRY_OF
from flowmill.engine.engine import unknown_run
from flowmill.engine.lines import LOOK_AGAIN
from flowmill.stores.runs import RunStore
from flowmill.tasks.base import Services, Task, TaskScope, task
from flowmill.tasks.log import message_of
from flowmill.tasks.policy import parse_duration
from flowmill.tasks.questions import ask
from flowmill.tasks.schemas import schema_problems
from flowmill.tasks.spec import Locate, Spec, Text, refusal, spec

AWAITED = "awaited"
"""The key, in the task's details, of the runs that it waits for."""
FIRST_LOOK, SLOWEST_LOOK = 0.02, 2.0


@spec
class WaitConfig(Spec):
    closed: ClassVar[bool] = True  # a mistyped `approvers` would let anyone approve
    aliases: ClassVar = {"for": "duration"}

    duration: Text | None = None
    """A duration to wait. With `resume`, the run goes on unanswered after that long."""
    runs: Text | None = None
    """The ids of runs whose end to wait for."""
    resume: Values | bool = False
    """Wait for a person's answer that fits this JSON Schema. `{}` takes any."""
    approvers: Text | None = None
    """The users who alone may answer."""
    message: Text | None = None
    """Shown to whoever is asked."""

    def problems_at(self, at: Locate) -> Iterable[Problem]:
        asks = self.resume is not False
        if (self.runs is not None) == (asks or self.duration is not None):
            cause = "a wait takes `for`, `runs` or `resume`"
            yield Problem("bad-wait", cause, "write one of them; `for` may also bound a `resume`", self.at)
        if self.approvers and not asks:
            yield Problem("bad-wait", "`approvers` have nothing to answer", "add `resume: {}`", self.at)
        if self.duration and "$." not in str(given := self.written.get("for", self.written.get("duration"))):
            yield from refusal(at(self.written, "for"), parse_duration, given)
        if isinstance(self.resume, dict):
            yield from schema_problems(self.resume, at(self.written, "resume"))
            if "approvers" in self.resume:
                cause, where = "`approvers` is no part of the answer's schema", at(self.resume, "approvers")
                yield Problem("misplaced-key", cause, "move it out, beside `resume`", where)


@task("wait")
@spec
class WaitTask(Task):
    """Pause for a time, for other runs, or for an answer. The run holds no place meanwhile, and outlives a restart.

    Example:
        type: wait
        name: approve
        config: {resume: {required: [ok]}}
        timeout: 2d
        outputs: {ok: "$['ok']"}
    """

    closed: ClassVar[bool] = True

    config: WaitConfig

    async def run(self, attempt: Attempt, scope: TaskScope) -> Any:
        config = self.config
        if config.runs:
            return {"runs": await _await_runs(_texts(config.runs, "runs", scope), attempt, scope.services)}
        seconds = parse_duration(config.duration(scope.state, scope)) if config.duration else None
        if config.resume is False:
            await attempt.sleep(seconds or 0)
            return {}
        question: Values = {"schema": config.resume if isinstance(config.resume, dict) else {}}
        if config.approvers:
            question["approvers"] = _texts(config.approvers, "approvers", scope)
        if config.message:
            question["message"] = message_of(config.message, scope)
        # Kept like a call's result, so that nobody is asked twice for a mistake in `outputs`.
        request = [question, attempt.idempotency_key]  # it changes with what came before the task
        if (answer := attempt.kept(request)) is None:
            answer = await ask(attempt, scope.services.store, question, seconds) or {}
            attempt.keep(request, answer)
        return answer


def _texts(expression: Text, key: str, scope: TaskScope) -> list[str]:
    value = expression(scope.state, scope)
    texts = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(text, str) for text in texts):
        raise FlowmillError("bad-value", f"`{key}` gave {value!r:.60}", "give a text or a list of them", expression.at)
    return texts


async def _await_runs(ids: list[str], attempt: Attempt, services: Services) -> list[Values]:
    store = services.store.runs
    for run_id in ids:
        if (run := await store.get(run_id)) and not await services.teams.reaches_run(
            run, attempt.walk.plan, attempt.run
        ):
            raise unknown_run(run_id)
    if attempt.run.id in ids:
        raise FlowmillError("bad-value", "a run cannot wait for itself", "leave its id out of `runs`")
    attempt.note(AWAITED, ids)
    async with attempt.waiting(LOOK_AGAIN):
        ended = [await _ended(run_id, store) for run_id in ids]
    for run in ended:
        if not run.state.ok:
            fix = f"flowmill runs show {run.id}"
            raise FlowmillError("awaited-run-failed", f"the run {run.id} of {run.name!r} ended as {run.state}", fix)
    return [{"id": run.id, "state": run.state.value, "outputs": await _outputs(run, attempt, store)} for run in ended]


async def _ended(run_id: str, store: RunStore) -> Run:
    """A run that is rescheduled stands for the one that takes its place."""
    pause = FIRST_LOOK
    while True:
        if (run := await store.get(run_id)) is None:
            raise unknown_run(run_id[:60])
        if run.state is State.RETRIED:
            run_id = derived_id(run.id, RETRY_OF, str(run.restarts))
        elif run.state.finished:
            return run
        else:
            await asyncio.sleep(pause := min(pause * 1.3, SLOWEST_LOOK))


async def _outputs(run: Run, attempt: Attempt, store: RunStore) -> Values | None:
    # The ids may come from the caller, who is not to read what others' runs gave.
    if run.origin != attempt.run.origin or run.parent:
        return None
    *_, last = await records.load(store, attempt.walk.ports.sealer, run.id, await store.ends(run.id))
    return last.outputs if last.path == ROOT else None
