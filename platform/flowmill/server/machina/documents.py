"""Finding, reading and writing documents."""

from typing import Any

from fastapi import APIRouter

from flowmill.app.operations import Operations
from flowmill.app.views import DocumentView
from flowmill.core.codec import Values
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError, NotFound
from flowmill.server.machina.search import TIME_TESTS, Searched, moment
from flowmill.server.machina.wire import Body, an_object, success
from flowmill.server.protocol import Json, Ops

router = APIRouter()

PREVIEW = 4000


@router.post("/document/search")
async def search_documents(search: Searched, ops: Ops) -> Json:
    filters = {field: _with_times(field, condition) for field, condition in search.filters.items()}
    sort = [f"{field}:{'asc' if direction > 0 else 'desc'}" for field, direction in search.order]
    page = await ops.documents.search(filter=filters, sort=sort, limit=search.page_size, offset=search.offset)
    return search.answer([*map(_record, page["documents"])], await ops.documents.count(filter=filters))


@router.get("/document/{name:path}")
async def get_document(name: str, ops: Ops) -> Json:
    document = await _find(ops, name)
    return success(_record(document) | {"content": _text(document["value"])[:PREVIEW]})


@router.post("/document")
async def create_document(body: Body, ops: Ops) -> Json:
    """No field is dropped: those that a document lacks are its value if it has none, and else join its metadata."""
    others = {key: value for key, value in body.items() if key not in ("name", "value", "metadata")}
    metadata = an_object(body.get("metadata"), "`metadata`")
    value, metadata = (body["value"], others | metadata) if "value" in body else (others, metadata)
    return success(_record(await ops.documents.save(body.get("name", ""), value, metadata)))


@router.delete("/document/{name:path}")
async def delete_document(name: str, ops: Ops) -> Json:
    ops.actor.require("editor")
    document = await _find(ops, name)
    await ops.documents.delete([document["_id"]])
    return success({"_id": document["_id"], "name": document["name"]})


async def _find(ops: Operations, given: str) -> DocumentView:
    """By its id, or by a name that only one document has."""
    try:
        return await ops.documents.get(given)
    except NotFound:
        if not (named := (await ops.documents.search(given, limit=2))["documents"]):
            raise
    if len(named) > 1:
        raise FlowmillError("ambiguous-name", f"several documents are named {given!r}", "give the `_id` of one")
    return named[0]


def _with_times(field: str, condition: Any) -> Any:
    """JSON has no times, and text never equals one."""
    if field not in ("created", "updated") or not isinstance(condition, dict):
        return condition
    return {test: moment(field, bound) if test in TIME_TESTS else bound for test, bound in condition.items()}


def _record(document: DocumentView) -> Values:
    value = document["value"]
    title = {"title": value["title"]} if isinstance(value, dict) and "title" in value else {}
    return {**document, **title, "status": "active", "filetype": "text" if isinstance(value, str) else "json"}


def _text(value: Any) -> str:
    text = value.get("content") or value.get("text") if isinstance(value, dict) else value
    return text if isinstance(text, str) else to_json(value, indent=True).decode()
