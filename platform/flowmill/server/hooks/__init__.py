"""The webhooks of workflows, agents and skills."""

from fastapi import APIRouter, Request, Response

from flowmill.app.operations.webhooks import ANYONE, WebhookOperations
from flowmill.core.problem import FlowmillError
from flowmill.server.api.routing import failure
from flowmill.server.protocol import Json, Protocol
from flowmill.triggers.webhooks import Call

router = APIRouter(include_in_schema=False)


@router.api_route("/hooks/{name:path}/{key}", methods=["POST", "PUT"])
async def webhook(name: str, key: str, request: Request) -> Response:
    anyone = WebhookOperations(request.app.state.mill, ANYONE)
    started = await anyone.receive(("workflow", "agent", "skill"), name, key, call_of(request))
    if started is None:
        return Response(status_code=204)
    if started.refusal:  # its cause may quote the definition, which is not the caller's to read
        cause = f"the workflow cannot take this request, and run {started.run} says why"
        raise FlowmillError("event-refused", cause, f"flowmill runs show {started.run}")
    return Json({"run": started.run}, 202 if started.is_new else 200)


def call_of(request: Request) -> Call:
    return Call(request.headers.items(), request.query_params.multi_items(), request.body)


protocol = Protocol(prefixes=("/hooks/",), router=router, error_body=failure, public=("/hooks/",))
