"""Flowmill's own API, which the client, the command line and the console use."""

from fastapi import APIRouter

from flowmill.server.api import (
    batches,
    definitions,
    docs,
    documents,
    evals,
    files,
    kv,
    runs,
    schedules,
    secrets,
    status,
    steps,
    teams,
    templates,
    users,
)
from flowmill.server.api.routing import failure
from flowmill.server.protocol import Protocol

router = APIRouter(prefix="/api")
for subject in (
    runs,
    steps,
    batches,
    evals,
    schedules,
    definitions,
    templates,
    documents,
    files,
    kv,
    secrets,
    users,
    teams,
    status,
    docs,
):
    router.include_router(subject.router)

protocol = Protocol(
    prefixes=("/api",),
    router=router,
    error_body=failure,
    public=("/api/health", "/api/ready", "/api/openapi.json", "/api/docs", "/api/docs/"),
    invalid_status=422,
)
