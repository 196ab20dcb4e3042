"""What an unfinished run is waiting for, and answers to its questions."""

import time
from typing import Any, Literal, NamedTuple, TypedDict

from flowmill.access.rights import Actor
from flowmill.access.roster import domain_of
from flowmill.app.mill import Flowmill
from flowmill.app.views import Json, iso_time
from flowmill.core.codec import Values
from flowmill.core.jsontext import jsonable
from flowmill.core.problem import Conflict, Denied, FlowmillError, Invalid, Problem, nearest
from flowmill.core.run import LOCAL, ROOT, Run, State
from flowmill.engine import records
from flowmill.engine.history import CHILD, QUESTION, WAKE, History
from flowmill.tasks.schemas import misfit
from flowmill.tasks.wait import AWAITED


class WaitView(TypedDict):
    task: str
    """Its path. That of a task in a child run follows the path of the task that started the child."""
    reason: Literal["answer", "runs", "time", "retry"]
    until: str | None
    runs: list[str]
    message: str
    schema: Json | None
    """Of the answer."""
    approvers: list[str] | None


class Wait(NamedTuple):
    run: Run
    task: str
    details: Values
    is_retry: bool = False

    @property
    def question(self) -> Values:
        return self.details.get(QUESTION) or {}

    def names(self, actor: Actor) -> bool:
        """Whether the actor is among its approvers."""
        return is_named(actor, self.question.get("approvers"))

    def view(self, actor: Actor) -> WaitView:
        """What is asked is for those who see the run that asks, and for its approvers. Never for a limited token."""
        details, question = self.details, self.question
        is_shown = actor.workflows is None and (actor.may_see(self.run) or self.names(actor))
        asked = question if is_shown else {}
        return WaitView(
            task=self.task,
            reason="retry" if self.is_retry else "answer" if question else "runs" if AWAITED in details else "time",
            until=iso_time(details[WAKE]) if WAKE in details else None,
            runs=details.get(AWAITED, []) if is_shown else [],
            message=asked.get("message", ""),
            schema=jsonable(asked.get("schema", asked.get("form"))),
            approvers=asked.get("approvers"),
        )


async def waits_of(mill: Flowmill, run: Run, prefix: str = "") -> list[Wait]:
    """Its children's too. Nothing in them is masked."""
    if run.state.finished:
        return []
    store = mill.store.runs
    entries = await store.entries_at(run.id, (await mill.runs.ledgers.whole(run)).under_way())
    history = History(await records.load(store, mill.secrets.redactor, run.id, entries))
    waits = [Wait(run, ROOT, {WAKE: history.not_before})] if history.not_before > time.time() else []
    for path, past in history.tasks.items():
        state, details = past.record.state, past.record.details or {}
        if past.position < history.restarted:
            continue
        if state is State.RETRYING:
            waits.append(Wait(run, prefix + path, {WAKE: details[WAKE]}, is_retry=True))
        elif state is State.PAUSED and details.keys() & {QUESTION, WAKE, AWAITED}:
            wait = Wait(run, prefix + path, details)
            if not wait.question or await store.letter(run.id, wait.question["key"]) is None:
                waits.append(wait)
        elif not state.finished and CHILD in details and (child := await store.get(details[CHILD])) and child.parent:
            waits += await waits_of(mill, child, f"{prefix}{path}/")
    return waits


async def give_answer(mill: Flowmill, actor: Actor, run: Run, task: str | None, answer: Any) -> None:
    wait = _chosen([wait for wait in await waits_of(mill, run) if wait.question], run, task)
    require_answerer(actor, run, wait)
    if (schema := wait.question.get("schema")) and (wrong := misfit(schema, answer)):
        cause = mill.secrets.redactor.mask(f"the answer does not fit {wait.task!r}: {wrong}")
        raise Invalid([Problem("bad-answer", cause, f"`flowmill runs show {run.id}` shows what is asked")])
    if "task" in wait.question:  # a flow's Pause
        from flowmill.formats.flow.tasks.steering import check_resume

        await check_resume(wait.run, wait.question, answer, mill.services, by_editor=actor.has("editor"))
    await mill.engine.answer(wait.run.id, wait.question["key"], answer)


def require_answerer(actor: Actor, run: Run, wait: Wait) -> None:
    approvers = wait.question.get("approvers")
    if approvers is None:
        actor.require_steer(run)
        if not actor.may_see(wait.run):
            raise Denied("not-yours", f"{wait.task!r} is in a workflow that is not shared with you", "ask an admin")
    # Whoever can open the home's files could write the answer there.
    elif actor.origin != LOCAL and not wait.names(actor):
        cause = f"only {', '.join(approvers) or 'someone at the server'} may answer {wait.task!r}"
        raise Denied("not-an-approver", cause, "ask one of them")


def is_named(actor: Actor, approvers: list[str] | None) -> bool:
    return bool({actor.origin.user, domain_of(actor.origin.user)} & set(approvers or ()) - {""})


def _chosen(asking: list[Wait], run: Run, task: str | None) -> Wait:
    if not asking:
        raise Conflict("no-question", f"run {run.id} is not waiting for an answer", f"flowmill runs show {run.id}")
    paths = [wait.task for wait in asking]
    match [wait for wait in asking if task == wait.task] or [
        w for w in asking if task in (None, w.task.split("/")[-1])
    ]:
        case [only]:
            return only
        case []:
            raise Conflict(
                "no-question", f"{str(task)[:200]!r} is not waiting for an answer", nearest(str(task), paths)
            )
    fix = f"name one with --task: {', '.join(paths[:20])}"
    raise FlowmillError("several-questions", f"{len(asking):,} tasks are waiting for an answer", fix)
