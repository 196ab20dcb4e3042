"""SQLite's indexes: they give what a plain scan gives, and they spare the scan."""

import asyncio
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from flowmill.stores.documents import Put
from flowmill.stores.filter_keys import key, sort_key
from flowmill.stores.filters import parse
from flowmill.stores.sqlite import document_query
from flowmill.stores.sqlite.store import SqliteStore
from tests.support import filters as drawn

queries = st.tuples(drawn.filters, drawn.sorts, st.sampled_from([None, 1, 3]), st.sampled_from([0, 0, 2]))


@settings(max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(drawn.documents, min_size=4, max_size=12),
    st.lists(drawn.documents, max_size=4),
    st.lists(queries, min_size=3, max_size=6),
    st.sampled_from([1, 4, 2048]),
)
def test_indexes_give_what_a_scan_gives(first, later, asked, some):
    async def compare(documents):
        everything = await documents.find({})
        for filters, sort, limit, offset in asked:
            matches = list(filter(parse(filters).matches, everything))
            expected = sorted(matches, key=lambda each: sort_key(each, sort))[offset:][:limit]
            assert ids(await documents.find(filters, sort, limit, offset)) == ids(expected)
            assert await documents.count(filters) == len(matches)
            assert ids((await documents.among(await documents.numbers(filters), {}, 99)).values(), set) == ids(
                matches, set
            )

    async def check(home):
        store = SqliteStore(home)
        try:
            await store.commit(store.documents.putting([Put(*each) for each in first]))
            await compare(store.documents)
            await store.commit(store.documents.deleting({"value.b": {"$gte": 1}}))
            await store.commit(store.documents.putting([Put(*each, {"metadata": each[2]}) for each in later]))
            await compare(store.documents)
        finally:
            await store.close()

    with tempfile.TemporaryDirectory() as home, patch.multiple(document_query, FEW=1, SOME=some):
        asyncio.run(check(Path(home)))


def ids(documents, kind=list):
    return kind(document["_id"] for document in documents)


@given(*[st.integers() | st.floats(allow_nan=False) | st.integers(2**53 - 2, 2**53 + 4)] * 2)
def test_keys_order_numbers_exactly(a, b):
    assert (key(a) < key(b), key(a) == key(b)) == (a < b, a == b)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    async def fill(store):
        rows = [
            {"n": n, "day": n // 10, "state": "done" if n < 9990 else "new", "tags": [n, -n]} for n in range(10_000)
        ]
        await store.commit(store.documents.putting([Put("game", row, {"n": row["n"]}) for row in rows]))
        await store.close()

    home = tmp_path_factory.mktemp("home")
    asyncio.run(fill(SqliteStore(home)))
    return home


@pytest.mark.parametrize(
    ("filters", "sort"),
    [
        ({"name": "game", "value.n": 9000}, ()),
        ({"value.n": 9000}, ()),
        ({"name": "game", "metadata": {"n": 9000}}, ()),
        ({"name": "game", "value.tags": {"$in": [9000, -9001]}}, ()),
        ({"name": "game", "value.n": {"$gte": 7000, "$lt": 7005}}, ()),
        ({"name": "game", "value.state": {"$ne": "done"}}, ()),
        ({"name": "game", "$or": [{"value.n": 9000}, {"value.state": "new"}]}, ()),
        ({"name": "game"}, (("value.day", -1), ("value.n", 1))),
        ({"name": "game", "value.n": {"$gt": 6000}}, (("value.n", 1),)),
        ({"name": "game", "value.n": {"$lte": 4000}}, (("value.n", -1),)),
    ],
)
async def test_a_repeated_query_does_not_go_through_the_collection(home, filters, sort):
    store = SqliteStore(home)
    assert await store.documents.find(filters, sort, 5)
    db, steps = store._database.peek(lambda db: db), []
    db.set_progress_handler(lambda: steps.append(1), 1000)
    with patch.multiple(document_query, SOME=100):
        found = document_query.Query(db, parse(filters), sort).find(5)
    await store.close()

    assert found
    assert len(steps) < 10, "thousands of SQLite instructions, where a scan takes several for each document"
