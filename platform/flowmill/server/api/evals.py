"""Routes for evals."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from flowmill.app.eval_views import DifferingPage, EvalRunDetail, EvalRunView, EvalView
from flowmill.server.api.routing import LARGEST, Limit, subject
from flowmill.server.api.runs import Waiting
from flowmill.server.protocol import Ops

router = subject("evals")


class EvalStart(Waiting):
    name: str
    limit: int | None = Field(None, le=LARGEST)
    """Only the first so many rows."""
    again: bool = False
    """Pay for new answers, though earlier runs have some."""


@router.get("/evals")
async def list_evals(ops: Ops) -> list[EvalView]:
    """Each with its last run."""
    return await ops.evals.list()


@router.post("/eval-runs")
async def start_eval(ops: Ops, body: EvalStart) -> EvalRunDetail:
    """It pays only for answers that no earlier run has."""
    return await ops.evals.start(body.name, limit=body.limit, again=body.again, wait=body.wait)


@router.get("/evals/{name:path}")
async def list_eval_runs(ops: Ops, name: str, limit: Limit = 20) -> list[EvalRunView]:
    """The runs of one eval with their results, newest first."""
    return await ops.evals.history(name, limit=limit)


@router.get("/eval-runs/{run_id}")
async def get_eval_run(ops: Ops, run_id: str) -> EvalRunDetail:
    """Its result, or how far each variant has got."""
    return await ops.evals.get(run_id)


@router.get("/eval-runs/{run_id}/rows")
async def list_differing_rows(
    ops: Ops, run_id: str, start: Annotated[int, Query(ge=0, le=LARGEST)] = 0, limit: Limit = 20
) -> DifferingPage:
    """The rows on which the variants differ. For the next page, pass `next` as `start`."""
    return await ops.evals.rows(run_id, start=start, limit=limit)
