"""What every back end promises about the checkpoints of batches."""

import asyncio

from flowmill.stores.batches import PAGE_BYTES, Claim, Mark, Spare, Status, StoredRow
from tests.support.stores import create, finish

FILES = [("a.csv", "1"), ("é.csv", "1")]


def row(number, status=Status.DONE, journal=None, result=b"out"):
    return StoredRow(number, f"d{number}", status, 0, 1, number, b"in", result, journal)


ROWS = [row(0), row(1, Status.FAILED), row(2, Status.FAILED, b"paid"), row(17, Status.BEGUN, b"half")]


async def opened(store, job, rows=()):
    run = await create(store, f"run-{job}")
    await store.commit(store.together(store.batches.opening(job, run.id, b""), store.batches.saving(job, None, rows)))
    return run


async def held(store, job):
    spares = await store.batches.spares(job, [each.digest for each in ROWS])
    return await store.batches.rows(job, 0, 99, 99), sorted((s.digest, s.status, s.journal) for s in spares)


async def test_a_familys_jobs_are_found_at_once_the_nearest_first(store):
    for run_id, parent in {"top": None, "child": "top", "idle": "top", "grandchild": "child", "other": None}.items():
        await create(store, run_id, parent=parent)
    for job, run_id in {"c": "grandchild", "b": "child", "x": "other", "a": "top"}.items():
        await store.commit(store.batches.opening(job, run_id, b""))

    assert [job[1:3] for job in await store.batches.in_family("top")] == [
        ("a", "top"),
        ("b", "child"),
        ("c", "grandchild"),
    ]
    assert await store.batches.in_family("idle") == await store.batches.in_family("none") == []


async def test_a_job_is_opened_once_and_keeps_its_last_state(store):
    batches = store.batches
    await opened(store, "j")
    await opened(store, "k")
    await store.commit(store.together(batches.saving("j", b"new"), batches.opening("j", "run-j", b"again")))

    assert [await batches.state("j"), await batches.state("none")] == [b"new", None]
    assert await batches.states("run-j") == {"j": b"new"}
    (newest,) = await batches.latest(None, 1)
    assert [job[1:] for job in [newest, *await batches.latest(newest.number, 9)]] == [
        ("k", "run-k", b""),
        ("j", "run-j", b"new"),
    ]


async def test_rows_are_replaced_and_read_by_page(store):
    batches = store.batches
    await opened(store, "j", [row(0, Status.BEGUN), *ROWS[1:]])
    await opened(store, "j2", [row(n, result=b"x" * (PAGE_BYTES // 2)) for n in range(3)])

    assert await store.commit(batches.saving_after("j", store.shelf("s").deleting("k"), lambda _: ROWS[0])) is False
    assert [await batches.rows("j", 0, 2**70, 9), await batches.rows("j", 1, 17, 1)] == [ROWS, ROWS[1:2]]
    assert await batches.rows("j", 0, 99, 9, failed=True) == ROWS[1:3]
    assert await batches.marks("j", 2, 17) == {2: Mark("d2", Status.FAILED, 0, b"paid")}
    assert len(await batches.rows("j2", 0, 9, 9)) == 2


async def test_rows_are_set_aside_shrunk_and_cleared(store):
    batches = store.batches
    await opened(store, "j", ROWS)
    spares = [("d0", Status.DONE, None), ("d17", Status.BEGUN, b"half"), ("d2", Status.BEGUN, b"paid")]

    await store.commit(batches.setting_aside("j"))
    assert await held(store, "j") == ([], spares)
    await store.commit(store.together(batches.saving("j", None, ROWS), batches.shrinking("j", keep_spares=True)))
    assert await held(store, "j") == (ROWS[1:3], spares)
    await store.commit(batches.clearing("j"))
    assert await held(store, "j") == ([], [])
    await store.commit(batches.sparing("j", [Spare("d0", -1, Status.DONE, b"")]))
    await store.commit(batches.shrinking("j", keep_spares=False))
    assert not await batches.has_spares("j")


async def test_no_more_spares_are_given_than_there_are_rows_to_take_them(store):
    batches = store.batches
    await opened(store, "j")
    spares = [Spare(digest, -n, Status.DONE, b"first") for digest in "abc" for n in range(11 if digest < "c" else 2)]
    await store.commit(batches.sparing("j", spares))
    await store.commit(batches.sparing("j", [spare._replace(result=b"second") for spare in spares]))

    given = await batches.spares("j", "abbcccd")
    assert sorted((spare.digest, spare.result) for spare in given) == [(digest, b"first") for digest in "abbcc"]
    await store.commit(batches.saving("j", None, used=given))
    assert [await batches.spares("j", "c"), await batches.has_spares("j")] == [[], True]


async def test_parts_keep_their_order(store):
    await opened(store, "j")
    parts = [("z", b"1"), ("m", b"2"), ("a", b"3"), ("m", None)]
    await store.commit(store.together(*(store.batches.putting_part("j", *part) for part in parts)))

    assert list((await store.batches.parts("j")).items()) == [("z", b"1"), ("a", b"3")]


async def test_of_two_processes_that_claim_at_once_one_gets_the_files(open_store):
    stores = {job: await open_store() for job in "jk"}
    for job, store in stores.items():
        await opened(store, job)

    results = await asyncio.gather(*(s.commit(s.batches.claiming("r", job, FILES)) for job, s in stores.items()))

    (none, others), (claims, nobody) = sorted(results, key=lambda result: len(result[0]))
    winner = claims[0].job
    assert (none, others, nobody) == ([], {f"run-{winner}": 2}, {})
    assert claims == await store.batches.claims("r") == [Claim(*file, winner, True, None) for file in FILES]
    assert await store.commit(store.batches.forgetting("r")) == 0


async def test_released_files_stay_closed_until_reopened_or_forgotten(store):
    batches = store.batches
    await opened(store, "j")
    await store.commit(store.together(*(batches.claiming(record, "j", FILES) for record in ("r.2", "r"))))
    await store.commit(batches.releasing("r", "j", {FILES[0]: (False, b"done")}))

    closed, _ = await batches.claims("r")
    assert closed == Claim(*FILES[0], None, False, b"done")
    assert await store.commit(batches.claiming("r", "j", FILES[:1])) == ([], {})
    assert await store.commit(batches.reopening("r", [closed._replace(body=b"stale")], [b""])) == []
    assert await store.commit(batches.reopening("r", [closed], [b"again"])) == [closed]
    assert (await batches.claims("r"))[0] == Claim(*FILES[0], None, True, b"again")
    assert await batches.records() == ["r", "r.2"]
    assert [await store.commit(batches.forgetting("r", url)) for url in ("a.csv", None, None)] == [1, 1, 0]


async def test_a_job_inherits_the_paid_work_of_a_finished_one_with_its_recipe(store):
    batches = store.batches
    run = await opened(store, "old", ROWS)
    spare = Spare("d1", -1, Status.DONE, b"")
    writes = batches.sparing("old", [spare]), batches.putting_part("old", "t", b"part")
    await store.commit(store.together(batches.inheriting("r", "old", "recipe"), *writes))
    await finish(store, run)
    for job, recipe in [("other", "changed"), ("heir", "recipe")]:
        await opened(store, job)
        await store.commit(batches.inheriting("r", job, recipe))

    assert [digest for digest, *_ in (await held(store, "heir"))[1]] == ["d0", "d1", "d17", "d2"]
    assert await held(store, "old") == ([ROWS[1], ROWS[2]._replace(journal=None)], [])
    assert [await batches.parts(job) for job in ("heir", "old", "other")] == [{"t": b"part"}, {}, {}]


async def test_a_result_file_belongs_to_one_job(store):
    reserving = [store.batches.reserving("out.csv", job, "r") for job in "jjk"]

    assert await asyncio.gather(*map(store.commit, reserving)) == [True, True, False]
    assert await store.batches.writers(["out.csv", "in.csv"]) == {"out.csv": "r"}
