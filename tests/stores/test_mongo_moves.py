"""MongoDB moves a job's rows in steps, so that no transaction grows with the job."""

import pytest

from flowmill.stores.batches import Spare, Status, StoredRow
from flowmill.stores.mongo import batch_tables
from tests.support.mongo import database_of
from tests.support.stores import create, finish, stores

ROWS = [
    StoredRow(n, f"d{n}", n % 3, 0, 0, n, b"in", b"x" * 1000, b"paid" if n % 2 else None)  # each status, in both ways
    for n in range(24)
]
PAID = sorted(row.digest for row in ROWS if row.status == Status.DONE or row.journal)
FAILED = [row for row in ROWS if row.status == Status.FAILED]


@pytest.fixture(params=[("STEP", 5), ("STEP_BYTES", 5000)])
async def store(request, tmp_path, monkeypatch):
    monkeypatch.setattr(batch_tables, *request.param)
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
