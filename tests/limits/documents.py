"""docs/documents.md. Past a threshold the way of searching changes, and the answers must not."""

import sqlite3
from contextlib import asynccontextmanager, closing
from unittest.mock import patch

import numpy as np

from flowmill.documents import Embed
from flowmill.documents.keywords import match_for
from flowmill.documents.ranking import Ranking
from flowmill.stores.documents import Put
from tests.limits.limit import Refused, cap, limit, mill_in
from tests.limits.runs import synced
from tests.support.provider import Provider, Say


async def fill(mill, values):
    await mill.store.commit(mill.store.documents.putting([Put("a", value) for value in values]))


def indexes(mill):
    with closing(sqlite3.connect(mill.settings.home / "flowmill.db")) as db:
        return db.execute("SELECT count(*) FROM document_indexes WHERE scope = 'a'").fetchone()[0]


@limit(64, "an index was built")
async def documents_unindexed(size, folder):
    async with mill_in(folder) as mill:
        await fill(mill, [{"n": n} for n in range(size)])
        assert await mill.store.documents.count({"name": "a", "value.n": {"$gte": 60}}) == size - 60
        if indexes(mill):
            raise Refused("an index was built")


@cap(64)
async def indexes_of_a_collection(size, folder):
    async with mill_in(folder) as mill:
        await fill(mill, [{f"k{key}": n for key in range(size)} for n in range(100)])
        for key in range(size):
            assert await mill.store.documents.count({"name": "a", f"value.k{key}": {"$lt": 3}}) == 3
        return indexes(mill)


@limit(200, "no index", far=5000)
async def indexed_clauses(size, folder):
    async with mill_in(folder) as mill:
        await fill(mill, [{"n": n, "m": n} for n in range(300)])
        count = mill.store.documents.count
        assert await count({"name": "a", "$or": [{"value.n": n, "value.m": n} for n in range(size)]}) == min(size, 300)
        is_indexed = indexes(mill)
        assert await count({"name": "a", "$and": [{"value.n": {"$ne": n}} for n in range(size)]}) == max(300 - size, 0)
        if not is_indexed:
            raise Refused("no index")


async def matches(folder, text, pattern):
    async with mill_in(folder) as mill:
        await fill(mill, [{"text": text}])
        return await mill.store.documents.count({"value.text": {"$regex": pattern}})


@limit(10_000, "10,000")
async def filter_pattern(size, folder):
    assert await matches(folder, "a" * size, "a" * size) == 1


@limit(100_000, "100,000")
async def filter_repeats(size, folder):
    assert await matches(folder, "a" * 100_000, f"^a{{{size}}}") == 1


@limit(15, "1 s", over=40, far=4000)
async def filter_pattern_seconds(size, folder):
    """Each letter doubles the time."""
    assert await matches(folder, "a" * size + "!", "^(a|a)+$") == 0


@cap(100, cheap=True)
def query_terms(size, folder):
    terms = match_for(" ".join(f"w{number}" for number in range(size))).split(" OR ")
    assert terms[-1] == f'"w{size - 1}"'
    return len(terms)


async def chunking(size, folder):
    (folder / "a.txt").write_bytes(b"x" * size)
    assert await synced(folder, size) == 1


@limit(100_000, "100 to 100000", far=10**6)
async def largest_chunk(size, folder):
    await chunking(size, folder)


@limit(100, "100 to 100000", over=99, far=1)
async def smallest_chunk(size, folder):
    await chunking(size, folder)


@asynccontextmanager
async def embedded(folder, size, dimensions):
    """Gives a mill with `size` rows, and a check that a search finds the true best among the first so many."""
    vectors = np.random.default_rng(0).standard_normal((size + 1, dimensions)).astype("f4")
    scores = (vectors[:size] @ vectors[size] / np.linalg.norm(vectors[:size], axis=1)).tolist()

    async def check(filters, among):
        found = await mill.documents.similar(str(size), {"name": "a", **filters}, threshold=-1)
        assert [each["metadata"]["n"] for each in found] == sorted(range(among), key=lambda n: -scores[n])[:5]

    with Provider() as provider:
        provider.embed = lambda request: Say(vectors=[vectors[int(text)].tolist() for text in request.texts])
        async with mill_in(folder, provider.environ, embedding_model="openai/text-embedding-3-small") as mill:
            await mill.documents.put([Put("a", str(n), {"n": n}) for n in range(size)], Embed())
            yield mill, check


def refuse_graph(mill):
    (index,) = mill.documents._indexes._indexes.values()
    if index._building:
        raise Refused("a graph is built")


@limit(10_000, "a graph is built", far=20_000)
async def vectors_scanned(size, folder):
    async with embedded(folder, size, 16) as (mill, check):
        for _ in range(50):
            await check({}, size)
        refuse_graph(mill)


@limit(49, "a graph is built", far=51)
async def searches_before_a_graph(size, folder):
    async with embedded(folder, 10_001, 16) as (mill, check):
        for _ in range(size):
            await check({}, 10_001)
        refuse_graph(mill)


@limit(4000, "among the nearest of all", far=8000)
async def matches_ranked(size, folder):
    async with embedded(folder, 9000, 16) as (mill, check):
        await check({}, 9000)
        (index,) = mill.documents._indexes._indexes.values()
        with patch.object(index, "nearest", wraps=index.nearest) as nearest:
            await check({"metadata.n": {"$lt": size}}, size)
        if not nearest.call_args.args[2:]:
            raise Refused("among the nearest of all")


@cap(50)
async def hybrid_candidates(size, folder):
    async with embedded(folder, size, 16) as (mill, _):
        with patch.object(Ranking, "fused", autospec=True, side_effect=Ranking.fused) as fused:
            assert len(await mill.documents.similar(str(size), {"name": "a"}, threshold=-1, hybrid=True)) == 5
        return len(fused.call_args.args[1])
