"""A run's tasks, in sums and by the page, so that looking at a large run costs little more than at a small one."""

import builtins
from collections import Counter
from typing import Any, TypedDict

from flowmill.app.ledger import Ledger, Row
from flowmill.app.operations import Subject
from flowmill.app.operations.runs import RunOperations
from flowmill.app.reports import revisions
from flowmill.app.tester import Language, Moment, evaluate
from flowmill.app.views import TaskView, iso_time, task_view
from flowmill.core.jsontext import jsonable
from flowmill.core.problem import NotFound, nearest
from flowmill.core.run import ROOT, Record, Run, State

# Those that most need a look come first. The first of them that an item is in is its step's state.
URGENCY = (State.RUNNING, State.RETRYING, State.PAUSED, State.FAILED, State.WARNING, State.CANCELLED, State.SUCCESS)
TROUBLES = (State.FAILED, State.WARNING, State.RETRYING)


class ItemView(TypedDict):
    path: str
    state: str
    attempts: int
    started: str
    finished: str | None
    tokens: int
    cost: float
    cause: str
    """The start of its error's."""
    child: str | None
    """The run that it started."""


class StepView(ItemView):
    """A task, or the sum of its items, rounds or visits. Then `path` has `*` for their numbers."""

    within: list[str]
    """The paths of the steps that it is part of, outermost first."""
    states: dict[str, int]
    """How many are in each."""
    items: int | None
    """For a loop, how many it has to do."""


class StepList(TypedDict):
    steps: list[StepView]
    partial: bool
    """Items, rounds and visits are left out."""
    has_batch: bool


class ItemPage(TypedDict):
    items: list[ItemView]
    total: int


class AttemptView(TaskView):
    reply: Any
    """The model's, if `details` has `messages`."""


class Evaluated(TypedDict):
    value: Any
    type: str


class StepOperations(Subject):
    """Secrets are masked in all that is given out."""

    async def list(self, run_id: str, *, quick: bool = False) -> StepList:
        """A step comes before its parts. With `quick`, the first look at a large run is `partial`."""
        run, ledgers = await self._locate(run_id), self._mill.runs.ledgers
        partial = quick and await ledgers.is_far_behind(run)
        ledger = await (ledgers.outer(run) if partial else ledgers.whole(run))
        steps = [_step_view(run, path, within, ledger) for path, within in ledger.in_order()]
        return StepList(steps=steps, partial=partial, has_batch=bool(await self._mill.store.batches.states(run.id)))

    async def items(
        self, run_id: str, step: str, *, state: State | None = None, start: int = 0, limit: int = 50
    ) -> ItemPage:
        """What a step sums up: those that went wrong first, and otherwise in the order they began."""
        run = await self._locate(run_id)
        ledger = await self._mill.runs.ledgers.whole(run)
        if step not in ledger.steps:
            raise _unknown(step, ledger)
        rows = [row for row in ledger.steps[step] if state in (None, _state(run, row.state))]
        rows.sort(key=lambda row: row.state not in TROUBLES)
        return ItemPage(items=[_item_view(run, row) for row in rows[start : start + limit]], total=len(rows))

    async def attempts(self, run_id: str, path: str, *, whole: bool = False) -> builtins.list[AttemptView]:
        """At one task or item, oldest first. Unless `whole`, a value of 32 KB or more is a note of its size."""
        run = await self._locate(run_id)
        ledger = await self._mill.runs.ledgers.whole(run)
        if path not in ledger.rows:
            raise _unknown(path, ledger)
        entries = await self._mill.store.runs.entries_at(run.id, ledger.rows[path].places)
        attempts = await self._mill.runs.read_tasks(run, entries, whole=whole)
        return [AttemptView(**task_view(record), reply=_reply(record)) for record in attempts]

    async def evaluate(
        self,
        run_id: str,
        expression: str,
        *,
        language: Language | None = None,
        task: str | None = None,
        moment: Moment = "after",
    ) -> Evaluated:
        """Try an expression on the state before or after a task or, without one, the run. It changes nothing.

        It reaches no secret, setting, key or file. By default the language is that of the run's definition.
        """
        self._actor.require("runner")  # it may take seconds of the processor
        run = await self._locate(run_id)
        await revisions(self._mill, self._actor, run.name, run.kind)  # the state holds parts of the definition
        language = language or ("pebble" if run.kind == "flow" else "python")
        value = await evaluate(self._mill, run, expression, language, task or ROOT, moment)
        return Evaluated(value=jsonable(value), type=type(value).__name__)

    async def _locate(self, run_id: str) -> Run:
        self._actor.require("viewer")
        return await RunOperations(self._mill, self._actor).locate(run_id)


def _unknown(path: str, ledger: Ledger) -> NotFound:
    return NotFound("unknown-task", f"the run has no task {path[:200]!r}", nearest(path, ledger.steps))


def _state(run: Run, state: State) -> State:
    return State.CANCELLED if run.state.finished and not state.finished else state


def _reply(record: Record) -> Any:
    details = record.details or {}
    results = (record.results or {}).values() if "messages" in details else ()
    return jsonable(details.get("reply", next(iter(results), None)))


def _item_view(run: Run, row: Row) -> ItemView:
    finished = row.finished or run.finished
    return ItemView(
        path=row.path,
        state=_state(run, row.state).value,
        attempts=row.attempts,
        started=iso_time(row.started),
        finished=iso_time(finished) if finished else None,
        tokens=row.tokens,
        cost=row.cost,
        cause=row.cause,
        child=row.child,
    )


def _step_view(run: Run, path: str, within: list[str], ledger: Ledger) -> StepView:
    rows, loop = ledger.steps[path], ledger.rows.get(path.partition("[*]")[0])
    states: Counter[State] = Counter()
    for state, count in Counter([row.state for row in rows]).items():
        states[_state(run, state)] += count
    ends, sizes = [row.finished or 0 for row in rows], [row.items for row in rows if row.items is not None]
    whole = Row(
        path,
        next((state for state in URGENCY if state in states), State.SKIPPED),
        min(row.started for row in rows),
        max(ends) if all(ends) else None,
        max(row.attempts for row in rows),
        sum(row.tokens for row in rows),
        sum(row.cost for row in rows),
        next((row.cause for row in rows if row.cause), ""),
        rows[0].child if rows[0].path == path else None,
    )
    # An item's start is not recorded, so between two ends only its loop tells that more are under way.
    if loop and loop.state is State.RUNNING and run.state is State.RUNNING:
        whole.state, whole.finished = State.RUNNING, None
    counts = {state.value: count for state, count in states.items()}
    return StepView(**_item_view(run, whole), within=within, states=counts, items=sum(sizes) if sizes else None)
