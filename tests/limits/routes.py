"""docs/api.md, docs/machina.md and docs/flow-api.md"""

import json

from flowmill.app.operations import Operations
from flowmill.server.serving import _check_key
from tests.limits.limit import MB, Refused, limit, mill_in
from tests.limits.runs import nested
from tests.support.definitions import compute, install, workflow
from tests.support.server import served


async def answer(folder, method, path, **request):
    async with served(folder) as server:
        await install(server.mill, workflow("a", compute("a", {})))
        reply = await server.http.request(method, path, **request)
    if reply.is_client_error:
        raise Refused(reply.text)
    return reply.raise_for_status().json()


@limit(64 * MB, "64 MB", far=1500 * MB)
async def request_size(size, folder):
    async def body():
        yield (start := b'{"name": "a"}')
        for sent in range(len(start), size, MB):
            yield b" " * min(MB, size - sent)

    assert (await answer(folder, "POST", "/api/runs", content=body()))["state"] == "success"


@limit(1000, "1000")
async def page_size(size, folder):
    assert (await answer(folder, "GET", "/api/runs", params={"limit": size}))["runs"] == []


@limit(255, "255")
async def idempotency_key(size, folder):
    run = await answer(folder, "POST", "/api/runs", json={"name": "a"}, headers={"Idempotency-Key": "k" * size})
    assert run["state"] == "success"


@limit(100, "100", far=900)
async def machina_depth(size, folder):
    assert (await answer(folder, "POST", "/workflow/execute/a", json=nested(size, "a")))["status"]


@limit(5000, "5000")
async def machina_page_size(size, folder):
    assert len((await answer(folder, "POST", "/workflow/search", json={"page_size": size}))["data"]) == 1


@limit(50, "50")
async def machina_names(size, folder):
    filters = {"name": {"$in": [*map(str, range(size))]}}
    assert (await answer(folder, "POST", "/execution/workflow-search", json={"filters": filters}))["data"] == []


@limit(1000, "1000")
async def flow_page_size(size, folder):
    assert (await answer(folder, "GET", "/api/v1/executions/search", params={"size": size}))["total"] == 0


@limit(100, "100")
async def machina_repositories(size, folder):
    entries = [{"repo_url": "not a URL"}] * size
    async with served(folder) as server:
        reply = await server.http.post("/templates/git", json=entries)
    if "not a URL" not in reply.text:
        raise Refused(reply.text)


@limit(5 * MB, "5 MB", far=60 * MB)
async def saved_source(size, folder):
    source = (json.dumps(workflow("b", compute("a", {}))) + "\n").ljust(size, "#")
    async with served(folder) as server:
        await Operations(server.mill).definitions.save(source)
        assert (await server.mill.store.definitions.get("workflow", "b")).source == source


@limit(16, "16 characters", over=15, far=1, cheap=True)
async def public_key(size, folder):
    """Only the check is called: nothing listens beyond loopback."""
    async with mill_in(folder, {"FLOWMILL_API_KEY": "k" * size}) as mill:
        _check_key(mill, "0.0.0.0")
