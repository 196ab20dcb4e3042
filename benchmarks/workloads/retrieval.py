"""Search by meaning against hybrid and reranked search, over docs/ as `documents sync` cuts it, with the default local
models. The questions in benchmarks/questions.tsv are model-written and model-labelled: half paraphrase a passage, and
half hold an exact name or code. A hit is a chunk of the right page that holds the labelled words. MRR counts the first
ten. An interval is the middle 95% of a paired bootstrap over the questions. It runs only when named.
"""

import asyncio
import random
from collections.abc import Iterator
from statistics import fmean, quantiles
from typing import Any, NamedTuple

from benchmarks.harness import FLOWMILL, HERE, Bench, Failed, workspace
from benchmarks.report import Row
from flowmill import Flowmill, FlowmillError
from flowmill.app.operations import Operations

FEWEST = 80
DEPTH = 10
RESAMPLES = 5000
SEARCHES: dict[str, dict[str, Any]] = {
    "vector": {},
    "hybrid": {"hybrid": True},
    "reranked": {"hybrid": True, "rerank": True},
}
MEASURES = {"recall@5": lambda rank: float(0 < rank <= 5), "MRR": lambda rank: rank and 1 / rank}


class Question(NamedTuple):
    kind: str
    page: str
    text: str
    answer: str

    def is_answered_by(self, chunk: dict[str, Any]) -> bool:
        return chunk["source"] == self.page and self.answer in " ".join(chunk["text"].split())


def measure(bench: Bench) -> Iterator[Row]:
    ranks, refusal = asyncio.run(_ranks())
    for kind in ("all", "paraphrase", "exact"):
        for unit, worth in MEASURES.items():
            scores = {
                search: [worth(rank) for question, rank in found.items() if kind in ("all", question.kind)]
                for search, found in ranks.items()
            }
            before = ""
            for search, own in scores.items():
                gain = f"; {_gain(own, scores[before])} on {before}" if before else ""
                yield Row(f"Retrieval, {kind} ({len(own)}): {search}{gain}", unit, {FLOWMILL: [fmean(own)]}, [])
                before = search
    if refusal:
        raise Failed(f"the reranker was not measured: {refusal}")


async def _ranks() -> tuple[dict[str, dict[Question, int]], str]:
    """For each search, the place of each question's first hit, or 0; and why the reranker was left out, if it was."""
    lines = (HERE / "questions.tsv").read_text().splitlines()
    ranks: dict[str, dict[Question, int]] = {}
    with workspace() as folder:
        async with Flowmill(home=folder / ".flowmill", environ={}) as mill:
            await Operations(mill).documents.sync(str(HERE.parent / "docs" / "*.md"), "docs")
            chunks = [each["value"] for each in await mill.documents.search(limit=None)]
            questions = [Question(*line.split("\t")) for line in lines if not line.startswith("#")]
            questions = [each for each in questions if any(map(each.is_answered_by, chunks))]
            if len(questions) < FEWEST:
                raise Failed(f"docs/ still answers only {len(questions)} questions; bring their labels up to date")
            for search, options in SEARCHES.items():
                try:
                    ranks[search] = {each: await _rank(mill, each, options) for each in questions}
                except FlowmillError as error:
                    if "rerank" not in options:
                        raise
                    return ranks, error.problem.cause
    return ranks, ""


async def _rank(mill: Flowmill, question: Question, options: dict[str, Any]) -> int:
    found = await mill.documents.similar(question.text, {"name": "docs"}, limit=DEPTH, **options)
    return next((place for place, each in enumerate(found, 1) if question.is_answered_by(each["value"])), 0)


def _gain(scores: list[float], others: list[float]) -> str:
    gains, draw = [own - other for own, other in zip(scores, others, strict=True)], random.Random(0).choices
    low, *_, high = quantiles((fmean(draw(gains, k=len(gains))) for _ in range(RESAMPLES)), n=40)
    return f"{fmean(gains):+.2f} ({low:+.2f} to {high:+.2f})"
