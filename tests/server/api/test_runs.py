import asyncio
import json
from base64 import b64encode
from urllib.parse import quote, quote_plus

import pytest

from flowmill.server.api import events
from tests.support.api import Api, Reply
from tests.support.definitions import compute, install, rest_connector, task, workflow
from tests.support.server import bearer


@pytest.fixture
def api():
    with Api() as api:
        yield api


async def start(server, name="double", headers=None, **fields):
    return await server.http.post("/api/runs", json={"name": name, "inputs": {"n": 2}, **fields}, headers=headers)


async def install_caller(server, api, inputs=None, **keys):
    fetch = task("connector", "fetch", connector={"name": "site", "command": "get-page"}, outputs={"page": "$"})
    caller = workflow("fetch", compute("first", {"n": "1"}), fetch | {"inputs": inputs or {}}, outputs=["page"], **keys)
    await install(server.mill, rest_connector("site", api.url, "/page"), caller)


async def test_a_run_is_started_found_and_paged(server):
    waited, queued = (await start(server)).json(), (await start(server, wait=False)).json()
    assert (waited["state"], waited["outputs"]["n"]) == ("success", 4)
    assert (await server.http.get(f"/api/runs/{queued['id']}/result")).json()["outputs"]["n"] == 4
    assert [each["path"] for each in (await server.http.get(f"/api/runs/{waited['id']}/tasks")).json()] == ["it"]

    first = (await server.http.get("/api/runs?limit=1&state=success&name=double")).json()
    second = (await server.http.get(f"/api/runs?limit=1&before={first['next']}")).json()
    assert [first["runs"][0]["id"], second["runs"][0]["id"], second["next"]] == [queued["id"], waited["id"], None]
    assert (await server.http.post("/api/runs/prune", json={"days": 0, "keep": 1})).json() == {"deleted": 1}


async def test_an_idempotency_key_starts_one_run(server):
    key = {"Idempotency-Key": "order 1"}
    answers = await asyncio.gather(*(start(server, headers=key) for _ in range(5)))
    assert len({answer.json()["id"] for answer in answers}) == 1
    assert (await start(server, headers=key, inputs={"n": 3})).status_code == 409


async def test_bad_requests_name_the_field_and_the_cause(server):
    answer = await start(server, input={}, wait="soon")
    assert answer.status_code == 422
    assert {problem["cause"].split(":")[0] for problem in answer.json()["problems"]} == {"body.input", "body.wait"}
    unknown = await start(server, "doubel")
    assert (unknown.status_code, unknown.json()["error"]["fix"]) == (404, "write 'double'")
    for broken in (b"{", b"\xff", b"[" * 100_000, b'{"name": "\\ud800"}'):
        assert 400 <= (await server.http.post("/api/runs", content=broken)).status_code < 500


async def test_odd_values_come_back_and_a_body_needs_no_content_type(server):
    inputs = {"n": 2**70, "half": "\ud800", "_sa": 1}
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = await server.http.post("/api/runs", content=json.dumps({"name": "double", "inputs": inputs}), headers=form)
    assert (answer.json()["inputs"], answer.json()["outputs"]["n"]) == (inputs, 2**71)


async def test_a_followed_run_is_kept_alive_and_ends_with_its_result(server, api, monkeypatch):
    monkeypatch.setattr(events, "KEEP_ALIVE", 0.02)
    api.on("GET /page", Reply({"ok": 1}, delay=0.3))
    await install_caller(server, api)
    run = (await start(server, "fetch", wait=False)).json()
    answer = await server.http.get(f"/api/runs/{run['id']}/events")
    seen = [json.loads(line[6:]) for line in answer.text.split("\n") if line.startswith("data: ")]
    assert answer.headers["content-type"].startswith("text/event-stream") and ": keep-alive\n\n" in answer.text
    assert {event["task"]["path"] for event in seen if event["type"] == "task"} == {"first", "fetch"}
    assert seen[-1]["run"]["outputs"]["page"] == {"ok": 1}
    assert (await server.http.get("/api/runs/nothing/events")).status_code == 404


async def test_a_follower_who_leaves_is_forgotten_and_the_run_can_be_cancelled_resumed_and_replayed(server, api):
    api.on("GET /page", Reply({}, delay=20), {"ok": 1})
    await install_caller(server, api)
    run = (await start(server, "fetch", wait=False)).json()["id"]
    listeners = server.mill.engine.active[run].walk.family.listeners
    async with server.http.stream("GET", f"/api/runs/{run}/events") as answer:
        await anext(answer.aiter_bytes())
    async with asyncio.timeout(5):
        while listeners or not api.requests:
            await asyncio.sleep(0.01)

    assert (await server.http.post(f"/api/runs/{run}/cancel")).json()["state"] == "cancelled"
    assert (await server.http.post(f"/api/runs/{run}/resume")).json()["state"] == "success"
    replayed = (await server.http.post(f"/api/runs/{run}/replay", json={"task": "fetch"})).json()
    assert (replayed["id"] != run, replayed["state"], len(api.requests)) == (True, "success", 3)


async def test_logs_are_searched_by_words(server):
    failed = (await start(server, inputs={})).json()
    [line, *_] = (await server.http.get(f"/api/runs/{failed['id']}/logs")).json()
    found = (await server.http.get("/api/logs", params={"words": line["message"][:200].rpartition(" ")[0]})).json()
    assert {each["run"] for each in found["lines"]} == {failed["id"]}
    assert (await server.http.get("/api/logs", params={"words": 'zebra" OR *'})).json()["lines"] == []


@pytest.mark.parametrize("status", [200, 400])
async def test_a_secret_in_a_url_is_in_no_response(server, api, status):
    secret = "s3cr3t/key+with spaces"
    answers = [await server.http.put("/api/secrets/KEY", json={"value": secret})]
    answers += [await server.http.put("/api/secrets/KEY", json={"value": [secret], "extra": secret})]
    api.on("GET /page", lambda request: Reply({"you sent": request.target} if status == 400 else {}, status))
    scheme = {"securitySchemes": {"key": {"type": "apiKey", "in": "query", "name": "key"}}}
    await install_caller(server, api, context_variables={"site": {"key": "$KEY"}})
    await install(server.mill, rest_connector("site", api.url, "/page", components=scheme))

    answers.append(await start(server, "fetch"))
    run = answers[-1].json()["id"]
    paths = [f"/api/runs/{run}{part}" for part in ("?whole=true", "/tasks?whole=true")]
    paths += [f"/api/runs/{run}/{part}" for part in ("result", "events", "logs", "files")]
    paths += [f"/api/{part}" for part in ("runs", "logs", "secrets", "metrics", "definitions/fetch", "diff/site")]
    for headers in ({}, bearer(await server.token("viewer"))):
        for path in [*paths, f"/execution/agent-run/{run}"]:
            answers.append(await server.http.get(path, headers=headers))
            assert answers[-1].status_code == 200, path

    assert api.requests[0].query["key"] == secret
    for form in ("s3cr3t", quote(secret), quote_plus(secret), b64encode(secret.encode()).decode()):
        assert not [answer.url for answer in answers if form in answer.text]
