"""`GET /v1/models`"""

from fastapi import Request

from flowmill.app.chat import chat_models, plan_of
from flowmill.core.codec import Values
from flowmill.core.definition import Definition
from flowmill.server.protocol import OPERATIONS, Json


async def list_models(request: Request) -> Json:
    return Json({"object": "list", "data": [_model(each) for each in await chat_models(request.scope[OPERATIONS])]})


async def get_model(request: Request) -> Json:
    plan = await plan_of(request.scope[OPERATIONS], request.path_params["name"])
    return Json(_model(plan.root.task.definition))


def _model(definition: Definition) -> Values:
    return {"id": definition.name, "object": "model", "created": int(definition.saved), "owned_by": "flowmill"}
