"""A run, in the words of each generation of the protocol."""

from collections.abc import Sequence
from typing import Any

from flowmill.app.views import Json
from flowmill.core.problem import Problem
from flowmill.core.run import Run, State

NO_ROWS = Problem("no-rows", "the input has no rows", "put files in the session's folder")
CANCELLED = Problem("run-cancelled", "the job was cancelled")


def submitted(run: Run) -> Json:
    return {"status": "Submitted", "task_id": run.id, "job_id": run.id}


def task_result(run: Run) -> Json:
    """For anyone who has the id, so it holds only counts and codes."""
    if not run.state.finished:
        return {"status": "PENDING", "message": "The job has not finished."}
    if problem := failure_of(run):
        return {"status": "FAILED", "message": f"The job failed [{problem.code}]. /v1/job_status/{run.id} says why."}
    total, failed = run.outputs["result"]["total"], run.outputs["result"]["failed"]
    but = f" The other {failed:,} failed, each with its `error` in the results." if failed else ""
    return {"status": "SUCCESS", "message": f"{total - failed:,} of {total:,} rows were answered.{but}"}


def job_status(run: Run, output: list[Any] | None = None) -> Json:
    ids = {"task_id": run.id, "job_id": run.id}
    if not run.state.finished:
        return {"status": "Queued" if run.state is State.QUEUED else "Processing", **ids}
    if problem := failure_of(run):
        return {"status": "Error", **ids, "error": str(problem)}
    result = {key: run.outputs["result"][key] for key in ("file", "total", "failed", "cost")}
    if isinstance(run.inputs["from"], list):
        result["file"] = None  # a path on the server
    return {"status": "Completed", **ids, "result": {**result, "output": output}}


def failure_of(run: Run) -> Problem | None:
    """For a finished run. With no rows there is no file, and a client would take some other file for the result."""
    if not run.state.ok:
        return run.error or CANCELLED
    return None if run.outputs["result"]["total"] else NO_ROWS


def error_body(status: int, problems: Sequence[Problem]) -> Json:
    """A script that polls stops at `FAILED`, so a server that is only busy does not say that."""
    text = "\n".join(map(str, problems))
    return {"status": "PENDING" if status in (429, 503) else "FAILED", "message": text, "detail": text}
