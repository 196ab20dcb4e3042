"""Batches, and the records of `only-new`."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING

from flowmill.client.calls import Calls, Flavour, Subject, answer, endpoint, get, path, post
from flowmill.client.runs import key_header

if TYPE_CHECKING:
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


class Batches(Subject[Flavour]):
    """A batch that fails is returned, with its `error`. Waiting goes on through a restart of the server."""

    @endpoint
    def start(
        self, batch: BatchOptions, *, again: bool = False, wait: bool = True, idempotency_key: str | None = None
    ) -> Calls[BatchView]:
        """The same job, sent again by the same user, goes on where it was. With `again`, it is paid for anew.

        With an `idempotency_key` it is a job of its own, and a key that was sent before only gives that job.
        """
        headers = {} if idempotency_key is None else key_header(idempotency_key)
        body = {"batch": batch, "again": again, "wait": False}
        started = yield post(path("batches"), body=body, headers=headers, repeatable=bool(headers) or not again)
        return (yield from _ended(started, wait))

    @endpoint
    def estimate(self, batch: BatchOptions) -> Calls[EstimateView]:
        """Tokens and cost, with no call to a model."""
        return answer(post(path("batches", "estimate"), body={"batch": batch}, repeatable=True, waits=True))

    @endpoint
    def get(self, run_id: str) -> Calls[BatchView]:
        """How far the batch tasks of any run have got."""
        return answer(get(path("batches", run_id)))

    @endpoint
    def failures(
        self, run_id: str, *, job: str | None = None, start: int = 0, limit: int = 100
    ) -> Calls[FailedRowPage]:
        """For the next page, pass `next` as `start`. `job` is needed only where the run has several."""
        return answer(get(path("batches", run_id, "failures"), {"job": job, "start": start, "limit": limit}))

    @endpoint
    def sample(self, run_id: str, *, job: str | None = None, limit: int = 10) -> Calls[builtins.list[AnsweredRowView]]:
        """The first rows that have an answer. Under `only-new` there are none once their file is written."""
        return answer(get(path("batches", run_id, "sample"), {"job": job, "limit": limit}))

    @endpoint
    def list(self, *, before: int | None = None, limit: int = 50) -> Calls[JobPage]:
        """The batch tasks of all runs, newest first."""
        return answer(get(path("batches"), {"before": before, "limit": limit}))

    @endpoint
    def retry(self, run_id: str, *, wait: bool = True) -> Calls[BatchView]:
        """Send the rows that failed or were left, and write the results again."""
        return (yield from _ended((yield post(path("batches", run_id, "retry"), body={"wait": False})), wait))

    @endpoint
    def records(self) -> Calls[builtins.list[RecordView]]:
        return answer(get(path("batch-records")))

    @endpoint
    def record(self, name: str) -> Calls[builtins.list[RecordedFileView]]:
        return answer(get(path("batch-records", "files"), {"name": name}))

    @endpoint
    def retry_given_up(self, name: str, *, file: str | None = None) -> Calls[int]:
        """Make the rows that a record has given up new again, or one file's, for the next run. Gives how many."""
        return answer(post(path("batch-records", "retry"), body={"name": name, "file": file}), "rows")

    @endpoint
    def reset(self, name: str, *, file: str | None = None) -> Calls[int]:
        """Make a record's rows new again, or one file's. Gives how many files."""
        return answer(post(path("batch-records", "reset"), body={"name": name, "file": file}), "deleted")


def _ended(batch: BatchView, wait: bool) -> Calls[BatchView]:
    if wait:
        yield get(path("runs", batch["id"], "result"), waits=True)
        batch = yield get(path("batches", batch["id"]))
    return batch
