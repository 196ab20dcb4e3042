"""How well each of some texts answers a query, by a model that reads the two together."""

from collections.abc import Sequence
from functools import partial

from flowmill.core.caller import Caller
from flowmill.core.problem import FlowmillError
from flowmill.models.line import Line
from flowmill.models.sizes import texts_size


async def rerank(line: Line, query: str, texts: Sequence[str], caller: Caller) -> list[float]:
    attempt, size = partial(line.adapter.rerank, query, texts), partial(texts_size, [query + text for text in texts])
    scores = (await line.buy(attempt, lambda answer: answer.tokens, caller, size)).scores
    if scores.keys() != set(range(len(texts))):
        cause = f"{line.name} was sent {len(texts)} texts and did not score each of them"
        raise FlowmillError("rerank-count", cause, "check that it is a reranking model")
    return [scores[place] for place in range(len(texts))]
