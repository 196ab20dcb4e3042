"""The routes under /api/v1 that Kestra's and MyMagic's clients call."""

from fastapi import APIRouter

from flowmill.server.flows import definitions, executions, kv, logs
from flowmill.server.flows.wire import error_body
from flowmill.server.protocol import Protocol

ROOTS = ("/api/v1", "/api/v1/{tenant}")
"""There is one tenant, whatever it is called."""

router = APIRouter(include_in_schema=False)
for root in ROOTS:
    for part in (executions, definitions, logs, kv):
        router.include_router(part.router, prefix=root)

protocol = Protocol(("/api/v1/",), router, error_body, tuple(root + executions.HOOK for root in ROOTS), 422)
