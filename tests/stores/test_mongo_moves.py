"""MongoDB works in steps, so that no transaction grows with a job, a journal or a collection's vectors."""

import pytest

from flowmill.stores.batches import Spare, Status, StoredRow
from flowmill.stores.documents import Embedding, Put
from flowmill.stores.mongo import batch_tables, runs, steps
from flowmill.stores.mongo.document_rows import VECTORS
from flowmill.stores.runs import Entry, RunFilter
from tests.support.mongo import database_of
from tests.support.stores import a_run, create, finish, stores

ROWS = [
    StoredRow(n, f"d{n}", n % 3, 0, 0, n, b"in", b"x" * 1000, b"paid" if n % 2 else None)  # each status, in both ways
    for n in range(24)
]
PAID = sorted(row.digest for row in ROWS if row.status == Status.DONE or row.journal)
FAILED = [row for row in ROWS if row.status == Status.FAILED]


@pytest.fixture(params=[("STEP", 5), ("STEP_BYTES", 5000)])
async def store(request, tmp_path, monkeypatch):
    monkeypatch.setattr(steps, *request.param)
    async with stores("mongo", tmp_path) as open_one:
        store = await open_one()
        store.raw, store.run = database_of(open_one.url), await create(store, "run")
        await store.commit(store.together(store.batches.opening("j", "run", b""), store.batches.saving("j", b"", ROWS)))
        yield store


async def in_steps(store, write):
    counts = [store.raw[batch_tables.ROWS].count_documents({})]
    while await store.commit(write):
        counts.append(store.raw[batch_tables.ROWS].count_documents({}))
        assert counts[-2] - counts[-1] <= 5 and len(counts) < 20
    assert len(counts) > 3


async def held(store, job):
    spares = await store.batches.spares(job, [row.digest for row in ROWS])
    return await store.batches.rows(job, 0, 99, 99), sorted(spare.digest for spare in spares)


async def test_rows_are_set_aside_and_cleared(store):
    await in_steps(store, store.batches.setting_aside("j"))
    assert await held(store, "j") == ([], PAID)
    await in_steps(store, store.batches.clearing("j"))
    assert await held(store, "j") == ([], [])


async def test_rows_are_shrunk(store):
    await in_steps(store, store.batches.shrinking("j", keep_spares=False))
    assert await held(store, "j") == (FAILED, [])


async def test_rows_and_spares_are_inherited(store):
    batches, unpaid = store.batches, sorted({row.digest for row in ROWS} - {*PAID})
    spares = [Spare(digest, -1, Status.DONE, b"x" * 1000) for digest in unpaid]
    await store.commit(store.together(batches.inheriting("r", "j", ""), batches.sparing("j", spares)))
    await finish(store, store.run)
    await store.commit(batches.opening("heir", (await create(store, "later")).id, b""))

    await in_steps(store, batches.inheriting("r", "heir", ""))
    assert await held(store, "heir") == ([], sorted(PAID + unpaid))
    assert await held(store, "j") == ([row._replace(journal=None) for row in FAILED], [])


async def test_a_job_expires_with_its_rows_and_its_shelf(store):
    await store.shelf("j").put("a shard", b"rows")
    await finish(store, store.run)

    await in_steps(store, store.runs.expiring(1e12, 0))
    assert [await store.runs.get("run"), await held(store, "j"), await store.shelf("j").items()] == [None, ([], []), {}]


async def test_a_long_journal_and_many_children_expire_in_steps(store, monkeypatch):
    monkeypatch.setattr(runs, "MOST_CHILDREN", 2)
    family = [a_run(f"c{n}", parent="run") for n in range(5)] + [a_run(f"g{n}", parent="c3") for n in range(3)]
    writes = [store.runs.creating(run, [Entry("", b"x" * 1000)] * 6, []) for run in family]
    await store.commit(store.together(*writes))
    await finish(store, store.run)

    left = store.raw[runs.RECORDS].count_documents({})
    while await store.commit(store.runs.expiring(1e12, 0)):
        before, left = left, store.raw[runs.RECORDS].count_documents({})
        found = await store.runs.find(RunFilter(children=True), 99)
        assert before - left <= 5
        assert {run.parent for run in found} <= {None, *(run.id for run in found)}
    assert (left, await store.runs.count(RunFilter(children=True))) == (0, 0)


async def test_the_old_vectors_of_a_reindex_are_not_deleted_in_its_transaction(store):
    embeddings, vector = store.documents.embeddings, bytes(1000)
    puts = [Put("notes", n, embedding=Embedding("old", vector, str(n), "")) for n in range(12)]
    await store.commit(store.documents.putting(puts))
    sources = await embeddings.unmoved("notes", "new", 0, 99)
    await store.commit(embeddings.moving("notes", "new", [(source, vector) for source in sources]))

    assert await store.commit(embeddings.switching("notes", "new"))
    assert store.raw[VECTORS].count_documents({}) >= 24 - 5
    [space] = await embeddings.spaces(None)
    assert [row["space"] for row in store.raw[VECTORS].find()] == [space.id] * 12
