"""What the server needs to know of each protocol that it speaks, and what a route needs of the server."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from starlette.types import ASGIApp

from flowmill.app.operations import Operations
from flowmill.core.jsontext import to_json
from flowmill.core.problem import Problem

OPERATIONS = "flowmill.operations"


@dataclass(frozen=True, slots=True)
class Protocol:
    """Each package of `server` that speaks one has a `protocol` of this type."""

    prefixes: tuple[str, ...]
    """The paths that it answers for, known to it or not. The longest prefix of a path decides."""
    router: APIRouter
    error_body: Callable[[int, Sequence[Problem]], Any]
    """From the HTTP status and the problems, gravest first."""
    public: tuple[str, ...] = ()
    """Paths that need no token; one that ends in `/` covers all below it, and one may hold `{variables}`."""
    invalid_status: int = 400
    """For a request whose fields are wrong."""
    direct: Mapping[tuple[str, str], ASGIApp] = field(default_factory=dict)
    """By method and path, routes so busy that the guard calls them itself, without the router."""


class Json(Response):
    """Writes any plain value, without FastAPI's slower encoder."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return to_json(content)


async def operations(request: Request) -> Operations:
    """As whoever the request's token belongs to."""
    found: Operations = request.scope[OPERATIONS]
    return found


Ops = Annotated[Operations, Depends(operations)]
