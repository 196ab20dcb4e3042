"""docs/api.md, docs/machina.md and docs/flow-api.md"""

from tests.limits.limit import MB, Refused, limit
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
