"""Routes for the KV store of flows."""

from typing import Any

from flowmill.app.operations.kv import KeyView, PairView
from flowmill.server.api.routing import Fields, subject
from flowmill.server.protocol import Ops

router = subject("kv")


class Value(Fields):
    value: Any
    type: str | None = None
    ttl: str | None = None


@router.get("/kv")
async def list_key_namespaces(ops: Ops) -> list[str]:
    """Those that have had a key or have a definition."""
    return await ops.kv.namespaces()


@router.get("/kv/{namespace}")
async def list_keys(ops: Ops, namespace: str, prefix: str = "") -> list[KeyView]:
    """In order of key."""
    return await ops.kv.list(namespace, prefix)


@router.get("/kv/{namespace}/{key:path}")
async def get_value(ops: Ops, namespace: str, key: str) -> PairView:
    return await ops.kv.get(namespace, key)


@router.put("/kv/{namespace}/{key:path}", status_code=204)
async def set_value(ops: Ops, namespace: str, key: str, body: Value) -> None:
    """With a `type`, text is read as that type. `ttl` is an ISO 8601 duration."""
    await ops.kv.set(namespace, key, body.value, body.type, body.ttl)


@router.delete("/kv/{namespace}/{key:path}")
async def delete_key(ops: Ops, namespace: str, key: str) -> bool:
    """Gives whether the key was there."""
    return await ops.kv.delete(namespace, key)
