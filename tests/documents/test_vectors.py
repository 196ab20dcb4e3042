"""Search by meaning: right under any filter and after any write, and never paid for twice."""

import asyncio
import shutil
from contextlib import ExitStack

import numpy as np
import pytest

from flowmill.core.caller import Caller
from flowmill.core.problem import FlowmillError
from flowmill.documents import Embed, Put
from flowmill.expressions.python import compile_expression
from flowmill.models import ModelChoice
from tests.support.mongo import mongo_url
from tests.support.provider import Say

TITLES = ["red apples", "green pears", "fast trains", "slow boats", "tall trees"]
BY_TITLE = Embed(selector=compile_expression("$.get('title')"))
SAVE = """
config: {action: bulk-update, embed-vector: true, embed-selector: "$.get('title')", force-update: true}
connector: {name: openai, command: invoke_embedding, model: small}
document_name: note
documents: {items: "$.get('items')"}
"""
SEARCH = """
config: {action: search, search-vector: true, search-limit: 2}
connector: {name: openai, command: invoke_embedding, model: small}
inputs: {name: note, search-query: "$.get('query')"}
"""
SMALL, LARGE = ModelChoice(model="openai/small"), ModelChoice(model="openai/large")

edge_only = pytest.mark.parametrize("backend", ["edge"], indirect=True)


@pytest.fixture(params=["edge", "server", "mongo-server"])
def backend(request):
    """Settings for the store and the index."""
    with ExitStack() as stack:
        settings = {"store": stack.enter_context(mongo_url())} if "mongo" in request.param else {}
        yield settings | (request.getfixturevalue("qdrant").settings if "server" in request.param else {})


def items(titles=TITLES):
    return [{"title": title, "metadata": {"n": n}} for n, title in enumerate(titles)]


def titles(documents):
    return [document["title"] for document in documents]


def paid(provider):
    texts = [text for request in provider.embeddings for text in request.texts]
    provider.requests.clear()
    return texts


@pytest.fixture
async def notes(run, provider):
    saved = await run(SAVE, items=items())
    assert paid(provider) == TITLES
    return saved


async def test_every_match_is_ranked_whatever_the_search_limit(run, notes):
    [found] = await run(SEARCH, query="tall trees")

    assert found == notes[-1] | {"similarity_score": pytest.approx(1)}
    assert len(await run(SEARCH, query="red green fast slow")) == 2


async def test_messages_are_searched_for_by_their_contents(run, notes, provider):
    messages = [{"role": "user", "content": "slow"}, {"role": "user", "content": [{"type": "text", "text": "boats"}]}]

    assert titles(await run(SEARCH, query=messages)) == ["slow boats"]
    assert paid(provider) == ["slow\nboats"]
    assert await run(SEARCH, query=None) == []


async def test_a_limit_may_be_far_more_than_there_is(mill, notes):
    assert len(await mill.documents.similar("boats", limit=10**15, threshold=-1)) == 5


async def test_only_new_text_is_paid_for(run, notes, provider):
    await run(SAVE, items=items([*TITLES[:4], "old oaks", "old oaks", "red apples"]))

    assert paid(provider) == ["old oaks"]


async def test_without_a_selector_the_value_is_embedded_as_json(mill, provider):
    await mill.documents.save("note", {"a": "b"}, embed=Embed())

    assert paid(provider) == ['{"a":"b"}']


async def test_a_change_beside_the_text_keeps_the_vector(mill, notes, provider):
    await mill.documents.upsert("note", {"title": "red apples", "status": "done"}, {"n": 0})

    [found] = await mill.documents.similar("apples", {"value.status": "done"})
    assert found["_id"] == notes[0]["_id"]
    assert paid(provider) == ["apples"]


async def test_a_changed_text_is_never_ranked_by_the_old_one(mill, notes, provider):
    await mill.documents.similar("apples")
    await mill.documents.upsert("note", {"title": "blue whales"}, {"n": 0})
    await mill.documents.upsert("note", ["no title for the selector"], {"n": 1})
    await mill.documents.delete({"metadata.n": 2})

    old, new = await asyncio.gather(*map(mill.documents.similar, ["apples pears trains", "whales"]))
    assert (old, titles(new)) == ([], ["blue whales"])
    assert paid(provider).count("blue whales") == 1


async def test_a_renamed_document_is_found_under_its_new_name(mill, notes):
    await mill.documents.put([Put("archive", notes[0]["value"], None, {"_id": notes[0]["_id"]})])

    assert await mill.documents.similar("apples", {"name": "note"}) == []
    assert titles(await mill.documents.similar("apples", {"name": "archive"}, embed=Embed(SMALL))) == ["red apples"]
    assert len(await mill.documents.similar("apples pears")) == 2


async def test_the_best_matches_are_found_under_any_filter(mill, provider, monkeypatch):
    monkeypatch.setattr("flowmill.documents.semantic.SELECTIVE", 20)
    monkeypatch.setattr("flowmill.documents.semantic.WIDEST", 200)
    vectors = np.random.default_rng(0).standard_normal((601, 16))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    scores = (vectors[:600] @ vectors[600]).tolist()
    provider.embed = lambda request: Say(vectors=[vectors[int(text)].tolist() for text in request.texts])
    rows = [{"title": str(n), "score": score, "lot": n % 10} for n, score in enumerate(scores)]
    await mill.documents.put([Put("row", row) for row in rows], BY_TITLE)

    for filters in [
        {},
        {"value.lot": 3},
        {"value.score": {"$lt": 0}},
        {"value.score": {"$lt": sorted(scores)[4]}},
        {"value.title": {"$regex": "7$"}},
        {"$or": [{"value.lot": {"$nin": [1, 2]}}, {"value.title": "11"}]},
        {"value.lot": 99},
    ]:
        expected = await mill.documents.search(filters, sort=["score", -1], limit=5)
        assert titles(await mill.documents.similar("600", filters, threshold=-1)) == titles(expected), filters


@edge_only
async def test_searches_and_writes_go_on_while_the_graph_is_built(mill, provider, monkeypatch, caplog):
    monkeypatch.setattr("flowmill.documents.index_edge.SCANNED", 500)
    vectors = np.random.default_rng(0).standard_normal((1000, 4096)).astype("f4")  # enough bytes for Edge to index
    provider.embed = lambda request: Say(vectors=[vectors[int(text)].tolist() for text in request.texts])
    await mill.documents.put([Put("row", str(n), {"n": n}) for n in range(700)], Embed())

    building, rounds = asyncio.create_task(mill.documents.optimize("row")), 0
    while not building.done():
        rounds += 1
        await mill.documents.upsert("row", str(700 + rounds), {"n": rounds}, embed=Embed())
        assert (await mill.documents.similar(str(700 + rounds)))[0]["metadata"] == {"n": rounds}
        await asyncio.sleep(0.1)

    [index] = mill.documents._indexes._indexes.values()
    assert (rounds > 1, index._shard.loose <= rounds, caplog.messages) == (True, True, [])
    for n in range(1, rounds + 1):
        assert (await mill.documents.similar(str(700 + n)))[0]["metadata"] == {"n": n}


async def test_two_processes_see_each_others_writes(mill, open_mill, notes):
    async with open_mill() as other:
        for writer, reader, title in [(mill, other, "whales"), (other, mill, "rockets"), (mill, other, "guitars")]:
            await writer.documents.upsert("note", {"title": title}, {"n": 0}, embed=BY_TITLE)
            assert titles(await reader.documents.similar("whales rockets guitars")) == [title]


@edge_only
async def test_an_index_is_kept_between_processes_and_rebuilt_if_lost(open_mill, tmp_path, monkeypatch):
    from flowmill.documents.index_edge import Shard

    applied, apply = [], Shard.apply
    monkeypatch.setattr(Shard, "apply", lambda self, changes: (applied.extend(changes), apply(self, changes)))

    async def vectors_loaded():
        applied.clear()
        async with open_mill() as mill:
            assert titles(await mill.documents.similar("boats")) == ["slow boats"]
        return len(applied)

    async with open_mill() as mill:
        await mill.documents.put([Put("note", item) for item in items()], BY_TITLE)
    folder = tmp_path / "home" / "vectors"

    assert [await vectors_loaded(), await vectors_loaded()] == [5, 0]
    next(folder.glob("*/0/saved")).unlink()  # as a crash leaves it
    assert await vectors_loaded() == 5
    for file in folder.rglob("*.json"):
        file.write_text("broken")
    assert await vectors_loaded() == 5
    shutil.rmtree(folder)
    assert await vectors_loaded() == 5


@edge_only
async def test_an_index_may_be_deleted_while_it_is_open(mill, notes, tmp_path):
    await mill.documents.similar("boats")
    shutil.rmtree(tmp_path / "home" / "vectors")
    await mill.documents.save("note", {"title": "whales"}, embed=BY_TITLE)

    assert len(await mill.documents.similar("boats whales")) == 2


@pytest.mark.parametrize(("model", "dimensions"), [("large", 1536), ("twin", 768), ("small", 1536)])
async def test_p22_another_model_is_refused_until_the_collection_is_empty(
    run, mill, notes, provider, model, dimensions
):
    provider.dimensions = dimensions
    save, search = SAVE.replace("small", model), SEARCH.replace("small", model)

    for error in [await run(save, items=items(["whales"])), await run(search, query="boats")]:
        assert error.code == "embedding-model-changed"
        assert "openai/small (768 dimensions)" in error.cause
        assert f"with openai/{model}" in error.cause
        assert f"flowmill documents reindex note --model openai/{model}" in error.fix
    provider.dimensions = 768
    assert titles(await run(SEARCH, query="apples")) == ["red apples"]

    await mill.documents.delete({"name": "note"})
    provider.dimensions = dimensions
    await run(save, items=items(["whales"]))
    assert titles(await run(search, query="whales")) == ["whales"]


async def test_p23_fewer_vectors_than_texts_stores_nothing(run, mill, provider):
    provider.embed = lambda request: Say(vectors=[[1.0, 0.0]])

    assert (await run(SAVE, items=items())).code == "embedding-count"
    assert await mill.documents.names() == []


async def test_a_failed_bulk_write_keeps_the_chunks_it_paid_for(install, mill, provider, monkeypatch):
    monkeypatch.setattr("flowmill.documents.texts.CHUNK", 2)
    provider.script_embeddings(None, Say(status=400))
    failed = await mill.run(await install(SAVE), {"items": items()})
    assert failed.error
    assert paid(provider) == TITLES[:4]

    await mill.runs.resume(failed.id)

    assert paid(provider) == TITLES[2:]
    assert await mill.documents.count() == 5


async def test_reindex_resumes_and_leaves_the_old_model_working_until_done(
    mill, notes, provider, monkeypatch, backend, request
):
    monkeypatch.setattr("flowmill.documents.service.CHUNK", 2)
    provider.script_embeddings(None, Say(status=400))
    with pytest.raises(FlowmillError):
        await mill.documents.reindex("note", LARGE)
    await mill.documents.upsert("note", {"title": "whales"}, {"n": 0}, embed=BY_TITLE)
    assert titles(await mill.documents.similar("whales")) == ["whales"]
    assert provider.embeddings[-1].model == "small"
    paid(provider)

    reports = []
    collection = await mill.documents.reindex("note", LARGE, Caller(reports.append))

    assert paid(provider) == ["whales", *TITLES[2:]]
    assert (collection, reports[-1].done == reports[-1].total) == (("note", 5, 5, "openai/large"), True)
    assert titles(await mill.documents.similar("pears apples", embed=Embed(LARGE))) == ["green pears"]
    kept = await request.getfixturevalue("qdrant").names() if backend else [*(mill.settings.home / "vectors").iterdir()]
    assert len(kept) == 1


async def test_reindex_takes_in_writes_made_meanwhile(mill, notes, monkeypatch):
    monkeypatch.setattr("flowmill.documents.service.CHUNK", 1)
    reindexing = asyncio.create_task(mill.documents.reindex("note", LARGE))
    for title in ["whales", "rockets", "guitars"]:
        await mill.documents.upsert("note", {"title": title}, {"n": 0})
        await mill.documents.similar(title)
    await reindexing

    assert titles(await mill.documents.similar("apples whales rockets guitars")) == ["guitars"]


async def test_reindex_names_the_nearest_collection(mill, notes):
    with pytest.raises(FlowmillError, match="write 'note'"):
        await mill.documents.reindex("notes", LARGE)
