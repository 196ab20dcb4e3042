"""Walks the route table of every protocol. A new route fails here until it is given a line in `NEEDS`."""

import io
import re
import zipfile

import pytest
import yaml
from fastapi.routing import iter_route_contexts

from flowmill.server.app import create_app, protocols
from tests.support.definitions import agent, compute, install, workflow
from tests.support.server import bearer

SCRIPT = {"name": "script", "filetype": "pyscript", "filename": "script.py"}
CODE = "def go(request): return {}"
SOURCE = {"source": yaml.dump(workflow("other", compute("one", {"n": "1"})))}
REPOSITORY = {"repo_url": "not-a-url"}
CHAT = {"messages": [{"role": "user", "content": "hi"}]}
BATCH = {"batch": {"from": [], "workflow": "double"}}
QUESTION = {"model": "unrouted", "question": "Why?", "list_inputs": ["a"]}
KINDS = ("workflow", "agent", "connector", "mapping", "prompt")

# "token": any token will do. "own": a limited token sees only what is its own. "run": a token that may run the name.
# "steer": both of those. A role: that role, on a token that is not limited. Then a body that is valid.
NEEDS = {
    "GET /": ("redirect",),
    **dict.fromkeys(["GET /api/health", "GET /api/ready", "GET /api/openapi.json", "GET /api/docs"], ("nothing",)),
    "GET /api/docs/{asset}": ("nothing",),
    "GET /api/me": ("token",),
    "GET /api/metrics": ("viewer",),
    "POST /api/runs": ("run", {"name": "double"}),
    "GET /api/runs": ("own",),
    "POST /api/runs/prune": ("admin", {"days": 0}),
    **{
        f"GET /api/runs/{{run_id}}{part}": ("own",)
        for part in ("", "/result", "/events", "/tasks", "/waits", "/logs", "/files", "/files/{path}")
    },
    **{f"POST /api/runs/{{run_id}}/{verb}": ("steer",) for verb in ("cancel", "resume", "replay")},
    **{
        f"GET /api/{path}": ("viewer",)
        for path in (
            *("logs", "definitions", "definitions/{name}", "revisions/{name}", "diff/{name}", "problems", "secrets"),
            *("collections", "documents/{document_id}", "templates", "templates/{name}", "templates/{name}/export"),
        )
    },
    **{f"GET /api/runs/{{run_id}}/{part}": ("viewer",) for part in ("steps", "items", "attempts")},
    "GET /api/runs/{run_id}/preview/{path}": ("own",),
    "POST /api/runs/{run_id}/evaluate": ("runner", {"expression": "1"}),
    "POST /api/runs/{run_id}/answer": ("steer", {}),
    "GET /api/keep/{name}": ("viewer",),
    "POST /api/keep/{name}/reset": ("editor", {}),
    "POST /api/counters/{name}/reset": ("editor",),
    **dict.fromkeys(["POST /api/batches", "POST /api/batches/estimate"], ("editor", BATCH)),
    **{f"GET /api/batches/{{run_id}}{part}": ("own",) for part in ("", "/failures")},
    "POST /api/batches/{run_id}/retry": ("steer",),
    **dict.fromkeys(["GET /api/batch-records", "GET /api/batch-records/files"], ("viewer",)),
    "POST /api/runs/{run_id}/labels": ("steer", {"labels": {}}),
    **{f"GET /api/{path}": ("viewer",) for path in ("evals", "evals/{name}")},
    **{f"GET /api/eval-runs/{{run_id}}{part}": ("viewer",) for part in ("", "/rows")},
    "POST /api/eval-runs": ("runner", {"name": "none"}),
    "GET /api/links": ("viewer",),
    "GET /api/archive": ("viewer",),
    **{f"GET /api/{path}": ("viewer",) for path in ("inputs/{name}", "questions", "unfinished", "batches")},
    "GET /api/batches/{run_id}/sample": ("viewer",),
    "GET /api/outline/{name}": ("viewer",),
    "POST /api/outline": ("viewer", SOURCE),
    "POST /api/batch-records/retry": ("editor", {"name": "none"}),
    "POST /api/batch-records/reset": ("editor", {"name": "none"}),
    **dict.fromkeys(["GET /api/schedules", "GET /api/schedules/{name}"], ("viewer",)),
    **{f"POST /api/schedules/{{name}}/{verb}": ("editor",) for verb in ("pause", "resume")},
    "POST /api/schedules/{name}/backfill": ("run", {"start": "2020-01-01"}),
    "POST /api/definitions": ("editor", SOURCE),
    "POST /api/definitions/validate": ("viewer", SOURCE),
    "DELETE /api/definitions/{name}": ("editor",),
    "POST /api/definitions/{name}/rollback": ("editor", {"revision": 1}),
    "POST /api/definitions/{name}/copy": ("editor", {"to": "copied"}),
    "POST /api/templates": ("editor", {"source": "no-such-template"}),
    "POST /api/templates/upload": ("editor", "zip"),
    "POST /api/templates/offers": ("viewer", {}),
    "POST /api/templates/{name}/upgrade": ("editor", {}),
    "DELETE /api/templates/{name}": ("editor",),
    "POST /api/collections/{name}/reindex": ("editor", {"model": "none"}),
    "POST /api/documents/search": ("viewer", {}),
    "POST /api/collections/{name}/sync": ("editor", {"source": "none"}),
    "POST /api/documents/count": ("viewer", {}),
    "POST /api/documents/delete": ("editor", {"name": "none"}),
    "POST /api/documents": ("editor", {"name": "note", "value": 1}),
    "PUT /api/documents/{document_id}": ("editor", {"value": 1}),
    "DELETE /api/documents/{document_id}": ("editor",),
    "POST /api/files": ("any run",),
    **dict.fromkeys(["GET /api/secret-uses", "GET /api/kv"], ("viewer",)),
    "PUT /api/secrets/{name}": ("editor", {"value": "a secret"}),
    "DELETE /api/secrets/{name}": ("editor",),
    **dict.fromkeys(["GET /api/kv/{namespace}", "GET /api/kv/{namespace}/{key}"], ("viewer",)),
    "PUT /api/kv/{namespace}/{key}": ("editor", {"value": 1}),
    "DELETE /api/kv/{namespace}/{key}": ("editor",),
    "GET /api/users": ("admin",),
    "PUT /api/users/{name}": ("admin", {"role": "viewer"}),
    "DELETE /api/users/{name}": ("admin",),
    "GET /api/tokens": ("viewer",),
    "POST /api/tokens": ("viewer", {}),
    "DELETE /api/tokens/{token_id}": ("viewer",),
    "GET /api/sharing/{name}": ("viewer",),
    "PUT /api/sharing/{name}": ("editor", {}),
    "GET /api/namespaces": ("viewer",),
    "GET /api/totals": ("viewer",),
    "GET /api/audit": ("admin",),
    "GET /api/tools": ("own",),
    "POST /mcp": ("own", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}),
    # OpenAI's
    "GET /v1/models": ("own",),
    "GET /v1/models/{name}": ("run",),
    "POST /v1/chat/completions": ("run", {"model": "double", **CHAT}),
    "POST /hooks/{name}/{key}": ("its id",),
    "PUT /hooks/{name}/{key}": ("its id",),
    # MyMagic's
    "POST /v1/completions": ("editor", QUESTION),
    "POST /v1/embeddings": ("bucket", {**QUESTION, "bucket_name": "some", "session": "one"}),
    "GET /v1/job_status/{run_id}": ("own",),
    "GET /get_result/{run_id}": ("its id",),
    # Kestra's
    **{
        route.replace(" ", f" {root}"): needs
        for root in ("/api/v1", "/api/v1/{tenant}")
        for routes, needs in [
            (
                [f"{verb} /executions/webhook/{{namespace}}/{{flow}}/{{key}}" for verb in ("GET", "POST", "PUT")],
                ("its id",),
            ),
            (["POST /executions/{namespace}/{flow}", "POST /executions/trigger/{namespace}/{flow}"], ("run",)),
            ([f"GET /executions/{{run_id}}{part}" for part in ("", "/file", "/follow")], ("own",)),
            (["GET /logs/{run_id}", "GET /logs/{run_id}/download"], ("own",)),
            (["GET /executions", "GET /executions/search"], ("token",)),
            ([f"POST /executions/{{run_id}}/{verb}" for verb in ("eval", "restart", "replay", "resume")], ("steer",)),
            (["DELETE /executions/{run_id}/kill"], ("steer",)),
            (["GET /flows/search", "POST /flows/validate"], ("viewer",)),
            (["GET /flows/{namespace}/{flow}", "GET /flows/{namespace}/{flow}/revisions"], ("viewer",)),
            (["POST /flows", "PUT /flows/{namespace}/{flow}", "DELETE /flows/{namespace}/{flow}"], ("editor",)),
            (["GET /namespaces/{namespace}/kv", "GET /namespaces/{namespace}/kv/{key}"], ("viewer",)),
            ([f"{verb} /namespaces/{{namespace}}/kv/{{key}}" for verb in ("PUT", "DELETE")], ("editor", 1)),
        ]
        for route in routes
    },
    # Machina's
    "GET /system/client-health-check": ("nothing",),
    **{f"POST /workflow/{verb}/{{name}}": ("run", {}) for verb in ("execute", "executor", "schedule", "stream")},
    **{f"POST /agent/{verb}/{{name}}": ("run", CHAT) for verb in ("executor", "stream")},
    **{f"GET /{path}/{{run_id}}": ("own",) for path in ("workflow/schedule", "execution/agent-run")},
    **{f"POST /execution/{kind}-search": ("own", {}) for kind in ("workflow", "agent")},
    **{f"POST /{kind}/search": ("viewer", {}) for kind in (*KINDS, "document")},
    **{f"GET /{kind}/{{name}}": ("viewer",) for kind in (*KINDS, "document")},
    **{f"GET /{kind}/id/{{name}}": ("viewer",) for kind in KINDS},
    **{f"POST /{kind}": ("editor", {"name": "new"}) for kind in (*KINDS, "document")},
    **{f"PUT /{kind}/{{name}}": ("editor", {}) for kind in KINDS},
    **{f"DELETE /{kind}/{{name}}": ("editor",) for kind in (*KINDS, "document")},
    "POST /templates/upload": ("editor", "zip"),
    "POST /templates/git": ("editor", [REPOSITORY]),
    "POST /templates/directories/git": ("editor", REPOSITORY),
}
QUERIES = {
    **dict.fromkeys(["POST /api/files", "GET /api/batch-records/files"], "?name=double"),
    "GET /api/runs/{run_id}/items": "?step=double",
    "GET /api/runs/{run_id}/attempts": "?path=double",
}
OPEN = {"redirect": 307, "nothing": 200, "its id": 404}
REFUSED = {
    "viewer": {"limited"},
    "run": {"limited", "viewer"},
    "any run": {"viewer"},
    "steer": {"viewer"},
    "runner": {"limited", "viewer"},
    "editor": {"limited", "viewer", "runner"},
    "bucket": {"limited", "viewer", "runner", "editor"},
    "admin": {"limited", "viewer", "runner", "editor"},
}


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


async def call(server, route, token, run_id="0" * 24):
    method, path = route.split()
    path = re.sub(r"{\w+}", "double", path.replace("{run_id}", run_id).replace("{asset}", "start.js"))
    _, body = (*NEEDS[route], None)[:2]
    sent = {"files": {"file": ("a.zip", zipped({}))}} if body == "zip" else {"json": body}
    request = server.http.build_request(method, path + QUERIES.get(route, ""), **sent)
    del request.headers["authorization"]
    request.headers.update(bearer(token) if token else {})
    return await server.http.send(request)


async def test_every_route_is_known_here(mill):
    routes = iter_route_contexts(create_app(mill).routes)
    found = {f"{method} {route.path_format}" for route in routes for method in route.methods}
    assert {route.replace("HEAD", "GET") for route in found} == NEEDS.keys()


async def test_only_the_public_routes_answer_without_a_valid_token(server):
    revoked = await server.token("editor")
    await server.mill.users.remove("a-editor")
    for route, (needs, *_) in NEEDS.items():
        for token in (None, "fm_unknown", revoked):
            assert (await call(server, route, token)).status_code == OPEN.get(needs, 401), route
    public = {"/"} | {path for protocol in protocols() for path in protocol.public}
    paths = {route.split()[1] for route, (needs, *_) in NEEDS.items() if needs in OPEN}
    assert public == {path if path in public else re.sub("{.*", "", path) for path in paths}


@pytest.mark.parametrize("who", ["limited", "viewer", "runner", "editor"])
async def test_each_route_refuses_exactly_the_tokens_that_are_too_weak(server, who):
    await install(server.mill, agent("double", {"name": "double"}))
    run = (await server.http.post("/api/runs", json={"name": "double", "inputs": {"n": 1}})).json()["id"]
    token = await (server.token("admin", workflows=["another"]) if who == "limited" else server.token(who))
    wrong = []
    for route, (needs, *_) in NEEDS.items():
        answer = await call(server, route, token, run)
        if who == "limited" and needs in ("own", "steer"):
            right = answer.status_code == 404 if "{" in route else "double" not in answer.text
        else:
            right = (answer.status_code == 403) == (who in REFUSED.get(needs, ()))
        if not right:
            wrong.append((route, answer.status_code, answer.text[:200]))
    assert wrong == []


async def test_no_way_of_storing_a_script_is_open_to_an_editor_without_run_code(server):
    source = yaml.dump({"connector": SCRIPT})
    await server.http.post("/api/definitions", json={"source": source, "attachment": CODE})
    manifest = "setup: {title: A, value: a}\ndatasets: [{type: connector, path: script.yml}]"
    archive = zipped({"a/_install.yml": manifest, "a/script.yml": source, "a/script.py": CODE + "  # new"})
    upload = {"files": {"file": ("a.zip", archive)}}
    with_packages = yaml.dump({"connector": SCRIPT | {"packages": ["some-package"]}})
    ways = [
        ("POST", "/api/definitions", {"json": {"source": source, "attachment": "x = 1"}}),
        ("POST", "/api/definitions", {"json": {"source": with_packages}}),
        ("POST", "/api/definitions/script/rollback", {"json": {"revision": 1}}),
        ("POST", "/api/definitions/script/copy", {"json": {"to": "second"}}),
        ("POST", "/connector", {"json": SCRIPT | {"name": "third", "filecontent": CODE}}),
        ("PUT", "/connector/script", {"json": SCRIPT | {"filecontent": "x = 2"}}),
        ("POST", "/api/templates/upload", upload),
        ("POST", "/templates/upload", upload),
    ]
    before = await server.mill.store.definitions.version()
    token = await server.token("editor")
    for method, path, sent in ways:
        answer = await server.http.request(method, path, headers=bearer(token), **sent)
        assert (answer.status_code, "run-code" in answer.text) == (403, True), path
    assert await server.mill.store.definitions.version() == before

    token = await server.token("editor", run_code=True)
    for method, path, sent in ways:
        assert (await server.http.request(method, path, headers=bearer(token), **sent)).status_code == 200, path
