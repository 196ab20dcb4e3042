"""Starting, steering and looking at executions."""

import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Depends, Query, Request, Response
from fastapi.responses import FileResponse, StreamingResponse
from starlette.convertors import StringConvertor, register_url_convertor

from flowmill.app.operations.executions import ExecutionOperations
from flowmill.app.operations.webhooks import ANYONE
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.server.api.events import HEADERS, KEEP_ALIVE, MEDIA_TYPE
from flowmill.server.api.files import BYTES, INERT
from flowmill.server.api.routing import Number
from flowmill.server.flows.wire import Page, Repeated, Size, labels_of, read_inputs, routes, text_of
from flowmill.server.hooks import call_of
from flowmill.server.protocol import Json, Ops
from flowmill.stores.runs import RunFilter

HOOK = "/executions/webhook/{namespace}/{flow}/{key}"


class RunId(StringConvertor):
    """Tells `/executions/ID/restart` from the start of a flow that is called `restart`."""

    regex = "[0-9a-f]{24}"


async def executions(ops: Ops) -> ExecutionOperations:
    return ops.executions


Executions = Annotated[ExecutionOperations, Depends(executions)]
register_url_convertor("run", RunId())
router = routes()


@router.api_route(HOOK, methods=["GET", "POST", "PUT"])
async def webhook(namespace: str, flow: str, key: str, request: Request) -> Response:
    anyone = ExecutionOperations(request.app.state.mill, ANYONE)
    execution = await anyone.webhook(f"{namespace}/{flow}", key, call_of(request))
    return Json(execution) if execution else Response(status_code=204)


@router.post("/executions/{run_id:run}/restart")
async def restart(run_id: str, executions: Executions) -> Json:
    return Json(await executions.restart(run_id))


@router.post("/executions/{run_id:run}/replay")
async def replay(
    run_id: str, executions: Executions, task_run: Annotated[str | None, Query(alias="taskRunId")] = None
) -> Json:
    return Json(await executions.replay(run_id, task_run))


@router.post("/executions/{run_id:run}/resume")
async def resume(run_id: str, executions: Executions, request: Request) -> Response:
    await executions.resume(run_id, await read_inputs(request))
    return Response(status_code=204)


@router.post("/executions/{run_id:run}/eval")
async def evaluate(run_id: str, executions: Executions, request: Request) -> Json:
    return Json({"result": await executions.evaluate(run_id, await text_of(request))})


@router.delete("/executions/{run_id}/kill")
async def kill(run_id: str, executions: Executions) -> Response:
    await executions.kill(run_id)
    return Response(status_code=202)


@router.post("/executions/{namespace}/{flow}")
@router.post("/executions/trigger/{namespace}/{flow}")
async def start(
    namespace: str,
    flow: str,
    executions: Executions,
    request: Request,
    *,
    revision: Number = None,
    labels: Repeated = None,
    wait: bool = False,
) -> Json:
    inputs = await read_inputs(request)
    execution = await executions.start(f"{namespace}/{flow}", inputs, revision=revision, labels=labels_of(labels))
    return Json(await executions.result(execution["id"]) if wait else execution)


@router.get("/executions")
@router.get("/executions/search")
async def search(
    executions: Executions,
    *,
    namespace: str = "",
    flow: Annotated[str, Query(alias="flowId")] = "",
    state: Repeated = None,
    labels: Repeated = None,
    since: Annotated[datetime | None, Query(alias="startDate")] = None,
    until: Annotated[datetime | None, Query(alias="endDate")] = None,
    page: Page = 1,
    size: Size = 10,
) -> Json:
    if flow and not namespace:
        raise FlowmillError("bad-field", "`flowId` names a flow only together with `namespace`", "add that")
    first, last = (None if at is None else at.replace(tzinfo=at.tzinfo or UTC).timestamp() for at in (since, until))
    name, prefix = f"{namespace}/{flow}" if flow else None, f"{namespace}/" if namespace else None
    where = RunFilter(name, since=first, until=last, labels=labels_of(labels), prefix=prefix)
    results, total = await executions.search(where, state or (), size, (page - 1) * size)
    return Json({"results": results, "total": total})


@router.get("/executions/{run_id}")
async def get(run_id: str, executions: Executions) -> Json:
    return Json(await executions.get(run_id))


@router.get("/executions/{run_id}/file")
async def download(run_id: str, executions: Executions, path: str = "") -> Response:
    file = await executions.file(run_id, path)
    return FileResponse(file, media_type=BYTES, filename=file.name, headers=INERT)


@router.get("/executions/{run_id}/follow")
async def follow(run_id: str, executions: Executions) -> Response:
    await executions.get(run_id)  # while there can still be a 404

    async def frames() -> AsyncIterator[bytes]:
        last = time.monotonic()
        async for execution, has_ended in executions.follow(run_id):
            if execution:
                yield b"id: %b\ndata: %b\n\n" % (b"end" if has_ended else b"progress", to_json(execution))
            elif time.monotonic() - last > KEEP_ALIVE:
                last = time.monotonic()
                yield b": keep-alive\n\n"

    return StreamingResponse(frames(), media_type=MEDIA_TYPE, headers=HEADERS)
