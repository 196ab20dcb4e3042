"""Flows: YAML in, JSON out."""

import asyncio

from fastapi import Request, Response

from flowmill.app.drafts import FILE
from flowmill.app.operations import Operations
from flowmill.app.views import ProblemView
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, refuse_errors
from flowmill.formats.flow.files import read_flow
from flowmill.server.api.routing import Number
from flowmill.server.flows.wire import Page, Size, routes, text_of
from flowmill.server.protocol import Json, Ops

router = routes()


@router.post("/flows")
async def create(ops: Ops, request: Request) -> Json:
    ops.actor.require("editor")
    source = await text_of(request)
    name = await _name_in(source)
    await ops.definitions.save(source, base_revision=0)
    return Json(await _flow(ops, name))


@router.post("/flows/validate")
async def validate(ops: Ops, request: Request) -> Json:
    problems = await ops.definitions.validate(await text_of(request))
    errors, warnings = ([_said(each) for each in problems if each["severity"] == kind] for kind in ("error", "warning"))
    return Json([{"index": 0, "constraints": "\n".join(errors) or None, "warnings": warnings}])


@router.get("/flows/search")
async def search(ops: Ops, namespace: str = "", q: str = "", page: Page = 1, size: Size = 10) -> Json:
    names = [each["name"] for each in await ops.definitions.list(kind="flow") if q.lower() in each["name"].lower()]
    names = [name for name in names if not namespace or name.startswith((f"{namespace}/", f"{namespace}."))]
    return Json(
        {"results": [await _flow(ops, name) for name in names[(page - 1) * size :][:size]], "total": len(names)}
    )


@router.get("/flows/{namespace}/{flow}")
async def get(namespace: str, flow: str, ops: Ops, revision: Number = None) -> Json:
    return Json(await _flow(ops, f"{namespace}/{flow}", revision))


@router.get("/flows/{namespace}/{flow}/revisions")
async def revisions(namespace: str, flow: str, ops: Ops) -> Json:
    found = await ops.definitions.revisions(f"{namespace}/{flow}", kind="flow")
    return Json([await _flow(ops, each["name"], each["revision"]) for each in found])


@router.put("/flows/{namespace}/{flow}")
async def update(namespace: str, flow: str, ops: Ops, request: Request) -> Json:
    ops.actor.require("editor")
    source = await text_of(request)
    if (name := await _name_in(source)) != f"{namespace}/{flow}":
        raise FlowmillError("wrong-name", f"the text is the flow {name}", f"send it to /api/v1/flows/{name}")
    await ops.definitions.get(name, kind="flow")
    await ops.definitions.save(source)
    return Json(await _flow(ops, name))


@router.delete("/flows/{namespace}/{flow}")
async def delete(namespace: str, flow: str, ops: Ops) -> Response:
    await ops.definitions.archive(f"{namespace}/{flow}", kind="flow")
    return Response(status_code=204)


async def _name_in(source: str) -> str:
    definitions, problems = await asyncio.to_thread(read_flow, source, FILE, is_partial=True)
    refuse_errors(problems)
    return definitions[0].name


async def _flow(ops: Operations, name: str, revision: int | None = None) -> Values:
    found = await ops.definitions.get(name, kind="flow", revision=revision)
    return {"disabled": False, **found["body"], "revision": found["revision"], "source": found["source"]}


def _said(problem: ProblemView) -> str:
    return f"line {problem['line']}: {problem['cause']}; {problem['fix']}"
