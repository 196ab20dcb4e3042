"""What all of our routes have in common."""

from collections.abc import Callable, Coroutine, Sequence
from functools import wraps
from typing import Annotated, Any, TypedDict

from fastapi import APIRouter, Query, Request, Response, params
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict

from flowmill.app.views import ProblemView, problem_view
from flowmill.core.problem import Invalid, Problem, nearest
from flowmill.server.protocol import Json

LARGEST = 2**53 - 1
"""The largest whole number that every JSON reader keeps exact."""
Limit = Annotated[int, Query(ge=1, le=1000)]
Number = Annotated[int | None, Query(ge=0, le=LARGEST)]


class Failure(TypedDict):
    """`error` is the gravest of `problems`."""

    error: ProblemView
    problems: list[ProblemView]


class Deleted(TypedDict):
    deleted: int


class Fields(BaseModel):
    """A request's body. A mistyped field is refused, so that it cannot be taken for one left out."""

    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class PlainRoute(APIRoute):
    """Sends what its function returns as it is. The return type is only for the OpenAPI document."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        status = options["status_code"] or 200

        @wraps(endpoint)
        async def answer(**arguments: Any) -> Response:
            result = await endpoint(**arguments)
            if isinstance(result, Response):
                return result
            return Response(status_code=204) if status == 204 else Json(result, status)

        options["response_model"] = None
        super().__init__(path, answer, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        takes_json = self.body_field is not None and not isinstance(self.body_field.field_info, params.Form)
        known = _query_keys(self.dependant)

        async def checked(request: Request) -> Response:
            # A mistyped filter must not pass for no filter.
            for key in request.query_params.keys() - known:
                fix = nearest(key, known, "remove it")
                raise Invalid([Problem("bad-field", f"query.{key[:60]}: this route has no such parameter", fix)])
            if takes_json:
                # `curl -d` calls its body a form. No browser sends a token by itself, so the type guards nothing here.
                headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
                request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
            return await handle(Request(request.scope, request.receive))

        return checked


def _query_keys(dependant: Dependant) -> set[str]:
    own = {parameter.alias for parameter in dependant.query_params}
    return own.union(*map(_query_keys, dependant.dependencies))


def subject(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=PlainRoute)


def failure(status: int, problems: Sequence[Problem]) -> Failure:
    views = [problem_view(problem) for problem in problems]
    return Failure(error=views[0], problems=views)


def other_than_json(media_type: str, schema: dict[str, Any] | None = None) -> dict[str, Any]:
    """The options of a route that makes its own response."""
    content = {media_type: {"schema": schema or {"type": "string"}}}
    return {"response_class": Response, "responses": {200: {"content": content}}}
