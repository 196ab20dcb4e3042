"""MongoDB gives the documents that SQLite gives, and its indexes spare it the scan."""

import asyncio
import os
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from unittest.mock import patch

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from flowmill.core.codec import encode
from flowmill.core.settings import Settings
from flowmill.stores.documents import Put
from flowmill.stores.opening import open_store
from tests.support import filters as drawn
from tests.support.mongo import database_of, mongo_url, server_url

EXAMPLES = int(os.environ.get("FLOWMILL_TEST_EXAMPLES", "0"))
"""Set it for a longer run, on examples that differ each time."""
queries = st.tuples(drawn.filters, drawn.sorts, st.sampled_from([None, 1, 3]), st.sampled_from([0, 0, 2]))
targets = st.sampled_from(["nothing", "same-metadata", "same-content"]) | drawn.filters.filter(bool)
puts = st.builds(lambda document, target: Put(*document, target), drawn.documents, targets)


def contents(documents):
    return [encode([each["name"], each["value"], each["metadata"]]).hex() for each in documents]


async def answers(store, first, later, gone, asked):
    documents, given = store.documents, []
    await store.commit(documents.putting([Put(*each) for each in first]))
    for write in (documents.putting(later), documents.deleting(gone), None):
        for filters, sort, limit, offset in asked if write is None else asked[:2]:
            numbers = sorted(await documents.numbers(filters))
            given += [
                contents(await documents.find(filters, sort, limit, offset)),
                await documents.count(filters),
                contents((await documents.among(numbers[::-1], asked[0][0], 2)).values()),
            ]
        given.append(contents(await store.commit(write)) if write else await documents.collections())
    return given


def test_random_filters_and_sorts_give_what_sqlite_gives():
    server_url()
    from flowmill.stores.mongo import document_indexes, document_query

    @settings(
        max_examples=EXAMPLES or 5,
        derandomize=not EXAMPLES,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    @given(
        st.lists(drawn.documents, min_size=8, max_size=16),
        st.lists(puts, min_size=2, max_size=6),
        drawn.filters.map(lambda filters: {"value.b": {"$exists": True}} | filters),
        st.lists(queries, min_size=6, max_size=10),
        st.sampled_from([(256, 1024), (256, 1024), (2, 3)]),
    )
    def compare(first, later, gone, asked, room):
        async def check(home, url):
            async with AsyncExitStack() as stack:
                stores = [await open_store(Settings(home, store=each)) for each in ("", url)]
                for store in stores:
                    stack.push_async_callback(store.close)
                on_sqlite, on_mongo = [await answers(store, first, later, gone, asked) for store in stores]
                assert on_mongo == on_sqlite

        # Small limits, so that a few documents are enough for builds in steps, pages, and keys that overflow.
        with (
            tempfile.TemporaryDirectory() as home,
            mongo_url() as url,
            patch.multiple(document_query, FEW=1, PAGE=6),
            patch.multiple(document_indexes, STEP=10, MOST_KEYS=room[0], LONGEST_SORT_KEY=room[1]),
        ):
            asyncio.run(check(Path(home), url))

    compare()


INDEXED = [
    ({"name": "game", "value.n": 900}, ()),
    ({"value.n": 900}, ()),
    ({"name": "game", "metadata": {"n": 900}}, ()),
    ({"name": "game", "value.tags": {"$in": [900, -901]}}, ()),
    ({"name": "game", "value.n": {"$gte": 700, "$lt": 705}}, ()),
    ({"name": "game", "value.state": {"$ne": "done"}}, ()),
    ({"name": "game", "$or": [{"value.n": 900}, {"value.state": "new"}]}, ()),
    ({"name": "game"}, (("value.day", -1), ("value.n", 1))),
    ({"name": "game", "value.state": "done"}, (("value.n", 1),)),
    ({"name": "game", "value.n": 900}, (("value.n", 1),)),
    ({"name": "game", "value.n": {"$gt": 600}}, (("value.n", 1),)),
    ({"name": "game", "value.n": {"$lte": 400}}, (("value.n", -1),)),
]


async def test_a_repeated_query_does_not_go_through_the_collection(tmp_path):
    rows = [{"n": n, "day": n // 10, "state": "done" if n < 1190 else "new", "tags": [n, -n]} for n in range(1200)]
    with mongo_url(fresh=True) as url:
        store, database = await open_store(Settings(tmp_path, store=url)), database_of(url)
        try:
            await store.commit(store.documents.putting([Put("game", row, {"n": row["n"]}) for row in rows]))
            for filters, sort in INDEXED:
                assert await store.documents.find(filters, sort, 5)
            database.command("profile", 2)
            for filters, sort in INDEXED:
                await store.documents.find(filters, sort, 5)
        finally:
            database.command("profile", 0)
            await store.close()
        reads = database["system.profile"].find({"command.find": "documents"}).sort("ts")
        examined = [max(read["keysExamined"], read["docsExamined"]) for read in reads]

    assert len(examined) == len(INDEXED)
    assert max(examined) < 50, examined
