"""What only the MongoDB store has to get right: round trips, size limits, outages and opening."""

import asyncio
import itertools
from dataclasses import replace

import pytest
from pymongo.errors import OperationFailure

from flowmill import FlowmillError
from flowmill.core.definition import Definition
from flowmill.core.problem import Position, StoreDown, Unavailable
from flowmill.core.run import LogLine
from flowmill.stores.batches import Status, StoredRow
from flowmill.stores.mongo import connection, formats, large, writer
from flowmill.stores.runs import Entry, LogFilter, RunFilter
from flowmill.stores.write import Write
from tests.support.mongo import Proxy, database_of, mongo_url, server_url
from tests.support.stores import a_run, create, creating, stores


@pytest.fixture
async def open_store(tmp_path):
    async with stores("mongo", tmp_path, temporal="unused:7233") as open_one:
        yield open_one


@pytest.fixture
async def proxy(open_store):
    proxy = Proxy()
    proxy.url = await proxy.start(open_store.url)
    yield proxy
    proxy.stop()


async def trips(store, *calls):
    before = store.round_trips
    await asyncio.gather(*calls, return_exceptions=True)
    return store.round_trips - before


def counting(store):
    return store.shelf("s").updating("k", lambda old: (old or b"") + b"+")


async def test_a_commit_costs_the_same_round_trips_however_many_runs_share_it(store):
    async def start(prefix, count):
        runs = [a_run(f"{prefix}{n}") for n in range(count)]
        lost = [store.runs.fenced(replace(run, fence=9), counting(store)) for run in runs]
        return await trips(store, *map(store.commit, [*(creating(store, run, "hello") for run in runs), *lost]))

    await start("warm", 1)
    assert await start("a", 1) == await start("b", 120) == 7
    assert await store.runs.count(RunFilter()) == 122


async def test_writes_that_fail_late_do_not_make_their_neighbours_repeat_often(store):
    applied = []

    async def note(_):
        applied.append(None)

    shelf = store.shelf("s")
    late = [store.together(shelf.putting(key, b""), shelf.trimming(0), Write(lambda _: 1 / 0)) for key in "abcd"]
    await trips(store, *(store.commit(write) for each in late for write in (Write(note), each)))

    assert len(applied) == 8


async def test_a_write_that_the_server_refuses_fails_alone(store):
    async def refused(transaction):
        transaction.insert("meta", {"_id": "format"})

    writes = [counting(store), Write(refused), counting(store)]
    first, error, last = await asyncio.gather(*map(store.commit, writes), return_exceptions=True)

    assert (first, type(error), last) == (b"+", Unavailable, b"++")


async def test_reads_at_one_time_share_a_round_trip_and_definitions_are_read_once(store):
    await store.commit(store.definitions.saving([Definition("mapping", "m", {}, "", Position(""))]))
    await store.definitions.get("mapping", "m")

    assert await trips(store, *(store.definitions.get("mapping", "m") for _ in range(50))) == 1
    assert await trips(store, store.definitions.get("mapping", "m", 1)) == 0
    assert await trips(store, *(store.shelf("s").get(str(n)) for n in range(50))) == 1


async def test_a_value_larger_than_a_document_is_kept_and_then_freed(open_store, store):
    value = bytes(range(256)) * (17 * 2**12)
    await store.shelf("s").put("k", value)
    await store.commit(store.runs.expiring(0, 0))
    assert await store.shelf("s").get("k") == value

    await store.shelf("s").put("k", b"small")
    await store.commit(store.runs.expiring(0, 0))
    assert database_of(open_store.url)[large.PIECES].count_documents({}) == 0


async def test_every_kind_of_value_is_cut_when_large(open_store, store, monkeypatch):
    monkeypatch.setattr(large, "PIECE", 100)
    words = "some words " * 30
    value, line = words.encode(), LogLine(1.0, "info", "", words)
    definition = Definition("mapping", "m", {"a": words}, words, Position(""))
    row, run = StoredRow(0, "d", Status.DONE, 0, 0, 0, value, value, value), a_run("a", labels={"k": words})
    writes = [
        store.runs.creating(run, [Entry("", value, {"d": value})], [line]),
        store.definitions.saving([definition]),
    ]
    writes += [store.batches.opening("j", "a", value), store.batches.saving("j", None, [row])]
    await store.commit(store.together(*writes, store.runs.expiring(0, 0)))

    assert [await store.runs.entries("a"), await store.runs.blobs("a", ["d"])] == [[value], {"d": value}]
    assert [await store.runs.get("a"), *await store.runs.logs("a")] == [run, line]
    assert [found.line for found in await store.runs.search_logs(LogFilter("words"), 9)] == [line]
    assert await store.definitions.current() == await store.definitions.revisions("mapping", "m") == [definition]
    assert [await store.batches.state("j"), await store.batches.rows("j", 0, 9, 9)] == [value, [row]]
    await store.commit(store.batches.setting_aside("j"))
    await store.commit(store.runs.expiring(0, 0))
    assert (await store.batches.spares("j", ["d"]))[0][3:] == (value, value)
    assert database_of(open_store.url)[large.HOLDERS].count_documents({}) > 10


async def test_text_that_is_not_unicode_is_kept(store):
    odd = "a\ud800\0$."
    await store.shelf(odd).put(odd, b"")
    await store.commit(creating(store, run := a_run("a", odd, labels={odd: odd}), odd))

    assert await store.shelf(odd).items() == {odd: b""}
    assert await store.runs.find(RunFilter(name=odd, labels={odd: odd}), 9) == [run]
    assert (await store.runs.logs("a"))[0].message == odd


async def test_a_commit_whose_answer_is_lost_is_applied_once(open_store, proxy):
    store = await open_store(store=proxy.url)
    proxy.commits_to_lose = 3

    assert await store.commit(counting(store)) == await store.shelf("s").get("k") == b"+"
    assert proxy.commits_to_lose == 0


async def test_an_outage_fails_reads_and_is_waited_out_by_writes_that_have_patience(open_store, proxy):
    patient, hasty = await open_store(store=proxy.url), await open_store(store=proxy.url, store_patience=0.1)
    proxy.go_down()
    waiting, first = patient.commit(counting(patient)), hasty.commit(counting(hasty))
    await asyncio.sleep(0.05)

    calls = first, hasty.commit(counting(hasty)), hasty.runs.get("a"), hasty.runs.count(RunFilter())
    assert [type(error) for error in await asyncio.gather(*calls, return_exceptions=True)] == [StoreDown] * 4
    proxy.is_down = False
    assert await waiting == await patient.shelf("s").get("k") == b"+"


async def test_a_frozen_process_holds_up_only_the_seizure_of_its_runs(open_store, monkeypatch):
    monkeypatch.setattr(writer, "LONG_CONFLICT", 0.0)
    frozen, other = await open_store(), await open_store()
    run = await create(frozen, "a")
    has_frozen, thaw = asyncio.Event(), asyncio.Event()

    async def freeze(transaction):
        await transaction.send_all()
        has_frozen.set()
        await thaw.wait()

    committing = frozen.commit(frozen.runs.fenced(run, Write(freeze)))
    await has_frozen.wait()
    seizing = asyncio.create_task(other.handover.seize(replace(run), 1, 1.0))
    await asyncio.sleep(0)
    await other.commit(counting(other))
    assert not seizing.done()

    thaw.set()
    assert await asyncio.gather(committing, seizing) == [None, True]


async def test_a_format_is_applied_once_and_a_newer_one_is_refused_untouched(open_store, monkeypatch):
    steps = []

    async def step(_):
        steps.append(await asyncio.sleep(0.2))

    with mongo_url(fresh=True) as url:
        monkeypatch.setattr(formats, "FORMATS", [step, step])
        await asyncio.gather(*(open_store(store=url) for _ in range(3)))
        assert len(steps) == 2

        monkeypatch.setattr(formats, "FORMATS", [step])
        with pytest.raises(FlowmillError, match="upgrade Flowmill"):
            await open_store(store=url)
        assert list(database_of(url).meta.find()) == [{"_id": "format", "format": 2}]


async def test_a_server_that_is_no_replica_set_is_refused():
    class Standalone:
        async def command(self, _):
            return {"isWritablePrimary": True, "maxWireVersion": 21}

    with pytest.raises(FlowmillError, match="--replSet"):
        await connection.check_server(Standalone(), "host/flowmill")


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("postgres://ann:hunter2@{down}/d", "bad-store-url"),
        ("mongodb://ann:hunter2@{down}", "bad-store-url"),
        ("mongodb://ann:hunter2/x@{down}/d", "bad-store-url"),
        ("mongodb://ann:hunter2@x@{down}/d", "bad-store-url"),
        ("mongodb://{down}/d?hunter2=1", "bad-store-url"),
        ("mongodb://{down}/a.b", "bad-store-url"),
        ("mongodb://ann:hunter2@{down}/d?serverSelectionTimeoutMS=100", "store-unavailable"),
        ("mongodb://ann:hunter2@{up}/d", "store-login-refused"),
    ],
)
async def test_a_wrong_setting_gives_one_line_without_the_password(open_store, proxy, url, code):
    proxy.go_down()
    with pytest.raises(FlowmillError) as raised:
        await open_store(store=url.format(down=proxy.url.split("/")[2], up=server_url().split("/")[2]))

    problem = raised.value.problem
    assert (problem.code, "\n" in problem.cause, "hunter2" in str(problem)) == (code, False, False)
    assert problem.fix


async def test_a_write_that_outlives_every_transaction_fails_alone_and_one_that_was_frozen_lands(store, monkeypatch):
    monkeypatch.setattr(writer, "LONG_ATTEMPT", 0.0)

    def lapsing(times):
        async def apply(_):
            if next(times, None) is not None:  # as the server answers once it has ended a transaction
                raise OperationFailure("aborted", 251, {"errorLabels": ["TransientTransactionError"]})

        return Write(apply)

    writes = [counting(store), lapsing(itertools.count()), counting(store)]
    first, error, last = await asyncio.gather(*map(store.commit, writes), return_exceptions=True)

    assert (first, error.code, last) == (b"+", "write-too-large", b"++")
    assert await store.commit(store.together(lapsing(iter([1])), counting(store))) == [None, b"+++"]
