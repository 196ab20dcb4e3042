"""The OpenAPI document. It is built when first asked for, so that start-up does not pay for it."""

import operator
from collections.abc import Container
from functools import reduce
from types import UnionType
from typing import Any, NotRequired, Union, get_args, get_origin, get_type_hints, is_typeddict

import typing_extensions
from fastapi import APIRouter, Response
from fastapi.openapi.utils import get_openapi
from fastapi.routing import iter_route_contexts
from pydantic import TypeAdapter

from flowmill.app.operations.runs import EventView
from flowmill.server.api.routing import Failure

DESCRIPTION = "Send a token as `Authorization: Bearer TOKEN`. Every error has a stable `code`, a `cause` and a `fix`."
ERRORS = {
    400: "The request cannot be carried out as it is",
    401: "The token is missing, unknown, revoked or expired",
    403: "The token lacks the right",
    404: "What was named does not exist",
    409: "The request does not fit the state that things are in",
    413: "The body is over the limit",
    422: "A field or a definition is invalid",
    429: "Too many runs are waiting; see `Retry-After`",
    503: "The server is shutting down, or something it needs is down",
}


def document(router: APIRouter, public: Container[str], version: str) -> dict[str, Any]:
    spec = get_openapi(title="Flowmill", version=version, description=DESCRIPTION, routes=router.routes)
    routes = [route for route in iter_route_contexts(router.routes) if route.include_in_schema]
    returned = [get_type_hints(route.endpoint)["return"] for route in routes]
    schemas, named = _schemas({Failure, EventView, *returned} - {Response, type(None)})
    for route, hint in zip(routes, returned, strict=True):
        [method] = route.methods or set()
        operation = spec["paths"][route.path_format][method.lower()]
        operation |= {"operationId": route.name, "summary": operation["summary"].capitalize()}
        if hint in schemas:
            operation["responses"][str(route.status_code or 200)]["content"] = _json(schemas[hint])
        if is_public := route.path in public:
            operation["security"] = []
        for status in [503] if is_public else ERRORS:
            operation["responses"][str(status)] = {"$ref": f"#/components/responses/{status}"}
    components = spec["components"]
    requests = {name: each for name, each in components["schemas"].items() if not name.endswith("ValidationError")}
    components["schemas"] = dict(sorted((requests | named).items()))
    components["responses"] = {
        str(status): {"description": words, "content": _json(schemas[Failure])} for status, words in ERRORS.items()
    }
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return spec | {"security": [{"token": []}]}


def _schemas(hints: set[Any]) -> tuple[dict[Any, Any], dict[str, Any]]:
    """The schema of each type, and the named schemas that those refer to."""
    adapters: Any = [(hint, "serialization", TypeAdapter(_readable(hint))) for hint in hints]
    schemas, shared = TypeAdapter.json_schemas(adapters, ref_template="#/components/schemas/{model}")
    return {hint: schema for (hint, _), schema in schemas.items()}, shared["$defs"]


_made: dict[Any, Any] = {}


def _readable(hint: Any) -> Any:
    """Before Python 3.12 pydantic reads only the TypedDict of typing_extensions, which is slow to import."""
    if is_typeddict(hint):
        if hint not in _made:  # noted before its fields are read, since it may hold itself
            fields = get_type_hints(hint, include_extras=True)
            made = _made[hint] = typing_extensions.TypedDict(hint.__name__, fields)  # type: ignore[operator]
            made.__doc__ = hint.__doc__
            made.__annotations__.update({name: _readable(each) for name, each in fields.items()})
        return _made[hint]
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return reduce(operator.or_, map(_readable, arguments))
    if origin is NotRequired:
        return origin[_readable(arguments[0])]
    return origin[tuple(map(_readable, arguments))] if origin in (list, dict) else hint


def _json(schema: Any) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}
