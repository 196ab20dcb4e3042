"""MyMagic's batch routes."""

from fastapi import APIRouter, Request
from pydantic import TypeAdapter

from flowmill.app.batch_sessions import Session, SessionJobs, job
from flowmill.app.batches import plain_error
from flowmill.app.operations import Operations
from flowmill.server.guard import token_of
from flowmill.server.machina.wire import Body, checked
from flowmill.server.mymagic.replies import error_body, failure_of, job_status, submitted, task_result
from flowmill.server.mymagic.request import Completion, Embedding
from flowmill.server.protocol import Json, Ops, Protocol

COMPLETION, EMBEDDING = TypeAdapter(Completion), TypeAdapter(Embedding)

router = APIRouter(include_in_schema=False)


@router.post("/v1/completions")
async def complete(ops: Ops, body: Body, request: Request) -> Json:
    return await _start(ops, checked(COMPLETION, body), request)


@router.post("/v1/embeddings")
async def embed(ops: Ops, body: Body, request: Request) -> Json:
    return await _start(ops, checked(EMBEDDING, body), request)


@router.get("/get_result/{run_id}")
async def get_result(run_id: str, request: Request) -> Json:
    return Json(task_result(await job(request.app.state.mill, run_id)))


@router.get("/v1/job_status/{run_id}")
async def get_job_status(ops: Ops, run_id: str) -> Json:
    jobs = SessionJobs(ops.mill, ops.actor)
    run = await jobs.own(run_id)
    # The results of a list lie nowhere that the caller can reach.
    has_output = run.state.finished and not failure_of(run) and isinstance(run.inputs["from"], list)
    return Json(job_status(run, await jobs.lines(run) if has_output else None))


async def _start(ops: Operations, fields: Embedding, request: Request) -> Json:
    jobs, rows = SessionJobs(ops.mill, ops.actor), fields.rows(token_of(dict(request.scope["headers"])))
    active = await jobs.begin(fields.work(), rows)
    if not fields.return_output:
        return Json(submitted(await active.saved()))
    run = plain_error(await active.result())
    session = rows if isinstance(rows, Session) else None
    return Json(job_status(run, None if failure_of(run) else await jobs.lines(run, session)))


protocol = Protocol(
    prefixes=("/v1/completions", "/v1/embeddings", "/v1/job_status", "/get_result"),
    router=router,
    error_body=error_body,
    public=("/get_result/",),
    invalid_status=422,
)
