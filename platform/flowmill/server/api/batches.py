"""Routes for batches, and for the records of `only-new`."""

from typing import Annotated, Any, Literal, TypedDict, cast

from fastapi import Header, Query
from pydantic import Field

from flowmill.app.batch_views import (
    AnsweredRowView,
    BatchOptions,
    BatchView,
    EstimateView,
    FailedRowPage,
    JobPage,
    RecordedFileView,
    RecordView,
)
from flowmill.server.api.routing import LARGEST, Deleted, Fields, Limit, Number, subject
from flowmill.server.api.runs import Waiting
from flowmill.server.protocol import Ops

router = subject("batches")


class BatchConfig(Fields):
    """The batch task's `config`, with `_` for `-`. Give one of `prompt`, `workflow` and `embed`."""

    source: str | list[Any] = Field(alias="from")
    """A list of rows, or a file, folder or glob in a bucket or in the server's project."""
    to: str | None = None
    prompt: str | dict[str, Any] | None = None
    """A prompt's name, or its `instruction` and `schema`."""
    workflow: str | None = None
    embed: bool | None = None
    columns: dict[str, str] | None = None
    """The column that each input is read from."""
    model: str | None = None
    max_tokens: int | None = Field(None, le=LARGEST)
    only_new: bool | str | None = None
    mode: Literal["direct", "provider", "auto"] | None = None
    budget: float | None = None
    concurrency: int | None = None
    limit: int | None = Field(None, le=LARGEST)
    format: str | None = None
    delimiter: str | None = None
    header: bool | None = None

    def options(self) -> BatchOptions:
        return cast(BatchOptions, {"from" if key == "source" else key: value for key, value in self})


class BatchEstimate(Fields):
    batch: BatchConfig


class BatchStart(BatchEstimate, Waiting):
    again: bool = False
    """Pay for a new run of a job that was sent before."""


class RecordPart(Fields):
    name: str
    file: str | None = None
    """Only the file with this URL."""


class Reopened(TypedDict):
    rows: int


@router.post("/batches")
async def start_batch(
    ops: Ops, body: BatchStart, idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None
) -> BatchView:
    """The same job, sent again, goes on where it was. An `Idempotency-Key` makes a job of its own, started once."""
    batch = body.batch.options()
    return await ops.batches.start(batch, again=body.again, wait=body.wait, idempotency_key=idempotency_key)


@router.get("/batches")
async def list_batches(ops: Ops, before: Number = None, limit: Limit = 50) -> JobPage:
    """The batch tasks of all runs, newest first. For the next page, pass `next` as `before`."""
    return await ops.batches.list(before=before, limit=limit)


@router.post("/batches/estimate")
async def estimate_batch(ops: Ops, body: BatchEstimate) -> EstimateView:
    """Tokens and cost, with no call to a model."""
    return await ops.batches.estimate(body.batch.options())


@router.get("/batches/{run_id}")
async def get_batch(ops: Ops, run_id: str) -> BatchView:
    """Live counts and cost of the batch tasks of any run, and of its children."""
    return await ops.batches.get(run_id)


@router.get("/batches/{run_id}/failures")
async def list_failed_rows(
    ops: Ops,
    run_id: str,
    job: str | None = None,
    start: Annotated[int, Query(ge=0, le=LARGEST)] = 0,
    limit: Limit = 100,
) -> FailedRowPage:
    """For the next page, pass `next` as `start`. `job` is needed only where the run has several."""
    return await ops.batches.failures(run_id, job=job, start=start, limit=limit)


@router.get("/batches/{run_id}/sample")
async def sample_results(ops: Ops, run_id: str, job: str | None = None, limit: Limit = 10) -> list[AnsweredRowView]:
    """The first rows that have an answer. Under `only-new` there are none once their file is written."""
    return await ops.batches.sample(run_id, job=job, limit=limit)


@router.post("/batches/{run_id}/retry")
async def retry_batch(ops: Ops, run_id: str, body: Waiting | None = None) -> BatchView:
    """Send the rows that failed or were left, and write the results again."""
    return await ops.batches.retry(run_id, wait=(body or Waiting()).wait)


@router.get("/batch-records")
async def list_records(ops: Ops) -> list[RecordView]:
    """What `only-new` remembers."""
    return await ops.batches.records()


@router.get("/batch-records/files")
async def list_recorded_files(ops: Ops, name: str) -> list[RecordedFileView]:
    """Each version of each file in one record, with the rows that were given up."""
    return await ops.batches.record(name)


@router.post("/batch-records/retry")
async def retry_given_up(ops: Ops, body: RecordPart) -> Reopened:
    """Make the rows that were given up new again, for the next run. Files that a run is at work on are left."""
    return Reopened(rows=await ops.batches.retry_given_up(body.name, file=body.file))


@router.post("/batch-records/reset")
async def reset_record(ops: Ops, body: RecordPart) -> Deleted:
    """Make rows new again. Files that a run is at work on are left as they are."""
    return Deleted(deleted=await ops.batches.reset(body.name, file=body.file))
