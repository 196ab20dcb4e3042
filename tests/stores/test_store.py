"""What every back end promises about commits, shelves, definitions and the audit log."""

import asyncio
import sqlite3
from dataclasses import replace

import pytest

from flowmill import FlowmillError
from flowmill.core.definition import Definition
from flowmill.core.problem import Position
from flowmill.stores.audit import Deed, DeedFilter
from flowmill.stores.sqlite.store import SqliteStore
from flowmill.stores.write import Write

ODD = ["", "$set", "a", "a\0b", "a.b", "ab", "é", "→", "😀"]


def mapping(body, source="text", name="m"):
    return Definition("mapping", name, body, source, Position("m.yml", 1, 1))


def counted(old):
    return b"%d" % (int(old or 0) + 1)


async def test_a_write_that_fails_changes_nothing_and_spares_its_neighbours(store):
    shelf = store.shelf("s")
    broken = store.together(shelf.putting("b", b""), shelf.updating("a", counted), Write(lambda _: 1 / 0))
    broken_late = store.together(shelf.putting("d", b""), shelf.trimming(0), Write(lambda _: 1 / 0))
    needy = shelf.putting("e", b"")
    needy.needs = broken_late

    writes = [shelf.updating("a", counted), broken, shelf.putting("c", b""), broken_late, needy]
    results = await asyncio.gather(*map(store.commit, [*writes, shelf.updating("a", counted)]), return_exceptions=True)

    assert [isinstance(result, ZeroDivisionError) for result in results] == [False, True, False, True, True, False]
    assert await shelf.items() == {"a": b"2", "c": b""}


async def test_a_composed_write_sees_its_own_steps(store):
    shelf = store.shelf("s")

    def steps():
        first = yield shelf.updating("a", counted)
        yield shelf.putting("b", first)
        return (yield store.together(shelf.deleting("a"), shelf.deleting("a")))

    assert await store.commit(store.composing(steps)) == [True, False]
    assert await shelf.items() == {"b": b"1"}


async def test_queued_writes_land_in_order_though_nobody_waits(open_store):
    store = await open_store()
    for value in b"123":
        store.commit(store.shelf("s").putting("k", bytes([value])))
        store.hasten()
    await store.close()

    assert await (await open_store()).shelf("s").get("k") == b"3"


async def test_a_shelf_takes_any_key_and_keeps_what_was_put_last(store):
    shelf, other = store.shelf("s"), store.shelf("s.2")
    await other.put("a", b"other")
    await store.commit(store.together(*(shelf.putting(key, key.encode()) for key in reversed(ODD))))

    assert list((await shelf.items()).items()) == [(key, key.encode()) for key in ODD]
    assert await asyncio.gather(*map(shelf.get, [*ODD, "none"])) == [*map(str.encode, ODD), None]

    await shelf.put("é", b"again")
    await store.commit(store.together(shelf.trimming(3), shelf.updating("$set", lambda _: None)))
    assert [await shelf.items(), await other.items()] == [{"": b"", "é": b"again"}, {"a": b"other"}]


async def test_no_update_of_a_shelf_is_lost_between_processes(open_store):
    async def count(store):
        return [await store.commit(store.shelf("s").updating("k", counted)) for _ in range(4)]

    counts = await asyncio.gather(*[count(await open_store()) for _ in range(3)])

    assert sorted(int(each) for some in counts for each in some) == list(range(1, 13))


async def test_every_change_to_a_definition_is_a_revision(store):
    definitions = store.definitions
    saves = [mapping({"a": 1}), mapping({"a": 1}, "a new comment"), mapping({"a": True})]
    changes, versions = [], []
    assert await definitions.get("mapping", "m", 2) is None
    for definition in saves:
        changes += await store.commit(definitions.saving([definition]))
        versions.append(await definitions.version())
    await store.commit(definitions.archiving([("mapping", "m"), ("mapping", "none")]))

    assert [(saved.revision, saved.change) for saved in changes] == [(1, "added"), (1, "unchanged"), (2, "changed")]
    assert [await definitions.get("mapping", "m", version) for version in versions] == saves
    assert [await definitions.version_of("mapping", "m", revision) for revision in (1, 2, 3)] == [*versions[1:], None]
    assert await definitions.revisions("mapping", "m") == saves[1:]
    assert await definitions.get("mapping", "m") is None
    assert await definitions.current() == []
    assert [await definitions.archived("mapping"), await definitions.archived("agent")] == [saves[2:], []]


async def test_definitions_saved_at_once_each_get_a_version_that_all_see(open_store):
    first, second = await open_store(), await open_store()
    assert await first.definitions.get("mapping", "m") is None
    saved = await asyncio.gather(
        *(each.commit(each.definitions.saving([mapping({"a": n})])) for n, each in enumerate([first, second]))
    )
    others = [mapping({}, name="m.2"), replace(mapping({}), kind="agent")]
    await second.commit(second.definitions.saving(others))

    assert sorted(each.revision for (each,) in saved) == [1, 2]
    assert await first.definitions.version() == await first.definitions.version_of("mapping", "m", 2) == 4
    assert (await first.definitions.get("mapping", "m")).revision == 2
    assert [each.name for each in await first.definitions.current()] == ["m", "m", "m.2"]
    assert await first.definitions.current("agent") == others[1:]


async def test_the_audit_log_is_filtered_paged_and_expired(store):
    deeds = [
        Deed("a", 1.0, "ann", "", "runs.start", "w", {"$n": 1}),
        Deed("b", 2.0, "bob", "t", "runs.cancel", "w", {}),
        Deed("c", 3.0, "ann", "", "secrets.set", "s", {}),
    ]
    await asyncio.gather(*(store.commit(store.audit.noting(deed)) for deed in deeds))
    await store.commit(store.audit.noting(refused := deeds[0]._replace(error="denied")))

    async def ids(limit=9, **where):
        return "".join(deed.id for deed in await store.audit.find(DeedFilter(**where), limit))

    assert await store.audit.find(DeedFilter(before="b"), 9) == [refused]
    assert [await ids(2), await ids(user="ann"), await ids(action="runs."), await ids(subject="s")] == [
        *("cb", "ca", "ba", "c")
    ]
    await store.commit(store.audit.expiring(2.0))
    assert await ids() == "cb"
    await store.commit(store.audit.expiring(9.0))
    assert await ids() == ""


async def test_a_file_from_a_newer_version_is_refused_untouched(tmp_path):
    await SqliteStore(tmp_path).close()
    db = sqlite3.connect(tmp_path / "flowmill.db")
    db.execute("PRAGMA user_version=999")
    db.close()
    before = (tmp_path / "flowmill.db").read_bytes()

    with pytest.raises(FlowmillError, match="upgrade Flowmill"):
        SqliteStore(tmp_path)
    assert (tmp_path / "flowmill.db").read_bytes() == before


async def test_a_commit_at_once_keeps_its_place_and_a_write_that_fails_fails_alone(store):
    shelf = store.shelf("order")

    def refuse(old):
        raise ValueError("no")

    def adding(letter):
        return shelf.updating("key", lambda old: (old or b"") + letter)

    first, second = store.commit(adding(b"a")), store.commit(adding(b"b"), at_once=True)
    failed = store.commit(shelf.updating("key", refuse), at_once=True)
    last = store.commit(adding(b"c"), at_once=True)

    assert [await first, await second, await last, await shelf.get("key")] == [b"a", b"ab", b"abc", b"abc"]
    with pytest.raises(ValueError, match="no"):
        await failed


@pytest.mark.parametrize("by", ["this process", "another"])
async def test_a_read_that_is_often_repeated_sees_each_commit_at_once_and_nothing_before_it(open_store, by):
    store = await open_store()
    writer = store if by == "this process" else await open_store()
    shelf, definitions = writer.shelf("s"), writer.definitions

    async def read():
        return await store.shelf("s").get("k"), await store.shelf("s").first(1), await store.definitions.version()

    for write, expected in [
        (shelf.putting("k", b"1"), (b"1", ["k"], 0)),
        (shelf.updating("k", counted), (b"2", ["k"], 0)),
        (definitions.saving([mapping({})]), (b"2", ["k"], 1)),
        (definitions.archiving([("mapping", "m")]), (b"2", ["k"], 2)),
        (shelf.deleting("k"), (None, [], 2)),
        (shelf.putting("j", b""), (None, ["j"], 2)),
        (shelf.trimming(0), (None, [], 2)),
    ]:
        before, landing = await read(), writer.commit(write)
        if writer.hasten():
            assert await read() == before
        await landing
        assert await read() == await read() == expected
