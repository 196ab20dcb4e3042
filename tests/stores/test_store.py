"""What every back end promises."""

import asyncio
import sqlite3
from dataclasses import replace

import pytest

from flowmill import FlowmillError, Run, State
from flowmill.core.definition import Definition
from flowmill.core.problem import Position
from flowmill.stores.runs import Entry, LostRun, RunFilter
from flowmill.stores.sqlite.store import SqliteStore
from flowmill.stores.write import Write


@pytest.fixture(params=["sqlite"])
async def open_store(tmp_path):
    """Each call is another process on the same store."""
    opened = []

    def open_one():
        opened.append(SqliteStore(tmp_path / "home"))
        return opened[-1]

    yield open_one
    for store in opened:
        await store.close()


def mapping(body, source="text"):
    return Definition("mapping", "m", body, source, Position("m.yml", 1, 1))


async def create(store, run_id, name="w", state=State.RUNNING):
    run = Run(run_id, "workflow", name, 1, 1, 0.0, state)
    await store.commit(store.runs.creating(run, [Entry("", b"first")], []))
    return run


async def test_every_change_to_a_definition_is_a_revision(open_store):
    store = open_store()
    saves = [mapping({"a": 1}), mapping({"a": 1}, "a new comment"), mapping({"a": True})]
    changes, versions = [], []
    for definition in saves:
        changes += await store.commit(store.definitions.saving([definition]))
        versions.append(await store.definitions.version())
    await store.commit(store.definitions.archiving([("mapping", "m")]))

    assert [(saved.revision, saved.change) for saved in changes] == [(1, "added"), (1, "unchanged"), (2, "changed")]
    assert [await store.definitions.get("mapping", "m", version) for version in versions] == saves
    assert await store.definitions.revisions("mapping", "m") == saves[1:]
    assert await store.definitions.get("mapping", "m") is None
    assert await store.definitions.current() == []


async def test_a_write_that_fails_changes_nothing_and_spares_its_neighbours(open_store):
    store = open_store()
    shelf = store.shelf("s")
    broken = store.together(shelf.putting("b", b""), Write(lambda _: 1 / 0))

    writes = [shelf.putting("a", b""), broken, shelf.putting("c", b"")]
    results = await asyncio.gather(*map(store.commit, writes), return_exceptions=True)

    assert isinstance(results[1], ZeroDivisionError)
    assert list(await shelf.items()) == ["a", "c"]


async def test_a_run_is_created_once(open_store):
    store = open_store()
    await create(store, "a")

    with pytest.raises(FlowmillError, match="already exists"):
        await create(store, "a")


async def test_a_live_owner_keeps_its_run_and_a_replaced_one_commits_nothing(open_store):
    first, second = open_store(), open_store()
    run = await create(first, "a")
    assert not await second.runs.claim(replace(run), 1)
    await first.commit(first.runs.appending(replace(run, state=State.FAILED), [], [], update=True))

    assert not await second.runs.claim(await second.runs.get("a"), 0)
    assert await second.runs.claim(await second.runs.get("a"), 1)
    with pytest.raises(LostRun):
        await first.commit(first.runs.appending(run, [Entry("t", b"late")], [], update=False))
    with pytest.raises(LostRun):
        await first.commit(first.runs.recording(run, first.shelf("s").putting("k", b""), lambda _: Entry("t", b"")))

    assert await second.runs.entries("a") == [b"first"]
    assert await second.shelf("s").items() == {}


async def test_runs_are_listed_newest_first_by_page(open_store):
    store = open_store()
    for run_id, name, state in zip("abcd", "xyxx", [State.SUCCESS, State.FAILED] * 2, strict=True):
        await create(store, run_id, name, state)

    async def ids(limit=10, **where):
        return "".join(run.id for run in await store.runs.find(RunFilter(**where), limit))

    assert [await ids(2), await ids(before="c")] == ["dc", "ba"]
    assert [await ids(name="x"), await ids(state=State.FAILED), await ids(state=State.SUCCESS)] == ["dca", "db", "ca"]


async def test_a_store_from_a_newer_version_is_refused_untouched(tmp_path):
    await SqliteStore(tmp_path).close()
    db = sqlite3.connect(tmp_path / "flowmill.db")
    db.execute("PRAGMA user_version=999")
    db.close()
    before = (tmp_path / "flowmill.db").read_bytes()

    with pytest.raises(FlowmillError, match="upgrade Flowmill"):
        SqliteStore(tmp_path)
    assert (tmp_path / "flowmill.db").read_bytes() == before
