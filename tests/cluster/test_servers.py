"""What holds on one machine holds among two servers and two workers."""

import asyncio
import json
import os
import sys
from collections import Counter
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest
import pytest_asyncio

from flowmill.app.operations import Operations
from flowmill.client import AsyncClient
from flowmill.core.run import State
from flowmill.stores.runs import RunFilter
from tests.support.batches import PROMPT, batch, text_of, texts
from tests.support.cluster import cluster_environ, until, worker
from tests.support.control import fail
from tests.support.definitions import ask, compute, install, task, workflow
from tests.support.events import reacting
from tests.support.mail import eventually, hook_server
from tests.support.mongo import Proxy
from tests.support.probe import probe
from tests.support.provider import Provider, Say
from tests.support.server import ADMIN_KEY, served

pytestmark = pytest.mark.asyncio(loop_scope="module")
PLAIN = workflow("plain", compute("one", {"x": "1"}), outputs=["x"])
SLOW = workflow("slow", task("log", "say", config={"message": "begun"}), probe("call"), outputs=["call"])
# Only this model costs anything: $0.01 for ten tokens of output.
PRICES = "{openai/gpt-4o-mini: {input: 0, output: 0}, openai/gpt-4o: {input: 0, output: 1000}}"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    (project := folder / "project").mkdir()
    (project / "flowmill.yml").write_text(f"daily-budget: 0.035\nprices: {PRICES}\n")
    with cluster_environ() as environ, Provider(lambda request: text_of(request).upper()) as provider:
        environ |= provider.environ
        async with AsyncExitStack() as stack:
            for _ in range(2):
                await stack.enter_async_context(worker(folder / "home", environ, project=project))
            cluster = SimpleNamespace(folder=folder, project=project, environ=environ, provider=provider, stops={})

            async def add_server(**settings):
                stop = await stack.enter_async_context(AsyncExitStack())
                server = await stop.enter_async_context(served(folder, environ, project, **settings))
                cluster.stops[server.url] = stop.aclose
                return server

            cluster.add_server, cluster.one = add_server, await add_server()
            await install(cluster.one.mill, PLAIN, SLOW, PROMPT)
            await until(lambda: asyncio.sleep(0, leads(cluster.one)))
            cluster.other = await add_server()
            yield cluster


def leads(server):
    """Only the lead's scheduler and relay listen for the ends of runs."""
    return any(type(getattr(each, "__self__", None)).__name__ == "Relay" for each in server.mill.engine.observers)


async def start(server, name, **body):
    return await server.http.post("/api/runs", json={"name": name, **body})


async def test_an_event_starts_one_run_before_and_after_the_lead_has_passed(cluster):
    mill = cluster.other.mill
    await install(mill, workflow("source", compute("one", {})), reacting(after="source"))

    async def reactions(count):
        await until(lambda: mill.runs.find(RunFilter("react", state=State.SUCCESS), offset=count - 1))
        return [
            (await mill.runs.get(run.id)).outputs["event"]["run"] for run in await mill.runs.find(RunFilter("react"))
        ]

    first = await mill.run("source")
    assert await reactions(1) == [first.id]
    assert (leads(cluster.one), leads(cluster.other)) == (True, False)
    await cluster.stops[cluster.one.url]()
    second = await mill.run("source")
    assert await reactions(2) == [second.id, first.id]
    cluster.one = await cluster.add_server()


async def test_a_concurrency_limit_counts_the_runs_of_every_server_and_worker(cluster, outside):
    outside.delay = lambda key: 1
    await install(cluster.one.mill, workflow("limited", probe("call", "$.get('n')"), concurrency={"limit": 2}))
    servers = [cluster.one, cluster.other] * 2
    runs = await asyncio.gather(*(server.mill.run("limited", {"n": n}) for n, server in enumerate(servers)))
    assert ({run.state for run in runs}, outside.calls.total()) == ({"success"}, 4)
    assert outside.peak <= 2


async def test_a_streamed_chat_comes_in_pieces_through_both_doors(cluster):
    question = {"question": "$.get('messages')"}
    reply = ask("label", question, {"message": "$"}, connector={"stream": True})
    await install(cluster.one.mill, workflow("chatting", reply, outputs=["message"]))
    body, words = {"messages": [{"role": "user", "content": "Count."}]}, "one two three four five six"

    cluster.provider.script(Say(words, gap=0.2))
    lines = (await cluster.one.http.post("/workflow/stream/chatting", json=body)).text.splitlines()
    pieces = [line["content"] for line in map(json.loads, lines) if line["type"] == "content"]
    assert "".join(pieces) == words and len(pieces) > 1, lines

    cluster.provider.script(Say(words, gap=0.2))
    response = await cluster.other.http.post("/v1/chat/completions", json=body | {"model": "chatting", "stream": True})
    chunks = [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {")]
    pieces = [text for chunk in chunks if (text := chunk["choices"][0]["delta"].get("content"))]
    assert "".join(pieces) == words and len(pieces) > 1, response.text


async def test_another_server_follows_a_run_and_cancels_its_call(cluster, outside):
    outside.hanging = {"call"}
    run_id, seen = (await start(cluster.one, "slow", wait=False)).json()["id"], []
    async with AsyncClient(cluster.other.url, ADMIN_KEY) as client:
        async for event in client.runs.follow(run_id):
            seen.append(event)
            if event["type"] == "log" and event["log"]["message"] == "begun":
                await outside.until_in_flight()
                assert (await client.runs.cancel(run_id))["state"] == "cancelled"
    assert (seen[-1]["run"]["state"], outside.in_flight) == ("cancelled", set())
    assert {event["task"]["path"] for event in seen if event["type"] == "task"} == {"say", "call"}


async def test_a_notice_is_sent_once_though_every_process_looks_for_it(cluster):
    async with hook_server() as hook:
        await install(cluster.one.mill, workflow("broken", fail("load"), notify=[{"to": hook.url}]))
        run = await cluster.one.mill.run("broken")
        await eventually(lambda: hook.posts)

        async def is_done_with():
            return not await cluster.one.mill.store.shelf("notices").items()

        await until(is_done_with)
    assert [post.body["run"] for post in hook.posts] == [run.id]


async def test_overlapping_batches_share_no_new_row(cluster):
    (cluster.project / "in").mkdir()
    (cluster.project / "in/a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts(6)))
    await install(cluster.one.mill, batch(only_new=True))
    cluster.provider.requests.clear()
    runs = await asyncio.gather(cluster.one.mill.run("w"), cluster.other.mill.run("w"))
    assert [run.state for run in runs] == ["success"] * 2
    assert sorted(map(text_of, cluster.provider.chats)) == texts(6)


async def test_the_commands_hand_their_runs_to_workers(cluster, outside):
    async def flowmill(*words):
        environ = os.environ | cluster.environ | {"FLOWMILL_HOME": str(cluster.folder / "home")}
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "flowmill", *words, cwd=cluster.project, env=environ, stdout=-1, stderr=-1
        )
        out, said = await process.communicate()
        assert process.returncode == 0, said.decode()
        return out.decode()

    (cluster.project / "rows.csv").write_text("text\nred\ngreen\n")
    ran, left, _ = await asyncio.gather(
        flowmill("run", "plain"),
        flowmill("run", "plain", "--no-wait"),
        flowmill("batch", "label", "--from", "rows.csv", "--to", "rows.jsonl", "--model", "openai/gpt-4o-mini"),
    )
    assert json.loads(ran)["x"] == 1
    assert [json.loads(line)["output"] for line in (cluster.project / "rows.jsonl").open()] == ["RED", "GREEN"]
    async with AsyncClient(cluster.one.url, ADMIN_KEY) as client:
        assert (await client.runs.result(left.strip()))["state"] == "success"
        events = [event["type"] async for event in client.runs.follow(left.strip())]
    assert (events[0], events[-1]) == ("task", "run")


async def test_a_server_that_is_stopping_answers_the_callers_who_wait(cluster, outside):
    outside.delay = lambda key: 2
    leaving = await cluster.add_server(drain_seconds=30)
    async with AsyncClient(leaving.url, ADMIN_KEY) as client:
        calling = asyncio.create_task(client.runs.start("slow"))
        await outside.until_in_flight()
        await cluster.stops[leaving.url]()
        assert (await calling)["outputs"]["call"] == "call"


async def test_while_mongodb_is_down_a_server_answers_503_and_acknowledges_nothing(cluster):
    proxy, mill = Proxy(), cluster.other.mill
    server = await cluster.add_server(store=await proxy.start(cluster.environ["FLOWMILL_STORE"]), store_patience=1)
    before = await mill.store.runs.count(RunFilter("plain"))
    proxy.go_down()
    refused = await asyncio.gather(
        start(server, "plain", wait=False),
        start(server, "plain"),
        server.http.get("/api/runs"),
        server.http.post("/workflow/execute/plain", json={}),
        server.http.post(
            "/v1/chat/completions", json={"model": "plain", "messages": [{"role": "user", "content": "x"}]}
        ),
    )
    assert [response.status_code for response in refused] == [503] * 5
    proxy.is_down = False

    async def is_back():
        return (await server.http.get("/api/runs")).is_success

    await until(is_back)
    run_id = (await start(server, "plain", wait=False)).json()["id"]
    assert (await Operations(mill).runs.result(run_id))["state"] == "success"
    assert await mill.store.runs.count(RunFilter("plain")) == before + 1
    await cluster.stops[server.url]()
    proxy.stop()


async def test_every_worker_draws_on_one_daily_budget(cluster):
    paid = ask("label", {"text": "$.get('n')"}, model="gpt-4o", connector={"max_tokens": 10})
    await install(cluster.one.mill, workflow("paid", paid))
    cluster.provider.reply = Say("fine", tokens=(5, 10))
    servers = [cluster.one, cluster.other] * 3
    runs = await asyncio.gather(*(server.mill.run("paid", {"n": n}) for n, server in enumerate(servers)))
    assert Counter(run.error and run.error.code for run in runs) == {None: 3, "over-budget": 3}
