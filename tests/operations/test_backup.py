"""A backup or a migration brings everything over, or nothing."""

import asyncio
import gzip
import os
from dataclasses import replace

import pytest

from flowmill import Flowmill
from flowmill.app import backup as copying
from flowmill.app.backup import backup, migrate, restore
from flowmill.app.operations import Operations
from flowmill.app.settings import load_settings
from flowmill.core.problem import FlowmillError
from flowmill.core.run import LogLine
from flowmill.stores.batches import Spare, StoredRow
from flowmill.stores.documents import Embedding, Put
from flowmill.stores.runs import Entry, LogFilter
from flowmill.stores.transfer import TABLES
from tests.support.cluster import VAULT_KEY, cluster_environ, worker
from tests.support.definitions import install, task, workflow
from tests.support.mongo import mongo_url
from tests.support.run_bucket import READ, WAIT, WRITE, bucket_environ
from tests.support.stores import create

KEY = {"FLOWMILL_VAULT_KEY": VAULT_KEY}
LARGE = os.urandom(5 * 2**19)


async def paused(mill, name):
    active = await mill.start(name)
    while active.run.state != "paused":
        assert not active.task.done(), active.run.error
        await asyncio.sleep(0.02)
    await asyncio.sleep(0.05)
    return active.run.id


@pytest.fixture
async def source(tmp_path):
    """With something in every table."""
    async with Flowmill(tmp_path / "old", None, KEY) as mill:
        store, batches = mill.store, mill.store.batches
        await install(mill, workflow("done", WRITE), workflow("waits", WRITE, WAIT, READ, outputs=["text"]))
        await mill.run("done")
        mill.paused = await paused(mill, "waits")
        await Operations(mill).secrets.set("TOKEN", "a-secret-value")
        await Operations(mill).files.upload("large.bin", LARGE)
        run = await create(store, "by-hand")
        entries = [Entry("loop[1]", b"inner", {"digest": LARGE})]
        await store.commit(store.runs.appending(run, entries, [LogLine(1.0, "info", "é", "a needle")], update=False))
        await store.runs.post(run.id, "é", b"letter")
        embedding = Embedding("m/é", b"\0\0\x80?" * 4, "text", "sel")
        writes = [
            batches.opening("j", run.id, b"state"),
            batches.saving("j", None, [StoredRow(7, "d", 2, 0, 1, 3, b"in", b"out", b"paid")]),
            batches.sparing("j", [Spare("d", 4, 1, b"spare")]),
            batches.putting_part("j", "t", b"part"),
            batches.claiming("record", "j", [("é.csv", "1")]),
            batches.inheriting("record", "j", "recipe"),
            batches.reserving("s3://b/out", "j", "record"),
            store.documents.putting([Put("é", {"n": n}, {"k": n}, embedding=embedding) for n in range(3)]),
            store.documents.putting([Put("é", {"n": "stale"}, {"k": 0}), Put("plain", 2**70, {})]),
            store.documents.putting([Put("renamed", {"n": 1}, None, replaces={"metadata.k": 1})]),
        ]
        await store.commit(store.together(*writes))
        yield mill


async def rows_of(settings):
    async with Flowmill.of(settings) as mill:
        rows = [(table, tuple(row)) async for table, row in mill.store.transfer().rows()]
    return {table: [row for each, row in rows if each == table] for table in TABLES}


async def refusal(work):
    with pytest.raises(FlowmillError) as caught:
        await work
    return caught.value.code


async def test_every_row_and_file_survives_the_way_through_mongodb_and_a_bucket(source, tmp_path):
    before = await rows_of(source.settings)
    assert all(before.values())
    with mongo_url() as url, bucket_environ() as bucket:
        between = load_settings(tmp_path / "between", None, KEY | bucket, store=url)
        await backup(source.settings, tmp_path / "1")
        await restore(between, tmp_path / "1")
        async with Flowmill.of(between) as mill:
            assert [each["value"] for each in await mill.store.documents.find({"metadata.k": 2})] == [{"n": 2}]
            assert len(await mill.store.runs.search_logs(LogFilter(words="needle"), 9)) == 1
        await backup(between, tmp_path / "2")
    await restore(new := load_settings(tmp_path / "new", None, KEY), tmp_path / "2")

    after = await rows_of(new)
    for table in ("blobs", "totals", "shelves"):
        before[table], after[table] = sorted(before[table]), sorted(after[table])
    assert after == before
    assert [file.read_bytes() for file in new.home.glob("runs/uploads/*/large.bin")] == [LARGE]


async def test_a_paused_run_goes_on_in_another_home_with_its_file_and_secrets(source, tmp_path):
    await backup(source.settings, file := tmp_path / "backup")
    await restore(new := load_settings(tmp_path / "new", None, KEY), file)

    assert file.stat().st_mode & 0o077 == 0
    assert (
        b"a-secret-value" not in (content := gzip.decompress(file.read_bytes())) and VAULT_KEY.encode() not in content
    )
    async with Flowmill.of(new) as mill:
        await Operations(mill).runs.answer(source.paused, {})
        assert (await mill.runs.resume(source.paused)).outputs["text"] == "kept"
        assert await mill.secrets.get("TOKEN") == "a-secret-value"


async def test_a_backup_is_of_one_moment(source):
    rows = source.store.transfer().rows()
    await anext(rows)
    late = await source.run("done")
    assert not [table async for table, row in rows if late.id in row]


async def test_what_cannot_be_restored_is_refused_before_anything_is_made(source, tmp_path):
    await backup(source.settings, file := tmp_path / "backup")
    new, whole, bad = load_settings(tmp_path / "new", None, KEY), file.read_bytes(), tmp_path / "bad"
    flipped = whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:]
    for content in (whole[:-1], whole[:5000], flipped, b"", b"text", gzip.compress(b"text")):
        bad.write_bytes(content)
        assert await refusal(restore(new, bad)) == "bad-backup"
    bad.write_bytes(gzip.compress(b"flowmill backup 99\n"))
    assert await refusal(restore(new, bad)) == "backup-too-new"
    keyless = replace(new, environ={})
    assert await refusal(restore(keyless, file)) == "wrong-vault-key"
    assert not new.home.exists()
    assert await refusal(restore(source.settings, file)) == "store-not-empty"
    assert await refusal(backup(source.settings, file)) == "file-exists"

    await restore(keyless, file, lost_key=True)
    assert not [row for row in (await rows_of(keyless))["shelves"] if row[0] == "secrets"]


async def test_a_restore_that_fails_or_is_stopped_is_never_taken_for_whole(source, tmp_path, monkeypatch):
    await backup(source.settings, file := tmp_path / "backup")
    new, faults = load_settings(tmp_path / "new", None, KEY), [asyncio.CancelledError, OSError]

    async def fail(*_):
        raise faults.pop()

    with monkeypatch.context() as patch:
        patch.setattr(copying, "_put_file", fail)
        with pytest.raises(OSError):
            await restore(new, file)
        assert not any((await rows_of(new)).values())
        with pytest.raises(asyncio.CancelledError):
            await restore(new, file)
    assert await refusal(rows_of(new)) == "restore-unfinished"
    await restore(new, file)
    assert await rows_of(new) == await rows_of(source.settings)


async def test_a_run_paused_in_a_child_goes_on_under_a_worker_after_migrating(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    child = task("workflow", "child", outputs={"note": "$['note']"})
    with cluster_environ() as environ, bucket_environ() as bucket:
        settings = load_settings(new, None, environ | bucket)
        async with Flowmill(old, None, KEY) as mill:
            inner = workflow("child", WAIT, WRITE, outputs=["note"])
            await install(mill, inner, workflow("parent", child, READ, outputs=["text"]))
            run_id = await paused(mill, "parent")
            assert await refusal(migrate(settings, old)) == "home-in-use"
        await migrate(settings, old)
        async with worker(new, environ | bucket) as mill:
            await Operations(mill).runs.answer(run_id, {})
            while not (run := await mill.runs.get(run_id)).state.finished:
                await asyncio.sleep(0.1)
    assert (run.error, run.outputs["text"]) == (None, "kept")
