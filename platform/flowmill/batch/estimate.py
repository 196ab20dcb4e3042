"""What a batch would cost, worked out before any call."""

import asyncio
from contextlib import aclosing
from dataclasses import dataclass

from flowmill.batch.inputs import Input, Item
from flowmill.batch.work import Question, Work, WorkflowWork
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.models import Models
from flowmill.models.prices import BATCH_SHARE, Price
from flowmill.models.provider import Kind, Tokens
from flowmill.models.sizes import chat_size, texts_size

ASSUMED_REPLY = 250
"""Tokens, where nothing limits a reply."""


@dataclass(slots=True)
class _Sum:
    """For one connector block."""

    model: str
    price: Price | None
    questions: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    limited: bool = False
    unlimited: bool = False

    def add(self, question: Question, models: Models) -> None:
        size = texts_size([question.text]) if question.chat is None else chat_size(models.limited(question.chat))
        tokens = Tokens(size.likely_input, ASSUMED_REPLY if size.most_output is None else size.most_output)
        self.questions += 1
        self.input_tokens += tokens.input
        self.output_tokens += tokens.output
        self.limited, self.unlimited = bool(size.most_output), size.most_output is None
        if self.price:
            self.cost += self.price.cost(tokens)


async def estimate(rows: Input, work: Work, models: Models, *, by_provider: bool) -> Values:
    """Reads every row once, and needs no key. `cost` is None if a model has no price; `assumes` is for people."""
    sums: dict[int, _Sum] = {}
    broken, first_broken = 0, None
    async with aclosing(rows.pages()) as pages:
        async for page in pages:
            for item in page:
                questions = _questions(work, item)
                if isinstance(questions, str):
                    broken, first_broken = broken + 1, first_broken or f"row {item.number}: {questions}"
                    continue
                for question in questions:
                    if (key := id(question.choice)) not in sums:
                        kind: Kind = "embedding" if question.chat is None else "chat"
                        sums[key] = _Sum(*await models.price(question.choice, kind))
                    sums[key].add(question, models)
            await asyncio.sleep(0)

    found = list(sums.values())
    cost = sum(each.cost for each in found) * (BATCH_SHARE if by_provider else 1.0)
    return {
        "rows": rows.count,
        "broken": broken,
        "first_broken": first_broken,
        "calls": sum(-(-each.questions // work.group) for each in found),
        "models": sorted({each.model for each in found}),
        "input_tokens": sum(each.input_tokens for each in found),
        "output_tokens": sum(each.output_tokens for each in found),
        "cost": round(cost, 8) if all(each.price for each in found) else None,
        "assumes": _assumptions(found, work, by_provider),
    }


def _questions(work: Work, item: Item) -> list[Question] | str:
    """Or why the row would not be sent."""
    try:
        return item.error or work.questions(item)
    except FlowmillError as error:
        return error.problem.cause


def _assumptions(sums: list[_Sum], work: Work, by_provider: bool) -> list[str]:
    said = ["a token is four bytes of text"]
    if any(each.limited for each in sums):
        said.append("replies are as long as `max_tokens` allows, which is the most that they can cost")
    if any(each.unlimited for each in sums):
        said.append(f"a reply with no `max_tokens` has {ASSUMED_REPLY} tokens; a reasoning model may write far more")
    if isinstance(work, WorkflowWork):
        said.append("each prompt of the workflow is sent the row once, and nothing else calls a model")
    if by_provider:
        said.append("the provider's batch API charges half")
    unpriced = sorted({each.model for each in sums if not each.price})
    return said + [f"no price is known for {model}; state one under `prices` in flowmill.yml" for model in unpriced]
