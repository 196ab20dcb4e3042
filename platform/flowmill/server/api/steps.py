"""Routes for a run's tasks, in sums and by the page."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from flowmill.app.operations.steps import AttemptView, Evaluated, ItemPage, StepList
from flowmill.app.tester import Language, Moment
from flowmill.core.run import State
from flowmill.server.api.routing import LARGEST, Fields, Limit, subject
from flowmill.server.api.runs import Whole
from flowmill.server.protocol import Ops

router = subject("steps")


class Trial(Fields):
    expression: str = Field(max_length=100_000)
    language: Language | None = None
    """By default, that of the run's definition."""
    task: str | None = None
    """Its path. By default, the whole run."""
    moment: Moment = "after"


@router.get("/runs/{run_id}/steps")
async def list_steps(ops: Ops, run_id: str, quick: bool = False) -> StepList:
    """Each task, and the sum of each loop's items. With `quick`, the first look at a large run is `partial`."""
    return await ops.steps.list(run_id, quick=quick)


@router.get("/runs/{run_id}/items")
async def list_items(
    ops: Ops,
    run_id: str,
    step: str,
    state: State | None = None,
    start: Annotated[int, Query(ge=0, le=LARGEST)] = 0,
    limit: Limit = 50,
) -> ItemPage:
    """What a step such as `label[*]` sums up, those that went wrong first."""
    return await ops.steps.items(run_id, step, state=state, start=start, limit=limit)


@router.get("/runs/{run_id}/attempts")
async def list_attempts(ops: Ops, run_id: str, path: str, whole: Whole = False) -> list[AttemptView]:
    """At one task or item, such as `label[7]`, with the model's reply."""
    return await ops.steps.attempts(run_id, path, whole=whole)


@router.post("/runs/{run_id}/evaluate")
async def evaluate_on_run(ops: Ops, run_id: str, body: Trial) -> Evaluated:
    """Try an expression on the state before or after a task. It changes nothing, and reaches no secret."""
    return await ops.steps.evaluate(run_id, **dict(body))
