"""A Qdrant server's collections are a cache that many processes share, and its faults are told in one line."""

import asyncio
import shutil
import socket

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from qdrant_client.models import UpdateResult, UpdateStatus

from flowmill import Flowmill, FlowmillError
from flowmill.documents import Embed

WORDS = ["apples", "pears", "trains", "boats", "trees"]


@pytest.fixture
def backend(qdrant):
    return qdrant.settings


async def write(mill, words, first=0):
    for n, word in enumerate(words, first):
        await mill.documents.upsert("note", word, {"n": n}, embed=Embed())


async def found(mill, words, limit=9):
    return sorted(each["value"] for each in await mill.documents.similar(" ".join(words), limit=limit))


async def held_back(qdrant, method, search):
    """Starts a search that stops at its next call of `method`. Gives what lets it finish."""
    reached, released = asyncio.Event(), asyncio.Event()
    qdrant.before[method] = lambda: reached.set() or released.wait()
    task = asyncio.create_task(search)
    await reached.wait()
    return lambda: released.set() or task


async def test_processes_may_catch_up_at_once_and_share_the_work(mill, open_mill, qdrant, monkeypatch):
    monkeypatch.setattr("flowmill.documents.index_server.MOST_POINTS", 2)
    await write(mill, WORDS)
    async with open_mill() as second, open_mill() as third:
        finish = await held_back(qdrant, "create_collection", found(third, WORDS))
        assert await asyncio.gather(found(mill, WORDS), found(second, WORDS)) == [sorted(WORDS)] * 2
        assert await finish() == sorted(WORDS)
    qdrant.calls.clear()

    async with open_mill() as late:
        assert await found(late, WORDS) == sorted(WORDS)
    assert ("upsert" in qdrant.calls, len(await qdrant.names())) == (False, 1)


async def test_a_slow_process_never_brings_back_an_old_vector(mill, open_mill, qdrant):
    await write(mill, ["trees"], 9)
    await found(mill, ["trees"])
    await write(mill, ["apples", "pears"])
    async with open_mill() as slow:
        finish = await held_back(qdrant, "upsert", found(slow, ["apples"]))
        await write(mill, ["whales"])
        await mill.documents.delete({"value": "pears"})
        await found(mill, ["whales"])
        assert await finish() == []

    assert await found(mill, ["whales"]) == ["whales"]
    assert await found(mill, ["pears", "pears", "trees"], limit=1) == ["trees"]


@pytest.mark.parametrize("method", ["upsert", "set_payload"])
@pytest.mark.parametrize("rebuilding", [False, True])
async def test_a_collection_that_is_deleted_at_any_moment_is_rebuilt(mill, open_mill, qdrant, method, rebuilding):
    await write(mill, WORDS[:3])
    await found(mill, WORDS)
    await write(mill, WORDS[3:], 3)
    finish = await held_back(qdrant, method, found(mill, WORDS))
    await qdrant.local.delete_collection(*await qdrant.names())

    async with open_mill() as other:
        if rebuilding:  # as far as an empty collection with its marker
            second = asyncio.Event()
            qdrant.before["upsert"] = lambda: second.set() or asyncio.sleep(0)
            searching = asyncio.create_task(found(other, WORDS))
            await second.wait()
            finish_other = await held_back(qdrant, "upsert", asyncio.wait_for(searching, 30))
        assert await finish() == sorted(WORDS)
        if rebuilding:
            assert await finish_other() == sorted(WORDS)


async def test_stores_on_one_server_keep_apart_even_if_one_is_a_copy(open_mill, qdrant, tmp_path):
    async with open_mill() as mill:
        await write(mill, ["apples"])
        await found(mill, WORDS)
    shutil.copytree(tmp_path / "home", tmp_path / "copy")

    async with open_mill() as mill, open_mill("copy") as copy, open_mill("other") as other:
        for each, word in [(mill, "pears"), (copy, "boats"), (other, "trees")]:
            await write(each, [word])
        assert [await found(each, WORDS[1:2]) for each in (mill, copy, other)] == [["pears"], [], []]
    assert len(await qdrant.names()) == 3


async def test_a_store_that_is_put_back_from_a_backup_gets_its_old_vectors(open_mill, tmp_path):
    async with open_mill() as mill:
        await write(mill, ["apples"])
        await found(mill, WORDS)
    shutil.copytree(tmp_path / "home", tmp_path / "backup")
    async with open_mill() as mill:
        await write(mill, ["pears"])
        await found(mill, WORDS)
    shutil.rmtree(tmp_path / "home")
    (tmp_path / "backup").rename(tmp_path / "home")

    async with open_mill() as mill:
        assert await found(mill, ["apples"]) == ["apples"]


async def complaint(home, url, key="hunter2"):
    with pytest.raises(FlowmillError) as raised:
        async with Flowmill(home=home, vectors=url, environ={"QDRANT_API_KEY": key}, store_patience=0.3) as mill:
            await mill.documents.check_index()
    assert "hunter2" not in str(raised.value)
    assert "\n" not in raised.value.problem.cause
    return raised.value.problem


@pytest.mark.parametrize(
    ("status", "body", "code", "words"),
    [
        (401, "Invalid API key", "index-key-refused", "refused the key"),
        (404, "", "index-unavailable", "404"),
        (429, "", "index-unavailable", "429"),
        (503, "no room\nfor hunter2", "index-unavailable", "503 no room"),
        (200, "<html>", "index-unavailable", "cannot be used"),
        (200, "{}", "index-unavailable", "cannot be used"),
        (200, '{"title": "", "version": "1.15.3", "result": {"collections": []}}', "index-too-old", "1.15.3"),
    ],
)
async def test_a_server_that_refuses_gives_one_line(tmp_path, status, body, code, words):
    keys = []

    async def answer(request):
        keys.append(request.headers["api-key"])
        return web.Response(status=status, text=body)

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    async with TestServer(app) as server:
        error = await complaint(tmp_path, str(server.make_url("")))

    assert (error.code, words in error.cause, keys[0]) == (code, True, "hunter2")


async def test_a_server_that_is_over_its_rate_limit_is_asked_again(tmp_path):
    answers = [{"status": 429, "headers": {"Retry-After": "0"}}, {"status": 429}]

    async def answer(request):
        well = {"title": "", "version": "1.16.0", "result": {"collections": []}}
        return web.Response(**answers.pop()) if answers else web.json_response(well)

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    async with TestServer(app) as server, Flowmill(tmp_path, environ={}, vectors=str(server.make_url(""))) as mill:
        await mill.documents.check_index()
    assert not answers


async def test_a_server_that_is_down_or_misnamed_gives_one_line(tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert f"the Qdrant at {address} cannot be used" in (await complaint(tmp_path, f"http://{address}")).cause
        for url in [address, f"http://me:hunter2@{address}", "http://127.0.0.1:port"]:
            assert (await complaint(tmp_path, url)).code == "bad-vectors-url"
        assert (await complaint(tmp_path, f"http://{address}", "hunter2\nx")).code == "bad-vectors-key"


async def test_a_write_that_the_server_stopped_waiting_for_is_not_counted_as_done(mill, qdrant, monkeypatch):
    await write(mill, ["apples"])
    await found(mill, ["apples"])
    await write(mill, ["pears"], 1)

    async def upsert(*args, **options):
        return UpdateResult(status=UpdateStatus.WAIT_TIMEOUT)

    with monkeypatch.context() as patch, pytest.raises(FlowmillError, match="not yet applied"):
        patch.setattr(qdrant.local, "upsert", upsert)
        await found(mill, ["pears"])
    assert await found(mill, ["pears"], 1) == ["pears"]
