"""What the routes of /api/v1 share: their errors, and the reading of forms."""

from collections.abc import Callable, Coroutine, Iterable, Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import UploadFile

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Invalid, Problem
from flowmill.server.machina.wire import read_object

Page = Annotated[int, Query(ge=1, le=1_000_000)]
Size = Annotated[int, Query(ge=1, le=1000)]
Repeated = Annotated[list[str] | None, Query()]


class Route(APIRoute):
    """Whatever is wrong with a request's content is a 422 here."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                return await handle(request)
            except FlowmillError as error:
                raise (Invalid([error.problem]) if type(error) is FlowmillError else error) from None

        return answer


def routes() -> APIRouter:
    return APIRouter(route_class=Route)


def error_body(status: int, problems: Sequence[Problem]) -> Values:
    return {"message": "\n".join(map(str, problems))}


def grouped(pairs: Iterable[tuple[str, Any]]) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def labels_of(given: list[str] | None) -> dict[str, str]:
    for label in given or ():
        if label.find(":") < 1:
            raise FlowmillError("bad-label", f"{label[:60]!r} is not a label", "write it as key:value")
    return dict(label.split(":", 1) for label in given or ())


async def read_inputs(request: Request) -> Values:
    """From a form, or else a JSON object. A repeated field gives a list, and a file its bytes."""
    kind = request.headers.get("content-type", "").lower()
    if not (kind.startswith("application/x-www-form-urlencoded") or "boundary=" in kind):
        return await read_object(request)
    pairs: list[tuple[str, Any]] = []
    async with request.form(max_part_size=2**40) as form:  # the guard limits the whole body
        for key, part in form.multi_items():
            if isinstance(part, UploadFile):
                pairs.append((part.filename or key if key == "files" else key, await part.read()))
            else:
                pairs.append((key, part))
    for key, values in (groups := grouped(pairs)).items():
        if len(values) > 1 and any(isinstance(value, bytes) for value in values):
            raise FlowmillError("bad-input", f"the input {key[:60]!r} is sent twice", "send one file for each input")
    return {key: values if len(values) > 1 else values[0] for key, values in groups.items()}


async def text_of(request: Request) -> str:
    try:
        return (await request.body()).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FlowmillError("not-utf8", f"the body is not UTF-8: {error}", "save the file as UTF-8") from None
