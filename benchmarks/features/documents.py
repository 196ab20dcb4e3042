"""Stored documents. The bare form is JSON in sqlite3 with the one index that fits, and numpy for vectors."""

import re
import sqlite3
from base64 import b64decode
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np
import orjson

from benchmarks.features import data
from benchmarks.features.jobs import Job, Values, define_workflow, feature, operation, turns, workflow
from benchmarks.features.site import Site
from benchmarks.harness import expect

EMBEDDER = {"name": "openai", "model": "text-embedding-3-small"}
EMBEDDED = {"embed-vector": True, "embed-selector": "$.get('text')"}


def store(site: Site, values: list[Any], name: str = "bare") -> sqlite3.Connection:
    database = sqlite3.connect(site.path(f"{name}.db"))
    database.execute("CREATE TABLE IF NOT EXISTS documents (id INTEGER PRIMARY KEY, value TEXT)")
    with database:
        rows = ((each["id"], orjson.dumps(each).decode()) for each in values)
        database.executemany("INSERT OR REPLACE INTO documents VALUES (?, ?)", rows)
    return database


def writing(action: str, name: str, **config: Any) -> list[Values]:
    task = {"type": "document", "name": "write", "config": {"action": action, **config}, "connector": EMBEDDER}
    outputs = {"result": "[each['value']['id'] for each in $.get('documents')]"}
    return [task | {"document_name": name, "documents": {"items": "$.get('items')"}, "outputs": outputs}]


async def collection(site: Site, items: list[Any], **config: Any) -> str:
    name = f"found{next(turns)}"
    run = await site.mill.run(await define_workflow(site, writing("bulk-save", name, **config)), {"items": items})
    expect(name, "error", run.error, None)
    return name


async def embedded(site: Site, texts: list[str]) -> Any:
    replies = [await site.post("/v1/embeddings", {"input": texts[at : at + 512]}) for at in range(0, len(texts), 512)]
    return np.array([np.frombuffer(b64decode(each["embedding"]), "<f4") for reply in replies for each in reply["data"]])


def passages(count: int, length: int = 60) -> list[Values]:
    return [{"id": at, "text": text} for at, text in enumerate(data.texts(count, length))]


def ids(found: Any) -> list[int]:
    return [each["value"]["id"] for each in (found["documents"] if isinstance(found, dict) else found)]


def saved(site: Site, items: list[Values], name: str) -> list[int]:
    with closing(store(site, items, name)):
        return [item["id"] for item in items]


@feature(500, "nested documents")
async def save_documents(site: Site, n: int) -> Job:
    items, tasks = data.orders(n), writing("bulk-save", "f'saved{$.(turn)}'")
    return await workflow(site, tasks, {"items": items}, lambda: saved(site, items, f"bare{next(turns)}"))


@feature(300, "nested documents")
async def update_documents(site: Site, n: int) -> Job:
    items = [order | {"metadata": {"key": order["id"]}} for order in data.orders(n)]
    tasks = writing("bulk-update", await collection(site, items), **{"force-update": True})
    return await workflow(site, tasks, {"items": items}, lambda: saved(site, items, "bare"), warm=True)


@feature(200, "texts")
async def embed_documents(site: Site, n: int) -> Job:
    items = passages(n)

    async def bare() -> list[int]:
        vectors = await embedded(site, [item["text"] for item in items])
        with closing(store(site, items, f"bare{next(turns)}")) as database, database:
            database.execute("CREATE TABLE vectors (vector BLOB)")
            database.executemany("INSERT INTO vectors VALUES (?)", ((each.tobytes(),) for each in vectors))
        return [item["id"] for item in items]

    return await workflow(site, writing("bulk-save", "f'embedded{$.(turn)}'", **EMBEDDED), {"items": items}, bare)


def _search(name: str, filter: Values, sort: str, where: str, order: str) -> None:
    @feature(1000, "stored, 50 found", name)
    async def make(site: Site, n: int) -> Job:
        kept = await collection(site, orders := data.orders(n))
        database = store(site, orders)
        database.create_function("regexp", 2, lambda pattern, text: bool(re.search(pattern, text)))
        database.execute("CREATE INDEX totals ON documents (json_extract(value, '$.total'))")
        query = f"SELECT value FROM documents WHERE {where} ORDER BY {order} LIMIT 50"

        def bare() -> Any:
            return [{"value": orjson.loads(value)} for (value,) in database.execute(query)]

        words = ["documents", "search", kept, "--filter", orjson.dumps(filter).decode(), "--sort", sort, "--limit", 50]

        def call(door: Any) -> Any:
            return door.documents.search(kept, filter=filter, sort=[sort], limit=50)

        return operation(site, call, words, bare, seen=ids, warm=True)


_search(
    "filter-and-sort",
    {"value.customer.address.city": {"$in": ["Oslo", "東京"]}, "value.lines.count": {"$gte": 8}},
    "value.total:desc",
    "json_extract(value, '$.customer.address.city') IN ('Oslo', '東京') AND EXISTS"
    " (SELECT 1 FROM json_each(documents.value, '$.lines') l WHERE json_extract(l.value, '$.count') >= 8)",
    "json_extract(value, '$.total') DESC",
)
_search(
    "filter-by-pattern",
    {"value.note": {"$regex": "zo.?fen\\b"}},
    "value.customer.name",
    "json_extract(value, '$.note') REGEXP 'zo.?fen\\b'",
    "json_extract(value, '$.customer.name'), id",
)


def keyword_search(items: list[Values]) -> Callable[[str], list[tuple[int, float]]]:
    """The places of the best 50 for any of a query's words, with scores up to 1."""
    database = sqlite3.connect(":memory:")
    database.execute("CREATE VIRTUAL TABLE words USING fts5 (text)")
    database.executemany("INSERT INTO words (rowid, text) VALUES (:id, :text)", items)

    def search(query: str) -> list[tuple[int, float]]:
        match = " OR ".join(set(query.split()))
        found = database.execute("SELECT rowid, bm25(words) FROM words(?) ORDER BY 2 LIMIT 50", [match]).fetchall()
        return [(at, score / found[0][1]) for at, score in found]

    return search


def _by_meaning(name: str, hybrid: bool) -> None:
    @feature(300, "stored, 10 found", name)
    async def make(site: Site, n: int) -> Job:
        """The query is one of the texts, which must come first. With `hybrid` the bare form asks FTS5 too."""
        kept = await collection(site, items := passages(n), **EMBEDDED)
        vectors, query = await embedded(site, [item["text"] for item in items]), items[n // 2]["text"]
        worded = keyword_search(items) if hybrid else None

        async def bare() -> Any:
            [wanted] = await embedded(site, [query])
            scores = vectors @ wanted
            for at, score in worded(query) if worded else ():
                scores[at] += score
            return [{"value": items[at]} for at in np.argsort(-scores)[:10]]

        words = ["documents", "search", kept, "--query", query, *["--hybrid"] * hybrid]

        def call(door: Any) -> Any:
            return door.documents.search(kept, query=query, hybrid=hybrid)

        return operation(site, call, words, bare, seen=lambda found: (ids(found)[0], len(ids(found))), warm=True)


_by_meaning("vector-search", False)
_by_meaning("hybrid-search", True)


@feature(10, "files of 10 sections")
async def sync_documents(site: Site, n: int) -> Job:
    texts = iter(data.texts(10 * n, 60))
    for number in range(n):
        site.path(f"pages/{number}.md").write_text("".join(f"## Part {at}\n\n{next(texts)}\n\n" for at in range(10)))

    async def bare() -> int:
        chunks = [chunk for path in site.path("pages").iterdir() for chunk in path.read_text().split("## ")[1:]]
        vectors = await embedded(site, chunks)
        items = [{"id": at, "text": chunk, "vector": vectors[at].tobytes().hex()} for at, chunk in enumerate(chunks)]
        return len(saved(site, items, f"bare{next(turns)}"))

    task = {"type": "document", "name": "sync", "config": {"action": "sync", "from": "data/pages/"}}
    task |= {"connector": EMBEDDER, "document_name": "f'synced{$.(turn)}'", "outputs": {"result": "$['embedded']"}}
    return await workflow(site, [task], {}, bare)
