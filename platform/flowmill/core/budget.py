"""A cap on what model calls may cost."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from flowmill.core.problem import FlowmillError
from flowmill.core.usage import Usage


class Need(NamedTuple):
    """What a call may cost, in USD. The two are equal where the cost has a bound."""

    cautious: float
    """Set aside while other calls are in flight."""
    likely: float
    """Enough for a call that goes alone."""


@dataclass(slots=True)
class Replies:
    """The lengths of one model's replies so far, in tokens."""

    count: int = 0
    total: int = 0
    longest: int = 0
    """0 if it is not known."""

    @classmethod
    def by_model(cls, usages: Iterable[Usage]) -> dict[str, "Replies"]:
        return {usage.model: cls(usage.calls, usage.output_tokens) for usage in usages}

    def add(self, tokens: int) -> None:
        self.count, self.total, self.longest = self.count + 1, self.total + tokens, max(self.longest, tokens)


class Budget:
    """In USD. The model gateway reserves from it before each call, and settles afterwards."""

    def __init__(self, limit: float, spent: float = 0.0, earlier: Iterable[Usage] = ()) -> None:
        """`earlier` tells how long replies tend to be."""
        self.limit = limit
        self.spent = spent
        self.replies = Replies.by_model(earlier)
        self._reserved = 0.0
        self._calls = 0
        self._turn = asyncio.Lock()
        self._settled = asyncio.Event()

    @property
    def room(self) -> float:
        return self.limit - self.spent - self._reserved

    async def reserve(self, need: Need) -> None:
        """Set `need.cautious` aside, waiting while calls in flight may yet leave room for it."""
        async with self._turn:
            while self._calls and need.cautious > self.room:
                self._settled.clear()
                await self._settled.wait()
            if need.likely > self.room:
                raise self.refusal(need.likely)
            self._calls += 1
            self._reserved += need.cautious

    def settle(self, need: Need, cost: float) -> None:
        self._calls -= 1
        self._reserved = self._reserved - need.cautious if self._calls else 0.0
        self.spent += cost
        self._settled.set()

    def refusal(self, amount: float) -> FlowmillError:
        fix = "raise the batch's `budget` (`--budget` on the command line), then resume the run"
        return over_budget("the batch's budget", self.limit, self.spent, amount, fix)


def over_budget(which: str, limit: float, used: float, amount: float, fix: str) -> FlowmillError:
    cause = f"{which} is {usd(limit)}, of which {usd(used)} is used, and the next call may cost {usd(amount)}"
    return FlowmillError("over-budget", cause, fix)


def usd(amount: float) -> str:
    """With cents, and as many more digits as a small amount needs."""
    whole, _, fraction = f"{amount:,.{2 if amount >= 1 else 4 if amount >= 0.01 else 7}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"
