"""The routes that Machina's CLI and chat front ends call."""

from fastapi import APIRouter

from flowmill.server.machina import definitions, documents, executions, stream, templates
from flowmill.server.machina.wire import failure, success
from flowmill.server.protocol import Json, Protocol

HEALTH = "/system/client-health-check"

router = APIRouter(include_in_schema=False)
# Definitions come last, since `/workflow/{name}` would also take `/workflow/schedule/{run_id}`.
for part in (executions, stream, documents, templates, definitions):
    router.include_router(part.router)


@router.get(HEALTH)
async def health() -> Json:
    return success({"status": "healthy"})


protocol = Protocol(("/",), router, failure, public=(HEALTH,))
