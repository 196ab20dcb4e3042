"""Finding, reading and writing definitions."""

import asyncio

from fastapi import APIRouter

from flowmill.app.operations import Operations
from flowmill.app.webhook_keys import as_shown
from flowmill.core.codec import Values
from flowmill.core.definition import Kind
from flowmill.core.problem import FlowmillError
from flowmill.server.machina.fields import body_of, records_of
from flowmill.server.machina.names import name_of
from flowmill.server.machina.search import Search, Searched
from flowmill.server.machina.wire import Body, an_object, success
from flowmill.server.protocol import Json, Ops
from flowmill.stores.filter_keys import sort_key
from flowmill.stores.filters import parse

router = APIRouter()


def _add_routes(kind: Kind) -> None:
    @router.post(f"/{kind}/search")
    async def search_definitions(search: Searched, ops: Ops) -> Json:
        ops.actor.require("viewer")
        await ops.mill.refresh()
        stored = await ops.mill.store.definitions.current(kind)
        records = await records_of(ops, [as_shown(each, ops.actor) for each in stored if ops.actor.reach(each)])
        found = await asyncio.to_thread(_matching, records, search)
        return search.answer(found[search.offset : search.offset + search.page_size], len(found))

    @router.get(f"/{kind}/{{name:path}}")
    @router.get(f"/{kind}/id/{{name}}")
    async def get_definition(name: str, ops: Ops) -> Json:
        return success(await _record(ops, kind, await name_of(ops.mill, kind, name)))

    @router.post(f"/{kind}")
    async def create_definition(body: Body, ops: Ops) -> Json:
        return await _save(ops, kind, body, base_revision=0)

    @router.put(f"/{kind}/{{name:path}}")
    async def replace_definition(name: str, body: Body, ops: Ops) -> Json:
        ops.actor.require("editor")
        old = await ops.definitions.get(await name_of(ops.mill, kind, name), kind=kind)
        fields = an_object(body.get("data", body), "`data`")
        if fields.get("name", old["name"]) != old["name"]:
            cause = f"this {kind} is named {old['name']!r}, and its id and callers depend on that"
            raise FlowmillError("name-changed", cause, f"create the new one with POST /{kind}, then delete this")
        return await _save(ops, kind, fields)

    @router.delete(f"/{kind}/{{name:path}}")
    async def delete_definition(name: str, ops: Ops) -> Json:
        name = await name_of(ops.mill, kind, name)
        await ops.definitions.archive(name, kind=kind)
        return success({"name": name})


def _matching(records: list[Values], search: Search) -> list[Values]:
    order = search.flat_order
    return sorted(filter(parse(search.filters).matches, records), key=lambda record: sort_key(record, order))


async def _record(ops: Operations, kind: Kind, name: str) -> Values:
    await ops.definitions.get(name, kind=kind)  # refuses, or says why there is none
    definition = await ops.mill.catalog.find(kind, name)
    assert definition
    return (await records_of(ops, [as_shown(definition, ops.actor)]))[0]


async def _save(ops: Operations, kind: Kind, fields: Values, base_revision: int | None = None) -> Json:
    body, attachment = body_of(kind, fields)
    saved = await ops.definitions.save_body(kind, body, attachment=attachment, base_revision=base_revision)
    record = await _record(ops, kind, name := saved["definitions"][0]["name"])
    # A pause or a resume outlasts an edit, and these clients have no other way to undo one.
    if kind == "agent" and {record["status"], str(body.get("status"))} == {"active", "inactive"}:
        await (ops.schedules.resume if body["status"] == "active" else ops.schedules.pause)(f"agent:{name}")
        record = await _record(ops, kind, name)
    return success(record, warnings=saved["warnings"])


for _kind in ("workflow", "agent", "connector", "mapping", "prompt"):
    _add_routes(_kind)
