"""The KV store."""

import re
from typing import Annotated

from fastapi import Header, Request, Response

from flowmill.core.problem import FlowmillError
from flowmill.server.flows.wire import routes
from flowmill.server.machina.wire import read_json
from flowmill.server.protocol import Json, Ops

router = routes()

BARE = {"DATE": r"\d{4}-\d\d-\d\d", "DATETIME": r"\d{4}-\d\d-\d\dT\S+", "DURATION": r"PT?\d[\dDTHMS.]*"}
"""Types that JSON lacks, which are sent without quotes."""


@router.get("/namespaces/{namespace}/kv")
async def list_keys(namespace: str, ops: Ops) -> Json:
    names = {"key": "key", "creationDate": "created", "updateDate": "updated", "expirationDate": "expires"}
    return Json([{name: dict(each)[ours] for name, ours in names.items()} for each in await ops.kv.list(namespace)])


@router.get("/namespaces/{namespace}/kv/{key}")
async def get(namespace: str, key: str, ops: Ops) -> Json:
    pair = await ops.kv.get(namespace, key)
    return Json({"type": pair["type"], "value": pair["value"]})


@router.put("/namespaces/{namespace}/kv/{key}")
async def put(
    namespace: str, key: str, ops: Ops, request: Request, ttl: Annotated[str | None, Header()] = None
) -> Response:
    ops.actor.require("editor")
    if not (text := (await request.body()).decode("utf-8-sig", errors="replace").strip()):
        raise FlowmillError("bad-json", "the body is empty", 'send a JSON value, such as "text" or 42')
    kind = next((kind for kind, pattern in BARE.items() if re.fullmatch(pattern, text)), None)
    await ops.kv.set(namespace, key, text if kind else await read_json(request), kind, ttl)
    return Response()


@router.delete("/namespaces/{namespace}/kv/{key}")
async def delete(namespace: str, key: str, ops: Ops) -> Json:
    return Json(await ops.kv.delete(namespace, key))
