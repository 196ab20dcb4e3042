"""Bad requests get Machina's own failure envelope, and never a 500."""

import asyncio
import json
from itertools import product

import pytest

KINDS = ("workflow", "agent", "connector", "mapping", "prompt", "document")
SEARCHES = [*(f"/{kind}/search" for kind in KINDS), "/execution/agent-search", "/execution/workflow-search"]
RUNS = [f"/workflow/{verb}/" for verb in ("execute", "executor", "schedule", "stream")]
RUNS += ["/agent/executor/", "/agent/stream/"]


def refused(response, *statuses):
    """Gives the message."""
    assert response.status_code in statuses, (response.request.url, response.request.content[:200], response.text)
    body = response.json()
    assert (body["status"], body["error"]["code"]) == ("error", response.status_code)
    return body["error"]["message"]


async def test_a_body_that_is_not_a_json_object_is_a_400(server):
    paths = [*SEARCHES, *(f"/{kind}" for kind in KINDS), "/templates/git", "/templates/directories/git"]
    paths += [path + ("double" if "workflow" in path else "quadruple") for path in RUNS]
    for content in (b"{", b"[1]", b'"text"', b"\xff\xfe\xfd", b"[" * 100_000, b"9" * 5000):
        for response in await asyncio.gather(*(server.http.post(path, content=content) for path in paths)):
            refused(response, 400)
    assert await server.mill.runs.find() == []


@pytest.mark.parametrize(
    "body",
    [
        {"filters": []},
        {"filters": {"name": {"$near": 1}}},
        {"filters": {"name": {"$regex": "("}}},
        {"filters": {"name": {"$in": "double"}}},
        {"filters": {"$or": {}}},
        {"sorters": ["name"]},
        {"sorters": [["name", {}]]},
        {"sort": 1},
        {"page": 0},
        {"page": 10**30},
        {"page_size": 5001},
        {"page_size": "many"},
    ],
    ids=json.dumps,
)
async def test_a_bad_search_is_a_400(server, body):
    for path in SEARCHES:
        refused(await server.http.post(path, json=body), 400)


async def test_a_search_of_runs_refuses_what_it_cannot_do_rather_than_ignore_it(server):
    for body, named in [
        ({"filters": {"nmae": "double"}}, "write 'name'"),
        ({"filters": {"date": {"$gte": "last week"}}}, "last week"),
        ({"sorters": ["execution_time", -1]}, "execution_time"),
    ]:
        assert named in refused(await server.http.post("/execution/workflow-search", json=body), 400)


@pytest.mark.parametrize("name", ["nobody", "f" * 24, "%00", "%ED%A0%80", "..%2F..%2Fx", "x" * 5000, ""], ids=len)
async def test_an_unknown_name_is_a_404(server, name):
    for path in RUNS:
        refused(await server.http.post(path + name), 404)
    for path in [*(f"/{kind}/" for kind in KINDS), "/execution/agent-run/", "/workflow/schedule/"]:
        refused(await server.http.get(path + name), 404)
    for kind in KINDS:
        refused(await server.http.delete(f"/{kind}/{name}"), 404)
    refused(await server.http.put(f"/workflow/{name}", json={"data": {}}), 404)


async def test_odd_values_in_any_field_never_give_a_500(server):
    deep = json.loads("[" * 600 + "]" * 600)
    fields = {
        "/workflow": ["name", "title", "tasks", "outputs", "inputs"],
        "/agent": ["name", "context", "workflows", "jobs", "status"],
        "/prompt": ["name", "prompt", "connector", "schema"],
        "/connector": ["filetype", "filecontent", "apiSpec"],
        "/document": ["name", "value", "metadata"],
        "/agent/executor/quadruple": ["context-agent", "agent-config", "messages", "thread_id"],
        "/agent/stream/quadruple": ["context-agent", "messages", "thread_id", "stream_workflows"],
        "/workflow/execute/double": ["context-workflow", "other"],
        **{path: ["filters", "sorters", "sort"] for path in SEARCHES},
    }
    odd = [None, 1, 10**30, float("nan"), "-", "\ud800", [None], ["\ud800", 1], {"name": "\ud800"}, {"a": deep}]
    for path, keys in fields.items():
        pairs = enumerate(product(keys, odd))
        bodies = [json.dumps({"name": f"odd-{number}", key: value}) for number, (key, value) in pairs]
        for response in await asyncio.gather(*(server.http.post(path, content=body) for body in bodies)):
            if response.status_code != 200:
                refused(response, 400, 409)


async def test_a_bad_upload_is_a_400(server):
    assert "file" in refused(await server.http.post("/templates/upload"), 400)
    assert "zip" in refused(await server.http.post("/templates/upload", files={"file": b"plain text"}), 400)


async def test_a_token_cannot_install_from_the_servers_own_folders(server, tmp_path):
    (tmp_path / "_install.yml").write_text("datasets: []")

    refused(await server.http.post("/templates/git", json=[{"repo_url": str(tmp_path)}]), 400, 403, 404)


async def test_other_paths_are_left_to_others(server):
    refused(await server.http.get("/elsewhere/double"), 404)
    assert (await server.http.get("/api/workflow/double")).json().get("status") != "error"
