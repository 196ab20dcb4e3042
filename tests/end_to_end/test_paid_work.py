"""Whole workflows against a provider and an API on loopback."""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections import Counter
from urllib.parse import quote, quote_plus

import pytest

from flowmill import Flowmill, State
from tests.support.api import Api, Reply
from tests.support.definitions import ask, compute, install, rest_connector, task, workflow, write
from tests.support.provider import Provider, Say


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def api():
    with Api() as api:
        yield api


@pytest.fixture
async def mill(tmp_path, provider):
    async with Flowmill(home=tmp_path / "home", environ=provider.environ) as mill:
        yield mill


def prompt(text="Label it.", **keys):
    return {"prompt": {"name": "label", "instruction": text, **keys}}


def label_rows(concurrent=True, **keys):
    foreach = {"name": "row", "value": "$.get('rows')", "concurrent": concurrent}
    return ask("label", {"text": "$.get('row')"}, foreach=foreach, **keys)


def rows(count):
    return {"rows": [f"row {n}" for n in range(count)]}


async def test_a_prompt_is_filled_from_its_inputs_and_they_stay_text(mill, provider):
    inputs = {"style": "$.get('style')", "_2-b": "[1]", "_1-a": "'first'", "unset": "None", "timeout": "30"}
    await install(mill, prompt("{{ a }}, {style}, {other}"), workflow("w", ask("label", inputs), outputs=["label"]))

    run = await mill.run("w", {"style": "{a} $.get('x')"})

    (request,) = provider.chats
    assert request.system == "first, {a} $.get('x'), {other}"
    assert request.user == "_1-a:\nfirst\n\n_2-b:\n[1]\n\nstyle:\n{a} $.get('x')"
    assert run.outputs["label"] == "echo:" + request.user
    (record,) = await mill.runs.tasks(run.id)
    assert record.details == {"messages": request.messages, "model": "openai/gpt-4o-mini"}
    assert record.usage == run.usage
    assert run.usage[0].cost > 0


async def test_p4_the_provider_sees_no_repeat_after_a_resume(mill, provider, api):
    prompts = [ask(name, {"text": repr(name)}) for name in ("one", "two")]
    post = task("connector", "post", connector={"name": "api", "command": "post-done"}, outputs={"id": "$['id']"})
    await install(mill, rest_connector("api", api.url, "/done"), workflow("w", *prompts, post, outputs=["one", "id"]))
    api.on("POST /done", Reply("no", 400), {"id": 7})
    failed = await mill.run("w")

    resumed = await mill.runs.resume(failed.id)

    assert (failed.state, len(provider.chats)) == (State.FAILED, 2)
    assert len({request.headers["Idempotency-Key"] for request in api.requests}) == 1
    assert resumed.outputs == (await mill.run("w")).outputs


async def test_p6_with_the_cache_on_only_what_changed_is_paid_for(tmp_path, provider):
    async with Flowmill(home=tmp_path / "home", environ=provider.environ, cache_replies=True) as mill:

        async def calls_for(*changed, payload=None):
            await install(mill, *changed)
            before = len(provider.chats)
            assert (await mill.run("w", payload or rows(100))).state is State.SUCCESS
            return len(provider.chats) - before

        def flow(then="1", **keys):
            return workflow("w", label_rows(**keys), compute("later", {"x": then}))

        assert await calls_for(prompt(), flow()) == 100
        assert await calls_for(flow("2")) == 0
        assert await calls_for(payload={"rows": [*rows(99)["rows"], "new"]}) == 1
        assert await calls_for(prompt("Other words.")) == 100
        assert await calls_for(prompt("Other words.", schema={"type": "object"})) == 100
        assert await calls_for(flow(model="gpt-4o")) == 100
        assert await calls_for(flow(connector={"temperature": 0.5})) == 100


async def test_an_empty_account_stops_a_loop_that_tolerates_failures(mill, provider):
    await install(mill, prompt(), workflow("w", label_rows(4, continue_on_error=True), outputs=["label"]))
    provider.reply = Say(status=429, code="insufficient_quota")

    run = await mill.run("w", rows(100))

    assert (run.state, run.error.code) == (State.FAILED, "no-credit")
    assert len(provider.chats) <= 4
    provider.reply = None
    assert all((await mill.runs.resume(run.id)).outputs["label"])


async def test_p12_a_cut_off_reply_fails_the_task_and_its_tokens_count(mill, provider):
    await install(mill, prompt(schema={"type": "object"}), workflow("w", ask("label", {"text": "'x'"})))
    provider.script(Say('{"a": ', finish="length", tokens=(10, 99)))

    run = await mill.run("w")

    assert "max_tokens" in run.error.fix
    assert run.usage[0].output_tokens == 99


async def test_p16_a_secret_in_a_url_is_sent_but_never_stored_or_shown(mill, api):
    secret = "k3y/with+odd=chars &"
    await mill.secrets.set("KEY", secret)
    connector = {"name": "api", "command": "get-hooks/{hook}", "command_attribute": {"hook": "$.get('key')"}}
    call = task("connector", "call", connector=connector, inputs={"key": "$.get('key')"}, outputs={"said": "$"})
    flow = workflow("w", call, call, context_variables={"api": {"key": "$KEY"}})
    await install(mill, rest_connector("api", api.url, "/hooks/{hook}"), flow)
    api.on("*", lambda request: {"you": request.target}, lambda request: Reply(f"bad {request.target}", 403))

    run = await mill.run("w")

    assert [request.query["key"] for request in api.requests] == [secret] * 2
    views = [await mill.runs.get(run.id), await mill.runs.tasks(run.id), await mill.runs.logs(run.id), run.error]
    stored = b"".join(file.read_bytes() for file in mill.settings.home.glob("flowmill.db*"))
    on_the_wire = api.requests[0].target.partition("key=")[2]
    for spelling in (secret, quote(secret), quote(secret, safe=""), quote_plus(secret), on_the_wire, "k3y"):
        assert spelling not in repr(views)
        assert spelling.encode() not in stored


async def test_p17_a_30_mb_result_arrives_whole_or_fails_naming_the_limit(mill, api):
    api.on("GET /big", {"text": "x" * 30_000_000})
    fetch = task("connector", "fetch", connector={"name": "api", "command": "get-big"}, outputs={"text": "$['text']"})
    flow = workflow("w", fetch, compute("measure", {"size": "len($.(text))"}), outputs=["size"])
    await install(mill, rest_connector("api", api.url, "/big"), flow)

    run = await mill.run("w")

    assert run.outputs["size"] == 30_000_000
    assert (await mill.runs.tasks(run.id))[0].outputs == {"text": "<30,000,005 bytes>"}
    async with Flowmill(home=mill.settings.home, environ={}, max_result_mb=10) as strict:
        refused = str((await strict.run("w")).error)
        await install(strict, workflow("grow", compute("t", {"text": "'x' * 11_000_000"})))
        too_large = str((await strict.run("grow")).error)
    assert all("10 MB" in message and "max-result-mb" in message for message in (refused, too_large))
    assert len(api.requests) == 2


async def test_p18_cancel_closes_open_requests_and_starts_no_more(mill, provider):
    provider.reply = lambda request: Say(delay=0 if request.user[-1] in "0123" else 600)
    await install(mill, prompt(), workflow("w", label_rows(False), ask("later", {"text": "'later'"})))
    active = await mill.start("w", rows(100))
    await provider.until(lambda: len(provider.chats) == 5)

    await mill.runs.cancel(active.run.id)

    await provider.until(lambda: provider.closed == 1)
    await asyncio.sleep(0.1)
    assert len(provider.chats) == 5
    async with Flowmill(home=mill.settings.home, environ={}) as restarted:
        assert (await restarted.runs.get(active.run.id)).state is State.CANCELLED
        assert await restarted.runs.unfinished() == []


def test_after_kill_9_the_command_line_lists_the_run_and_finishes_it(tmp_path, provider):
    write(tmp_path, prompt())
    write(tmp_path, workflow("w", label_rows(8), outputs=["label"]))
    write(tmp_path, workflow("other", compute("t", {})))
    (tmp_path / "flowmill.yml").touch()
    provider.delay = 0.01
    options = {"cwd": tmp_path, "env": os.environ | provider.environ, "text": True}
    command = [sys.executable, "-m", "flowmill"]
    with subprocess.Popen([*command, "run", "w", "--input", json.dumps(rows(300))], **options) as first:
        provider.wait_for(lambda: len(provider.chats) >= 150)
        first.kill()
    time.sleep(0.1)

    notice = subprocess.run([*command, "run", "other"], capture_output=True, check=True, **options).stderr
    resumed = subprocess.run([*command, "runs", "resume"], capture_output=True, check=True, **options).stdout

    assert "runs resume" in notice
    assert json.loads(resumed)["label"] == [f"echo:text:\n{row}" for row in rows(300)["rows"]]
    assert Counter(request.user for request in provider.chats).total() <= 300 + 8
