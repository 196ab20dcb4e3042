"""Hybrid search finds by words what meaning misses, under any filter and after any write; a reranker orders it."""

import shutil

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from flowmill import Flowmill, FlowmillError
from flowmill.documents import Embed, Put
from flowmill.models import ModelChoice
from tests.support.provider import Say

SEARCH = """
config: {action: search, search-hybrid: true, threshold-docs: 2}
inputs: {name: "'note'", search-query: "$.get('query')"}
"""


@pytest.fixture(autouse=True)
def meaningless(provider):
    """Every text means the same, so only words can tell them apart."""
    provider.embed = lambda request: Say(vectors=[[1.0, 0.0]] * len(request.texts))


@pytest.fixture
async def notes(mill):
    texts = [*(f"the printer jams {n}" for n in range(120)), "jams give error E-4711", "東京の営業時間"]
    await mill.documents.put([Put("note", text, {"n": n}) for n, text in enumerate(texts)], Embed())


async def best(mill, query, filters=None, **options):
    return [each["value"] for each in await mill.documents.similar(query, filters, limit=1, hybrid=True, **options)]


async def test_words_are_found_under_filters_and_after_writes(each_backend, mill, notes, run, monkeypatch):
    first, second = await run(SEARCH, query="what is e-4711?")
    assert (first["value"], 0 <= second["score"] < first["score"] <= 1) == ("jams give error E-4711", True)
    assert await best(mill, "E-4711", {"metadata.n": 7}) == ["the printer jams 7"]

    await mill.documents.upsert("note", "now it is E-4711 too", {"n": 7})
    await mill.documents.delete({"metadata.n": 120})
    assert await best(mill, "E-4711", threshold=2) == ["now it is E-4711 too"]

    monkeypatch.setattr("flowmill.documents.ranking.SELECTIVE", 0)
    assert await best(mill, "printers jamming", {"metadata.n": {"$gt": 118}}, threshold=2) == ["the printer jams 119"]


async def test_a_query_is_only_words(mill, notes):
    for query in ['"4711', "NOT 4711", "text: 4711*", "NEAR(4711, ^x) OR", "4711\0'); --"]:
        assert await best(mill, query, threshold=2) == ["jams give error E-4711"]
    assert await best(mill, "*?!", threshold=2) == []
    assert await best(mill, "営業時間は", threshold=2) == ["東京の営業時間"]


async def test_the_index_is_rebuilt_at_no_charge_and_plain_search_has_none(mill, notes, paid):
    assert "score" not in (await mill.documents.similar("4711"))[0]
    assert not (mill.settings.home / "keywords").exists()
    await best(mill, "4711")
    shutil.rmtree(mill.settings.home / "keywords")
    paid()

    assert (await best(mill, "4711", threshold=2), paid()) == (["jams give error E-4711"], ["4711"])


async def test_a_hosted_reranker_orders_the_best(notes, provider, tmp_path):
    asked = []

    async def rerank(request):
        asked.append(body := await request.json())
        scores = [0.9 if text.endswith(" 3") else 0.1 for text in body["documents"]]
        results = [{"index": n, "relevance_score": score} for n, score in enumerate(scores)]
        return web.json_response({"id": "1", "results": results[::-1] if body["model"] == "whole" else results[1:]})

    app = web.Application()
    app.router.add_post("/{path:.*}", rerank)
    async with TestServer(app) as server:
        environ = provider.environ | {"COHERE_API_KEY": "key", "COHERE_BASE_URL": str(server.make_url(""))}
        async with Flowmill(home=tmp_path / "home", environ=environ, rerank_model="cohere/whole") as mill:
            assert await best(mill, "printer", rerank=True, threshold=2) == ["the printer jams 3"]
            assert (asked[0]["query"], len(asked[0]["documents"])) == ("printer", 30)
            for model, code in {"cohere/partial": "rerank-count", "openai/gpt-5": "cannot-rerank"}.items():
                with pytest.raises(FlowmillError, match=code):
                    await best(mill, "printer", rerank=ModelChoice(model=model))
