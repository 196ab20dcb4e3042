"""What every back end promises about documents."""

import asyncio
import re
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta, timezone

import pytest

from flowmill.core.codec import encode
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings
from flowmill.stores import opening
from flowmill.stores.documents import Embedding, Put
from tests.support.mongo import mongo_url

NOON = datetime(2026, 6, 1, 12)
SAMPLES = {
    "number": {"x": 5},
    "float": {"x": 5.0},
    "text": {"x": "5"},
    "true": {"x": True},
    "one": {"x": 1},
    "null": {"x": None},
    "missing": {},
    "list": {"x": [1, 9]},
    "empty": {"x": []},
    "rows": {"x": [{"y": 1, "z": 2}, {"y": 2, "z": 1}]},
    "moment": {"x": NOON},
    "iso": {"x": NOON.isoformat()},
    "odd": {"sport:competition": {"@id": "Urn:1"}},
}


@pytest.fixture(params=["sqlite", "mongo"])
async def open_store(request, tmp_path):
    """Each call is another process on the same store."""
    async with AsyncExitStack() as stack:
        url = stack.enter_context(mongo_url()) if request.param == "mongo" else ""

        async def open_one():
            store = await opening.open_store(Settings(tmp_path, store=url))
            stack.push_async_callback(store.close)
            return store

        yield open_one


@pytest.fixture
async def store(open_store):
    return await open_store()


async def put(store, *puts):
    return await store.commit(store.documents.putting(puts))


def but(*labels):
    return " ".join(label for label in SAMPLES if label not in labels)


FILTERS = [
    ({"value.x": 5}, "number float"),
    ({"value.x": 1}, "one list"),
    ({"value.x": True}, "true"),
    ({"value.x": [1, 9]}, "list"),
    ({"value.x": None}, "null missing odd"),
    ({"value.x": {"$ne": 5}}, but("number", "float")),
    ({"value.x": {"$nin": [None, 9]}}, but("null", "missing", "odd", "list")),
    ({"value.x": {"$in": ["5", 9]}}, "text list"),
    ({"value.x": {"$in": [*range(9, 40_000), "5"]}}, "text list"),
    ({"value.x": {"$exists": False}}, "missing odd"),
    ({"value.x": {"$gt": 1}}, "number float list"),
    ({"value.x": {"$gt": 2, "$lt": 4}}, "list"),
    ({"value.x": {"$elemMatch": {"$gt": 2, "$lt": 4}}}, ""),
    ({"value.x": {"$gt": None}}, ""),
    ({"value.x": {"$lte": NOON.replace(tzinfo=UTC)}}, "moment"),
    ({"value.x": datetime(2026, 6, 1, 14, tzinfo=timezone(timedelta(hours=2)))}, "moment"),
    ({"value.x": {"$lt": "2027"}}, "iso"),
    ({"value.x.y": 1, "value.x.z": 1}, "rows"),
    ({"value.x": {"$elemMatch": {"y": 1, "z": 1}}}, ""),
    ({"value.x": {"z": 2, "y": 1}}, "rows"),
    ({"value.x.1": 9}, "list"),
    ({"value.x": {"$all": [9, 1]}}, "list"),
    ({"value.x": {"$size": 0}}, "empty"),
    ({"value.x": {"$type": ["date", "bool"]}}, "true moment"),
    ({"value.x": {"$not": {"$gte": 5}}}, but("number", "float", "list")),
    ({"$or": [{"value.x": "5"}, {"metadata.label": "one"}]}, "text one"),
    ({"$nor": [{"value.x": {"$exists": True}}, {"metadata": {"label": "odd"}}]}, "missing"),
    ({"value.sport:competition.@id": {"$regex": "^urn", "$options": "i"}}, "odd"),
    ({"name": {"$regex": "^sam"}, "value.x": "5"}, "text"),
    ({"value.x": {"$regex": "^55?$"}}, "text"),
    ({"value.x": {"$regex": "^5|^20"}}, "text iso"),
    ({"$or": [{"value.x": n} for n in range(9, 1500)]}, "list"),
    ({"$nor": [{"value.x": n} for n in range(9, 1500)]}, but("list")),
    ({"$or": [{"value.x": {"$nin": [*range(5, 20)]}}] * 150}, but("number", "float", "list")),
    ({"document_id": None}, ""),
]


@pytest.mark.parametrize("others", [0, 100], ids=["few", "many"])
async def test_filters_follow_mongodb(store, others):
    await put(store, *[Put("other", {})] * others, *(Put("sample", v, {"label": k}) for k, v in SAMPLES.items()))

    for filters, expected in FILTERS:
        found = await store.documents.find(filters)
        assert " ".join(each["metadata"]["label"] for each in found if each["name"] == "sample") == expected, filters


async def test_sorts_put_missing_first_and_keep_ties_in_order(store):
    await put(store, *(Put("sample", value, {"label": label}) for label, value in SAMPLES.items()))

    async def order(direction):
        return " ".join(each["metadata"]["label"] for each in await store.documents.find({}, (("value.x", direction),)))

    assert await order(1) == "empty null missing odd one list number float iso text rows true moment"
    assert await order(-1) == "moment true rows text iso list number float one null missing odd empty"


@pytest.mark.parametrize(
    ("filters", "code", "words"),
    [
        ({"a": {"$exist": True}}, "unknown-operator", "'$exists'"),
        ({"$orr": [{}]}, "unknown-operator", "'$or'"),
        ({"a": {"$in": None}}, "bad-filter", "needs a list"),
        ({"$or": []}, "bad-filter", "at least one"),
        ({"a": {"$regex": "("}}, "bad-filter", "not valid"),
        ({"a": {"$type": "strng"}}, "bad-filter", "'string'"),
        ({"value": {"$regex": "^(a|aa)+$"}}, "regex-too-slow", "took more than"),
    ],
)
async def test_a_bad_filter_says_what_is_wrong(store, filters, code, words, monkeypatch):
    monkeypatch.setattr("flowmill.stores.filters.REGEX_SECONDS", 0.02)
    await put(store, Put("note", "a" * 60 + "!"))

    with pytest.raises(FlowmillError, match=re.escape(words)) as raised:
        await store.documents.find(filters)
    assert raised.value.code == code


async def test_a_document_comes_back_as_it_was_written(store):
    value = {"title": "T", "at": NOON, "text": NOON.isoformat(), "big": 2**80, "rows": [1, None]}
    [written] = await put(store, Put("note", value))

    assert await store.documents.find({"document_id": written["_id"]}) == [written]
    assert (written["value"], written["title"], written["metadata"]) == (value, "T", {})
    assert re.fullmatch("[0-9a-f]{24}", written["_id"])
    assert abs(datetime.now(UTC).replace(tzinfo=None) - written["created"]) < timedelta(minutes=1)


async def test_a_replaced_document_keeps_its_id_creation_and_metadata(store):
    [old] = await put(store, Put("note", {"a": 1}, {"k": 1}))
    [new] = await put(store, Put("note", {"b": 2}, None, {"_id": old["_id"]}))

    assert new == old | {"value": {"b": 2}, "updated": new["updated"]}
    assert new["updated"] > old["updated"]
    assert await store.documents.find({}) == [new]


async def test_an_unchanged_document_is_written_only_by_force(store):
    [old] = await put(store, Put("note", {"a": 1, "b": 2}, {"x": 1, "y": 2}))
    same = Put("note", {"b": 2, "a": 1}, {"y": 2, "x": 1}, "same-metadata")

    assert await put(store, same) == [old]
    assert (await put(store, same._replace(force=True)))[0]["updated"] > old["updated"]


async def test_content_identifies_a_document_when_asked(store):
    puts = [Put("row", value, {}, "same-content") for value in [*range(100), [1], {"$in": [1]}, "x" * 500, None]]

    assert await put(store, *puts) == await put(store, *puts)
    assert await store.documents.count({}) == 104


async def test_upserts_from_several_processes_make_one_document(open_store):
    stores = [await open_store() for _ in range(3)]
    writes = [Put("count", {"key": n % 5}, {"n": n}, {"name": "count", "value.key": n % 5}) for n in range(60)]

    await asyncio.gather(*(put(stores[n % 3], write) for n, write in enumerate(writes)))

    assert await stores[0].documents.count({}) == 5


async def test_a_write_that_fails_leaves_nothing(store):
    with pytest.raises(FlowmillError, match="unstorable-value"):
        await put(store, Put("note", 1), Put("note", object()))
    assert await store.documents.count({}) == 0


async def test_delete_gives_what_it_removed(store):
    written = await put(store, *(Put("row", n) for n in range(200)))

    assert await store.commit(store.documents.deleting({"value": {"$gte": 3}})) == written[3:]
    assert await store.documents.find({"value": {"$gte": 0}}) == written[:3]


async def test_a_range_of_lists_keeps_an_empty_one_when_sorted(store, monkeypatch):
    monkeypatch.setattr("flowmill.stores.sqlite.document_query.SOME", 1)
    await put(store, *[Put("row", [])] * 70)

    assert len(await store.documents.find({"value": {"$gte": []}}, (("value", 1),), 3)) == 3


async def test_values_that_bson_lacks_come_back_exactly(store):
    deep = []
    for _ in range(300):
        deep = [deep]
    odd = {"z": (1, {2}), 7: -(2**200), "$set": NOON.replace(microsecond=1), "a.b": "\ud800\0", "": -0.0, "deep": deep}
    values = [odd, {"blob": b"x" * 17_000_000}, *range(70)]
    written = await put(store, *(Put("né", value, {"$n": n, "\ud800": n}) for n, value in enumerate(values)))

    for n in (0, 1):
        found = await store.documents.find({"name": "né", "metadata.\ud800": n}, (("value.z", 1),))
        assert encode(found) == encode([written[n]])
    assert await store.documents.count({"value.$set": {"$gt": NOON}}) == 1
    assert len(await store.commit(store.documents.deleting({"name": "né"}))) == 72


@pytest.mark.parametrize("replaces", ["same-metadata", "same-content"])
async def test_processes_that_write_the_same_documents_at_once_add_each_once(open_store, replaces):
    stores = [await open_store() for _ in range(3)]
    puts = [Put("row", n % 4, {"n": n % 4}, replaces) for n in range(8)]

    first, *others = await asyncio.gather(*(put(store, *puts) for store in stores))

    assert others == [first, first]
    assert await stores[0].documents.find({}) == first[:4]


async def test_an_index_that_is_begun_during_writes_misses_none(open_store):
    reader, writer = await open_store(), await open_store()
    await put(writer, *[Put("row", {"a": 1, "b": 1, "c": 1})] * 70)

    async def write():
        for _ in range(12):
            await put(writer, Put("row", {"a": 2, "b": 2, "c": 2}))

    async def count():
        return [await reader.documents.count({"name": "row", f"value.{path}": 2}) for path in "abc"]

    await asyncio.gather(write(), count())
    assert await count() == [12, 12, 12]


async def test_whoever_follows_the_changes_misses_none(open_store):
    reader, *writers = [await open_store() for _ in range(3)]
    embeddings, seen = reader.documents.embeddings, {}

    def embedded(n):
        return Put("row", n, embedding=Embedding("model", n.to_bytes(4), str(n), ""))

    async def write(store, numbers, at_once):
        for start in range(0, len(numbers), at_once):
            await put(store, *map(embedded, numbers[start : start + at_once]))

    await put(reader, embedded(0))
    [space], position = await embeddings.spaces(None), 0
    writing = asyncio.gather(write(writers[0], range(1, 7), 1), write(writers[1], range(7, 207), 100))
    while not writing.done() or position < await embeddings.head(space):
        for change in await embeddings.changes(space, position, 50):
            position, seen[change.number] = change.sequence, int.from_bytes(change.vector)
    await writing

    assert sorted(seen.values()) == list(range(207))
