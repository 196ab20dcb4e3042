"""Models that run in the process. The bare form is fastembed or mistral.rs, with the model already loaded."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.features import data
from benchmarks.features.documents import EMBEDDED, collection, embedded, ids, passages
from benchmarks.features.jobs import Job, feature, operation, workflow
from benchmarks.features.prompts import ASK_ONCE
from benchmarks.features.site import Site
from benchmarks.harness import Missing

EMBEDDING = "Xenova/all-MiniLM-L6-v2"
RERANKING = "cross-encoder/ms-marco-MiniLM-L6-v2"
CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
ONNX = "onnx/model.onnx"
RERANKED = 30
BRIEFLY = "Answer in one word."


@feature(2, "texts")
async def local_embedding(site: Site, n: int) -> Job:
    model, texts = _embedder(), data.texts(n)
    config = {"from": "$.get('texts')", "to": "f'data/{$.(turn)}.jsonl'", "embed": True}
    task = {"type": "batch", "name": "embed", "connector": {"model": f"local/{EMBEDDING}"}, "config": config}

    def bare() -> Path:
        rows = [{"output": each.tolist()} for each in model.embed(texts)]
        return data.write_lines(site.path("bare.jsonl"), rows)

    def seen(name: Any) -> list[int]:
        """Padding changes the last digits of a vector, but not which is its largest part."""
        return [row["output"].index(max(row["output"])) for row in data.read_lines(site.folder / name)]

    return await workflow(site, [task | {"outputs": {"result": "$['file']"}}], {"texts": texts}, bare, seen=seen)


@feature(3, "passages")
async def local_reranking(site: Site, n: int) -> Job:
    """The stand-in embeds. The query ends as one of the passages does."""
    model, items = _reranker(), [each | {"text": f"notes {each['text']}"} for each in passages(n, 20)]
    kept, texts = await collection(site, items, **EMBEDDED), [item["text"] for item in items]
    vectors, query = await embedded(site, texts), " ".join(["notes", *texts[n // 2].split()[-4:]])

    async def bare() -> Any:
        [wanted] = await embedded(site, [query])
        nearest = np.argsort(-vectors @ wanted)[:RERANKED]
        scores = np.array([*model.rerank(query, [texts[at] for at in nearest])])
        return [{"value": items[at]} for at in nearest[np.argsort(-scores)[:10]]]

    def call(door: Any) -> Any:
        return door.documents.search(kept, query=query, rerank=True)

    return operation(site, call, ["documents", "search", kept, "--query", query, "--rerank"], bare, seen=ids)


@feature(5, "words in the prompt")
async def local_chat(site: Site, n: int) -> Job:
    """At temperature 0, so that both give the same short answer."""
    model, text = _chat(), f"{'The mill turns all day. ' * (n // 5)}\nWhat is the capital of France?"
    await site.define({"prompt": {"name": "answer", "title": "Answer", "instruction": BRIEFLY}})
    task = ASK_ONCE | {"name": "answer", "connector": {"model": f"local/{CHAT}"}}

    def bare() -> Any:
        from mistralrs import ChatCompletionRequest

        messages = [{"role": "system", "content": BRIEFLY}, {"role": "user", "content": f"review:\n{text}"}]
        request = ChatCompletionRequest(model="default", messages=messages, temperature=0)
        return model.send_chat_completion_request(request).choices[0].message.content

    return await workflow(site, [task], {"text": text}, bare, seen=str.strip)


def _downloaded(repository: str, weights: str) -> str:
    from huggingface_hub import snapshot_download

    try:
        folder = snapshot_download(repository, allow_patterns=["*.json", weights])
    except Exception as error:  # the Hub's client lets those of its HTTP library through
        raise Missing(f"{repository} could not be downloaded ({type(error).__name__})") from None
    if not Path(folder, weights).exists():
        raise Missing(f"{weights} of {repository} could not be downloaded")
    return folder


@cache
def _embedder() -> Any:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    folder = _downloaded(EMBEDDING, ONNX)
    TextEmbedding.add_custom_model(EMBEDDING, PoolingType.MEAN, True, ModelSource(hf=EMBEDDING), 384)
    return TextEmbedding(EMBEDDING, cache_dir=folder, specific_model_path=folder)


@cache
def _reranker() -> Any:
    from fastembed.common.model_description import ModelSource
    from fastembed.rerank.cross_encoder import TextCrossEncoder

    folder = _downloaded(RERANKING, ONNX)
    TextCrossEncoder.add_custom_model(RERANKING, ModelSource(hf=RERANKING))
    return TextCrossEncoder(RERANKING, cache_dir=folder, specific_model_path=folder)


@cache
def _chat() -> Any:
    os.environ["RUST_LOG"] = "off"  # its log would go into the report
    from mistralrs import ModelDType, Runner, Which

    return Runner(Which.Plain(_downloaded(CHAT, "model.safetensors"), dtype=ModelDType.F32), token_source="none")
