"""Running workflows and agents by Machina's routes, and finding the runs again."""

import asyncio
import re

import pytest

from tests.support.definitions import compute, install, workflow
from tests.support.provider import Say


async def data(request):
    response = await request
    assert (response.status_code, response.json()["status"]) == (200, True), response.text
    return response.json()["data"]


@pytest.mark.parametrize("route", ["execute", "executor"])
@pytest.mark.parametrize("body", [{"n": 21}, {"context-workflow": {"n": 21}}])
async def test_inputs_come_flat_or_wrapped_and_outputs_go_in_both_places(server, route, body):
    run = await data(server.http.post(f"/workflow/{route}/double", json=body))

    assert re.fullmatch("[0-9a-f]{24}", run["workflow_run_id"])
    assert (run["status"], run["n"], run["outputs"]) == ("executed", 42, {"workflow-status": "executed", "n": 42})


async def test_an_output_does_not_shadow_the_status_of_the_run(server):
    outputs = {"status": "'pending'", "workflow-status": "'skipped'"}
    await install(server.mill, workflow("shy", compute("nothing", {}), outputs=outputs))

    run = await data(server.http.post("/workflow/execute/shy"))

    assert (run["status"], run["outputs"]["status"], run["workflow-status"]) == ("executed", "pending", "skipped")


@pytest.mark.parametrize("path", ["/workflow/execute/broken", "/agent/executor/stumble"])
async def test_a_failed_run_is_a_failure_that_still_names_the_run(server, path):
    response = await server.http.post(path, json={"agent-config": {"delay": False}})

    body = response.json()
    assert (response.status_code, body["status"], body["data"]["status"]) == (500, "error", "failed")
    assert "divides by zero" in body["error"]["message"]
    run_id = body["data"].get("workflow_run_id") or body["data"]["agent_run_id"]
    assert (await data(server.http.get(f"/execution/agent-run/{run_id}")))["status"] == "failed"


async def test_an_agent_is_delayed_unless_told_otherwise(server):
    started = await data(server.http.post("/agent/executor/quadruple", json={"context-agent": {"n": 3}}))
    assert "response" not in started
    await server.http.post("/workflow/execute/double")
    path = f"/execution/agent-run/{started['agent_run_id']}"

    while (record := await data(server.http.get(path)))["status"] != "agent-executed":
        await asyncio.sleep(0.01)

    assert (record["response"]["n"], record["total_workflows"], record["completed_workflows"]) == (12, 2, 2)
    assert [(step["name"], step["status"]) for step in record["workflows"]] == [("double", "executed")] * 2
    assert "workflows" not in await data(server.http.get(path, params={"compact": "true"}))


@pytest.mark.parametrize(("inner", "seen"), [({}, "top"), ({"messages": []}, "top"), ({"messages": ["in"]}, "in")])
async def test_messages_at_the_top_join_the_payload_unless_it_has_its_own(server, inner, seen):
    body = {"messages": ["top"], "context-agent": inner, "agent-config": {"delay": False}}

    run = await data(server.http.post("/agent/executor/quadruple", json=body))

    assert run["response"] == {"n": 4, "messages": [seen]}


async def test_a_cancelled_run_ends_a_watch(server, provider):
    provider.script(Say(delay=20))
    run_id = (await data(server.http.post("/workflow/schedule/reply", json={"messages": "Hi"})))["workflow_run_id"]
    await provider.until(lambda: provider.chats)
    assert (await data(server.http.get(f"/workflow/schedule/{run_id}")))["status"] == "running"

    await server.mill.runs.cancel(run_id)

    assert (await data(server.http.get(f"/workflow/schedule/{run_id}")))["status"] == "failed"


async def test_runs_are_filtered_and_paged_newest_first_with_their_tokens(server, provider):
    provider.reply = Say("Hello", tokens=(7, 3))
    names = ["double", "broken", "reply", "double", "broken", "double"]
    ids = []
    for name in names:
        ids.append((await server.mill.run(name, {"messages": "Hi"})).id)
        await asyncio.sleep(0.003)

    async def found(**body):
        page = (await server.http.post("/execution/workflow-search", json=body)).json()
        assert page["total"] == page["pagination"]["total"]
        return [ids.index(record["_id"]) for record in page["data"]], page["total"]

    [reply] = await data(server.http.post("/execution/workflow-search", json={"filters": {"name": "reply"}}))
    assert reply["execution_tokens"] == {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
    assert await found() == ([5, 4, 3, 2, 1, 0], 6)
    assert await found(page=2, page_size=4) == ([1, 0], 6)
    assert await found(page=3, page_size=4) == ([], 6)
    assert await found(page=2, page_size=4, sorters=["date", 1]) == ([4, 5], 6)
    assert await found(filters={"status": "failed"}) == ([4, 1], 2)
    assert await found(filters={"status": {"$ne": "failed"}, "name": "double"}) == ([5, 3, 0], 3)
    either = {"name": {"$in": ["broken", "reply"]}}
    assert await found(filters=either, page=2, page_size=2) == ([1], 3)
    assert await found(filters=either, page_size=2, sort="date") == ([1, 2], 3)
    assert await found(filters={"date": {"$gt": reply["date"]}}) == ([5, 4, 3], 3)
    assert await found(filters={"date": {"$gte": reply["date"], "$lte": reply["date"]}}) == ([2], 1)
    assert await found(filters={"date": {"$lt": "Mon, 01 Jan 2024 00:00:00 GMT"}}) == ([], 0)


async def test_a_limited_token_sees_only_the_runs_that_it_started(server):
    other = await server.mill.run("quadruple", {})
    headers = {"X-Api-Token": await server.token("runner", workflows=["quadruple"])}

    mine = await data(server.http.post("/agent/executor/quadruple", headers=headers))

    listed = await data(server.http.post("/execution/agent-search", headers=headers))
    assert [record["_id"] for record in listed] == [mine["agent_run_id"]]
    assert (await server.http.get(f"/execution/agent-run/{other.id}", headers=headers)).status_code == 404
    assert (await server.http.post("/workflow/execute/double", headers=headers)).status_code == 403
