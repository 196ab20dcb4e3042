"""Start-up, overload, edits and shutdown."""

import asyncio
import re
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from flowmill import Flowmill, FlowmillError, State
from flowmill.server.serving import serving
from tests.support.definitions import ask, compute, install, workflow, write
from tests.support.probe import probe
from tests.support.provider import Provider, Say
from tests.support.server import ADMIN_KEY, bearer, serve_command, served

TWO_PROMPTS = workflow("w", ask("a", {"n": "$.get('n')"}), ask("b", {"again": "$.get('n')"}), outputs=["b"])


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def project(tmp_path):
    write(tmp_path, TWO_PROMPTS)
    return tmp_path


def client(server, token=ADMIN_KEY):
    return httpx.Client(base_url=server.url, headers=bearer(token), trust_env=False, timeout=30)


def start(http, n, wait=False):
    return http.post("/api/runs", json={"name": "w", "inputs": {"n": n}, "wait": wait})


def states(http):
    return [run["state"] for run in http.get("/api/runs", params={"limit": 500}).json()["runs"]]


def test_the_first_start_prints_an_admin_token_once(project):
    with serve_command(project, {"FLOWMILL_API_KEY": ""}) as server:
        (token,) = re.findall(r"fm_\w+", server.said())
    with serve_command(project, {"FLOWMILL_API_KEY": ""}) as server, client(server, token) as http:
        assert "fm_" not in server.said()
        assert http.get("/api/users").status_code == 200


def test_p5_every_run_of_a_killed_server_ends_though_the_store_is_locked_at_the_restart(project, provider):
    provider.reply = Say(delay=600)
    environ = provider.environ | {"FLOWMILL_MAX_RUNS": "100"}
    with serve_command(project, environ) as server, client(server) as http:
        assert all(start(http, n).is_success for n in range(250))
        assert (states(http).count("queued"), len(states(http))) == (150, 250)
    provider.reply = None
    lock = sqlite3.connect(project / ".flowmill" / "flowmill.db", check_same_thread=False)
    lock.execute("BEGIN IMMEDIATE")

    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: (time.sleep(3), lock.close()))
        with serve_command(project, environ | {"FLOWMILL_STORE_PATIENCE": "0.3"}) as server, client(server) as http:
            provider.wait_for(lambda: states(http) == ["success"] * 250, seconds=60)

    assert len(provider.chats) <= 2 * 250 + 100


@pytest.mark.parametrize(("seconds", "status"), [(20, 200), (1.5, 503)])
def test_sigterm_lets_runs_finish_or_come_to_rest_and_repeats_no_call(project, provider, seconds, status):
    provider.delay = 1
    environ = provider.environ | {"FLOWMILL_DRAIN_SECONDS": str(seconds)}
    with serve_command(project, environ) as server, client(server) as http, ThreadPoolExecutor() as pool:
        waiting = pool.submit(start, http, 1, True)
        provider.wait_for(lambda: provider.chats)
        server.terminate()
        provider.wait_for(lambda: http.get("/api/ready").status_code == 503)
        assert start(http, 2).status_code == 503
        assert (waiting.result().status_code // 100, server.wait(10)) == (status // 100, 0)
    provider.delay = 0

    with serve_command(project, environ) as server, client(server) as http:
        provider.wait_for(lambda: states(http) == ["success"])
    assert len(provider.chats) == 2


async def test_a_full_queue_answers_429_and_loses_nothing_that_it_accepted(tmp_path, outside):
    outside.delay = lambda key: 0.3
    async with served(tmp_path, max_runs=2, max_queued=3) as server:
        await install(server.mill, workflow("w", probe("a", "$.get('n')")))

        answers = await asyncio.gather(*(start(server.http, n, True) for n in range(8)))

    assert sorted(answer.is_success for answer in answers) == [False] * 3 + [True] * 5
    assert {(a.status_code, a.headers["Retry-After"]) for a in answers if a.is_error} == {(429, "1")}
    assert len(outside.calls) == 5


async def test_an_edit_takes_effect_without_a_restart_and_a_broken_one_is_reported(tmp_path):
    file = write(tmp_path / "project", workflow("w", compute("t", {}), outputs={"v": "1"}))
    async with served(tmp_path, project=file.parent) as server:

        async def answer_after(old, new):
            file.write_text(file.read_text().replace(old, new))
            await asyncio.sleep(0.6)
            return (await start(server.http, 0, True)).json()

        assert (await answer_after("v: '1'", "v: '22'"))["outputs"]["v"] == 22
        assert file.name in str(await answer_after("v: '22'", "v: '[22'"))


async def test_a_run_stopped_at_the_command_line_is_left_alone_by_a_running_server(tmp_path, outside):
    async with served(tmp_path) as server:
        await install(server.mill, workflow("w", probe("a")))
        outside.hanging = {"a"}
        async with Flowmill(home=server.mill.settings.home, environ={}) as command:
            run = (await command.start("w")).run
        outside.hanging = set()
        await asyncio.sleep(2.3)
        assert (await server.mill.runs.get(run.id)).state is State.RUNNING
    async with served(tmp_path) as server:
        assert (await server.mill.engine.active[run.id].result()).state is State.SUCCESS


async def test_a_body_over_the_limit_is_refused_however_it_is_sent(tmp_path):
    async def pieces():
        for _ in range(20):
            yield b" " * 100_000

    async with served(tmp_path, max_request_mb=1) as server:
        for content in (b" " * 2_000_000, pieces()):
            answer = await server.http.post("/api/runs", content=content, headers={"Content-Type": "application/json"})
            assert (answer.status_code, "max-request-mb" in answer.text) == (413, True)


async def test_a_port_in_use_is_one_clear_error(tmp_path):
    async with served(tmp_path) as server:
        with pytest.raises(FlowmillError, match="choose another with --port"):
            await serving(server.mill, port=httpx.URL(server.url).port).__aenter__()
