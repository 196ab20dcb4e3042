"""Routes for runs and their logs."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Header, Query, Response
from pydantic import Field

from flowmill.app.inbox import QuestionPage
from flowmill.app.operations.runs import LogPage, RunPage
from flowmill.app.views import LogView, RunDetail, TaskView
from flowmill.app.waits import WaitView
from flowmill.core.caller import Level
from flowmill.core.definition import Kind
from flowmill.core.run import State
from flowmill.server.api.events import MEDIA_TYPE, SCHEMA, event_stream
from flowmill.server.api.routing import LARGEST, Deleted, Fields, Limit, Number, other_than_json, subject
from flowmill.server.protocol import Ops

router = subject("runs")

Whole = Annotated[bool, Query(description="Give values of 32 KB or more, and not a note of their size.")]
Label = Annotated[str, Field(pattern="^[^=]+=")]


class Waiting(Fields):
    wait: bool = True
    """Answer when the run has ended. Otherwise, as soon as it is on disk."""


class Start(Waiting):
    name: str
    inputs: dict[str, Any] = Field(default_factory=dict)
    kind: Kind | None = None
    """By default a workflow, else an agent, else a skill."""


class Resume(Waiting):
    latest: bool = False
    """Use the definitions as they are now."""
    fresh: bool = False
    """Make a failed task's calls again, even where a result was kept."""


class Replay(Waiting):
    task: str | None = None
    """Take over what came before this task, and run from there."""
    latest: bool = False
    """Use the definitions as they are now."""


class Answer(Fields):
    answer: dict[str, Any] = Field(default_factory=dict)
    task: str | None = None
    """Which task it is for, if several are waiting."""


class KeptKeys(Fields):
    keys: list[str] | None = Field(None, min_length=1)
    """By default, all."""


class Prune(Fields):
    days: float = Field(ge=0, le=36_500)
    """Delete finished runs older than this. 0 sets no limit."""
    keep: int = Field(0, ge=0, le=LARGEST)
    """Delete finished runs that are not among the last so many. 0 sets no limit."""


class Labelling(Fields):
    labels: dict[str, str | None]
    """Null removes a label. Those that are not named stay."""


@router.post("/runs")
async def start_run(
    ops: Ops, body: Start, idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None
) -> RunDetail:
    """A run that fails is still a 200, with its `error`. A repeated `Idempotency-Key` gives the run that it started."""
    return await ops.runs.start(body.name, body.inputs, kind=body.kind, wait=body.wait, idempotency_key=idempotency_key)


@router.get("/runs")
async def list_runs(
    ops: Ops,
    name: str | None = None,
    kind: Kind | None = None,
    state: State | None = None,
    user: str | None = None,
    parent: str | None = None,
    children: bool = False,
    label: Annotated[list[Label] | None, Query(description="`key=value`. A run must have all that are given.")] = None,
    since: datetime | None = None,
    until: datetime | None = None,
    before: str | None = None,
    limit: Limit = 50,
) -> RunPage:
    """Newest first. For the next page, pass `next` as `before`. `children` includes runs that other runs started."""
    return await ops.runs.list(
        name=name,
        kind=kind,
        state=state,
        user=user,
        parent=parent,
        children=children,
        labels=dict(each.split("=", 1) for each in label or ()),
        since=since,
        until=until,
        before=before,
        limit=limit,
    )


@router.post("/runs/prune")
async def prune_runs(ops: Ops, body: Prune) -> Deleted:
    """Delete finished runs, with their logs and files."""
    return Deleted(deleted=await ops.runs.prune(days=body.days, keep=body.keep))


@router.get("/runs/{run_id}")
async def get_run(ops: Ops, run_id: str, whole: Whole = False) -> RunDetail:
    """The start of an id will do, if only one run has it."""
    return await ops.runs.get(run_id, whole=whole)


@router.get("/runs/{run_id}/result")
async def wait_for_run(ops: Ops, run_id: str) -> RunDetail:
    """Answers when the run has ended."""
    return await ops.runs.result(run_id)


@router.get("/runs/{run_id}/events", **other_than_json(MEDIA_TYPE, SCHEMA))
async def follow_run(ops: Ops, run_id: str) -> Response:
    """Server-sent events from the run's start, each an `EventView`. The last is `run`, or else `error`."""
    return event_stream(ops.runs.follow((await ops.runs.locate(run_id)).id))


@router.get("/runs/{run_id}/tasks")
async def list_tasks(ops: Ops, run_id: str, whole: Whole = False) -> list[TaskView]:
    """One for each attempt at each task and item."""
    return await ops.runs.tasks(run_id, whole=whole)


@router.get("/runs/{run_id}/logs")
async def get_log(ops: Ops, run_id: str) -> list[LogView]:
    """The lines of the run and of its children, by time."""
    return await ops.runs.logs(run_id)


@router.post("/runs/{run_id}/cancel")
async def cancel_run(ops: Ops, run_id: str) -> RunDetail:
    """A run that has finished is a 409."""
    return await ops.runs.cancel(run_id)


@router.post("/runs/{run_id}/labels")
async def label_run(ops: Ops, run_id: str, body: Labelling) -> RunDetail:
    """A run that has not ended is a 409."""
    return await ops.runs.label(run_id, body.labels)


@router.get("/questions")
async def list_questions(ops: Ops, limit: Limit = 50) -> QuestionPage:
    """The questions of all runs that you may answer, oldest first."""
    return await ops.runs.questions(limit=limit)


@router.get("/unfinished")
async def count_unfinished(ops: Ops) -> dict[str, int]:
    """How many runs are `queued`, `running` and `paused`, children left out."""
    return await ops.runs.unfinished()


@router.get("/runs/{run_id}/waits")
async def list_waits(ops: Ops, run_id: str) -> list[WaitView]:
    """What the run and its children are waiting for: answers, other runs, and times."""
    return await ops.runs.waits(run_id)


@router.post("/runs/{run_id}/answer")
async def answer_run(ops: Ops, run_id: str, body: Answer | None = None) -> RunDetail:
    """The answer is checked against the question's schema. A run that is not waiting for one is a 409."""
    return await ops.runs.answer(run_id, **dict(body or Answer()))


@router.get("/keep/{name:path}")
async def get_kept(ops: Ops, name: str) -> dict[str, Any]:
    """The values under a workflow's `keep`, as its next run will find them."""
    return await ops.runs.kept(name)


@router.post("/keep/{name:path}/reset")
async def reset_kept(ops: Ops, name: str, body: KeptKeys | None = None) -> dict[str, Any]:
    """Put kept values back to their first ones."""
    return await ops.runs.reset_kept(name, keys=body.keys if body else None)


@router.post("/counters/{name:path}/reset", status_code=204)
async def reset_counter(ops: Ops, name: str, kind: Kind | None = None) -> None:
    """Start `$.run`'s `number` at 1 again, and forget its `previous-start`."""
    await ops.runs.reset_counter(name, kind=kind)


@router.post("/runs/{run_id}/resume")
async def resume_run(ops: Ops, run_id: str, body: Resume | None = None) -> RunDetail:
    """Carry on a failed, cancelled or interrupted run. Finished tasks are not run again."""
    return await ops.runs.resume(run_id, **dict(body or Resume()))


@router.post("/runs/{run_id}/replay")
async def replay_run(ops: Ops, run_id: str, body: Replay | None = None) -> RunDetail:
    """Start a new run on the same inputs."""
    return await ops.runs.replay(run_id, **dict(body or Replay()))


@router.get("/logs")
async def search_logs(
    ops: Ops,
    words: Annotated[str, Query(max_length=1000)] = "",
    level: Level | None = None,
    name: str | None = None,
    run: Annotated[str | None, Query(description="Only this run, and up to 200 of its children.")] = None,
    task: Annotated[str | None, Query(max_length=1000, description="Only this path, and what is part of it.")] = None,
    before: Number = None,
    limit: Limit = 100,
) -> LogPage:
    """Lines of any run that hold all of `words`, at `level` or a graver one, newest first."""
    return await ops.runs.search_logs(words, level=level, name=name, run=run, task=task, before=before, limit=limit)
