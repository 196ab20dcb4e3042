"""Filtered vector search through the Documents service, beside bare Qdrant Edge and qdrant-client's local mode.

Needs `pip install qdrant-client`. Prints one JSON line: for each filter, the median milliseconds of each, and
recall@10 against an exact ranking. Flowmill's time includes reading the documents; the others return only ids.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import qdrant_edge as edge

from flowmill.core.settings import Settings
from flowmill.documents import Documents, Embed, Put
from flowmill.expressions.python import compile_expression
from flowmill.models import Embeddings
from flowmill.stores.sqlite.store import SqliteStore

TOP = 10
BATCH = 5000
TOPICS = 200
# A filter is a field and how many values it has, so one document in that many matches. `area` follows the topic,
# which puts the matches far from most queries; the other fields are independent of the vectors.
FILTERS = {"none": None, "50%": ("half", 2), "10%": ("tenth", 10), "3%": ("thirtieth", 30)}
FILTERS |= {"1%": ("hundredth", 100), "0.1%": ("thousandth", 1000), "5% by topic": ("area", 20)}


class Precomputed:
    """Stands in for the models: a text is the number of its vector."""

    def __init__(self, vectors):
        self.vectors = vectors

    def embedding_model(self, choice):
        return "benchmark/precomputed"

    async def embed(self, choice, texts, caller, query=False):
        return Embeddings("benchmark/precomputed", [self.vectors[int(text)].tobytes() for text in texts])


def clustered(count, size, random):
    """As text embeddings are: topics of unequal size, each spread along a few directions, and a little noise."""
    weights = 1 / np.arange(10, 10 + TOPICS)
    topics = random.choice(TOPICS, count, p=weights / weights.sum())
    basis = random.standard_normal((64, size), np.float32) / 8
    latent = random.standard_normal((TOPICS, 64), np.float32)[topics]
    latent += 0.7 * random.standard_normal((count, 64), np.float32)
    vectors = latent @ basis + 0.2 * random.standard_normal((count, size), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), topics


async def flowmill(home, vectors, payloads):
    store, models = SqliteStore(home), Precomputed(vectors)
    documents = Documents(store, Settings(home), lambda: models)
    embed = Embed(selector=compile_expression("str($['n'])"))
    for start in range(0, len(payloads), BATCH):
        rows = enumerate(payloads[start : start + BATCH], start)
        await documents.put([Put("chunk", {"n": n, "text": "word " * 100, **payload}) for n, payload in rows], embed)
    await documents.optimize("chunk")

    async def search(query, field, value):
        filters = {"name": "chunk"} | ({f"value.{field}": value} if field else {})
        return [each["value"]["n"] for each in await documents.similar(str(query), filters, limit=TOP, threshold=-1)]

    async def close():
        await documents.close()
        await store.close()

    return search, close


def bare_edge(folder, vectors, payloads):
    folder.mkdir()
    config = edge.EdgeConfig(edge.EdgeVectorParams(vectors.shape[1], edge.Distance.Cosine), wal_enabled=False)
    shard = edge.EdgeShard.create(str(folder), config)
    for field in payloads[0]:
        shard.update(edge.UpdateOperation.create_field_index(field, edge.PayloadSchemaType.Integer))
    for start in range(0, len(payloads), BATCH):
        rows = enumerate(payloads[start : start + BATCH], start)
        shard.update(edge.UpdateOperation.upsert_points([edge.Point(n, vectors[n].tolist(), row) for n, row in rows]))
    shard.optimize()

    async def search(query, field, value):
        only = edge.Filter(must=[edge.FieldCondition(field, match=edge.MatchValue(value))]) if field else None
        request = edge.SearchRequest(edge.Query.Nearest(vectors[query].tolist()), TOP, filter=only)
        return [point.id for point in shard.search(request)]

    return search, shard.close


def local_mode(vectors, payloads):
    from qdrant_client import QdrantClient, models

    warnings.simplefilter("ignore")  # it warns that it is not meant for so many points
    client = QdrantClient(":memory:")
    client.create_collection("chunk", models.VectorParams(size=vectors.shape[1], distance=models.Distance.COSINE))
    client.upload_collection("chunk", vectors[: len(payloads)], payloads, range(len(payloads)), batch_size=BATCH)

    async def search(query, field, value):
        must = [models.FieldCondition(key=field, match=models.MatchValue(value=value))] if field else None
        only = must and models.Filter(must=must)
        points = client.query_points("chunk", vectors[query].tolist(), query_filter=only, limit=TOP, with_payload=False)
        return [point.id for point in points.points]

    return search


async def measure(search, asked, truths):
    await search(*asked[0])
    times, recalls = [], []
    for question, truth in zip(asked, truths, strict=False):
        start = time.perf_counter()
        found = await search(*question)
        times.append(time.perf_counter() - start)
        recalls.append(len(truth & set(found)) / len(truth) if truth else float(not found))
    return {"ms": round(statistics.median(times) * 1000, 2), "recall": round(statistics.mean(recalls), 3)}


async def main(options, folder):
    count, random = options.documents, np.random.default_rng(options.seed)
    vectors, topics = clustered(count + options.queries, options.dimensions, random)
    columns = {field: random.integers(kinds, size=count) for field, kinds in filter(None, FILTERS.values())}
    columns["area"] = topics[:count] % 20
    payloads = [{field: int(column[n]) for field, column in columns.items()} for n in range(count)]
    start = time.perf_counter()
    ours, close_ours = await flowmill(folder / "home", vectors, payloads)
    report = {"documents": count, "dimensions": options.dimensions, "load_s": round(time.perf_counter() - start, 1)}
    bare, close_bare = bare_edge(folder / "edge", vectors, payloads)
    local = local_mode(vectors, payloads)
    for label, condition in FILTERS.items():
        field, kinds = condition or (None, 1)
        asked = [(query, field, int(random.integers(kinds))) for query in range(count, len(vectors))]
        truths = []
        for query, _, value in asked:
            matches = np.flatnonzero(columns[field] == value) if field else np.arange(count)
            truths.append(set(matches[np.argsort(-(vectors[:count] @ vectors[query])[matches])[:TOP]].tolist()))
        row = report[label] = {
            "flowmill": await measure(ours, asked, truths),
            "edge": await measure(bare, asked, truths),
            "local_mode": await measure(local, asked[:3], truths),
        }
        row["times_faster_than_local_mode"] = round(row["local_mode"]["ms"] / row["flowmill"]["ms"], 1)
        row["times_edge"] = round(row["flowmill"]["ms"] / row["edge"]["ms"], 1)
    await close_ours()
    close_bare()
    print(json.dumps(report))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--dimensions", type=int, default=384)
    parser.add_argument("--queries", type=int, default=100, help="for each filter; local mode gets 3")
    parser.add_argument("--seed", type=int, default=1)
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(parser.parse_args(), Path(temporary)))
