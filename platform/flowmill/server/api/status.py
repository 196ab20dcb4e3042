"""Routes for whatever watches the server."""

from typing import Literal, TypedDict

from fastapi import Request, Response

from flowmill.app.mill import Flowmill
from flowmill.core.problem import Unavailable
from flowmill.server.api.routing import other_than_json, subject
from flowmill.server.metrics import MEDIA_TYPE
from flowmill.server.protocol import Ops

router = subject("status")


class Status(TypedDict):
    status: Literal["ok"]


@router.get("/health")
async def check_health() -> Status:
    """The process answers."""
    return Status(status="ok")


@router.get("/ready")
async def check_readiness(request: Request) -> Status:
    """503 while the server drains, or if its store cannot be read."""
    mill: Flowmill = request.app.state.mill
    if mill.engine.gate.draining:
        raise Unavailable("shutting-down", "the server is shutting down", "try again once it has restarted")
    try:
        await mill.store.definitions.version()
    except Exception:
        # Anyone may ask, so the fault's own words, which may name paths, stay out of the answer.
        raise Unavailable("store-unavailable", "the store cannot be read", "run `flowmill doctor`") from None
    return Status(status="ok")


@router.get("/metrics", **other_than_json("text/plain"))
async def get_metrics(ops: Ops, request: Request) -> Response:
    """For Prometheus."""
    ops.actor.require("viewer")
    return Response(await request.app.state.metrics.text(ops.mill, ops.actor), media_type=MEDIA_TYPE)
