"""The line to one model: the only place where calls are budgeted, paced, timed, retried and counted."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from random import uniform
from time import monotonic
from typing import TYPE_CHECKING, TypeVar

from flowmill.core.budget import Replies
from flowmill.core.caller import Caller
from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.core.settings import Settings
from flowmill.core.usage import Usage
from flowmill.models.deadlines import Deadlines
from flowmill.models.failures import Passing
from flowmill.models.limiter import Limiter
from flowmill.models.prices import Price, find_price, no_price, stated_price
from flowmill.models.provider import Kind, Target, Tokens
from flowmill.models.refusals import Refusals
from flowmill.models.sizes import Size

if TYPE_CHECKING:
    from flowmill.access.network import Network
    from flowmill.models.daily import DailyBudget

T = TypeVar("T")

STOPWATCH: ContextVar[Callable[[float], None] | None] = ContextVar("stopwatch", default=None)
"""Is told how many seconds each answered request took, however deep in a workflow it was made."""

_LONGEST_WAIT = 120  # seconds; a provider that asks for more has a quota to reset, not a moment to pass
_PRICE_LIFE = 600  # seconds; some prices change with the date or the hour
_MAY_BE_BILLED = ("model-timeout", "stream-broken", "bad-reply")


class Line:
    def __init__(
        self, target: Target, kind: Kind, settings: Settings, network: Network, daily: DailyBudget | None
    ) -> None:
        stated_price(target, settings)  # a mistake in it must show before anything is paid
        self.daily = daily
        self.target = target
        self.name = target.name
        self.adapter = target.provider.adapter(target, settings, network)
        self.refusals = Refusals()
        self._kind: Kind = kind
        self._settings = settings
        self._limiter = Limiter()
        self._deadlines = Deadlines()
        self._opening = asyncio.Lock()
        self._open = False
        self._price: asyncio.Future[Price | None]
        self._price_until = 0.0

    async def open(self, caller: Caller) -> None:
        async with self._opening:
            if not self._open:
                await self.adapter.open(self._kind, caller)
                self._open = True

    async def call(
        self, attempt: Callable[[], Awaitable[T]], caller: Caller, timeout: float | None = None, most: int | None = None
    ) -> T:
        """Run `attempt` until it works, fails for good, or has been tried `most` or `model-attempts` times."""
        if not self._open:
            await self.open(caller)

        seconds = timeout or self._settings.model_timeout
        attempts = 0
        while True:
            attempts += 1
            ticket = await self._limiter.admit()
            began = monotonic()
            try:
                async with asyncio.Timeout(None) as deadline:
                    self._deadlines.set(deadline, seconds)
                    try:
                        answer = await attempt()
                    finally:
                        self._deadlines.clear(deadline)
                if count := STOPWATCH.get():
                    count(monotonic() - began)
                return answer
            except TimeoutError:
                # Not retried: the provider may well have done the work, and will bill it.
                fix = "raise the task's `timeout`, or `model-timeout` in flowmill.yml"
                raise Unavailable("model-timeout", f"{self.name} took more than {seconds:g} s", fix) from None
            except Passing as failure:
                await self._recover(failure, ticket, attempts, most or self._settings.model_attempts, caller)

    async def buy(
        self,
        attempt: Callable[[], Awaitable[T]],
        tokens: Callable[[T], Tokens],
        caller: Caller,
        size: Callable[[], Size] = Size,
        timeout: float | None = None,
        output: str = "",
        most: int | None = None,
    ) -> T:
        """`call`, for one that costs money: it is kept within the budgets, and counted. `output` is as for a price."""
        budget, daily = caller.budget, self.daily
        if not (payer := budget or daily):
            self._look_up_price()  # while the request is under way
            answer = await self.call(attempt, caller, timeout, most)
            await self._count(tokens(answer), caller, output)
            return answer

        if not (price := await self.price()):
            raise no_price(self.target)
        seen = payer.replies.setdefault(self.name, Replies())
        need, day, cost = size().need(price, seen), "", 0.0
        if budget:
            await budget.reserve(need)
        try:
            day = await daily.reserve(need) if daily else ""
            cost = need.likely  # a call that is given up, or whose tokens are not reported, may still be billed
            answer = await self.call(attempt, caller, timeout, most)
            if any(used := tokens(answer)):
                cost = price.cost(used, output)
                seen.add(used.output)
            await self._count(used, caller, output)
            return answer
        except FlowmillError as error:
            cost = cost if error.code in _MAY_BE_BILLED else 0.0
            raise
        finally:
            if budget:
                budget.settle(need, cost)
            if daily and day:
                daily.settle(day, need, cost)

    async def price(self) -> Price | None:
        price = self._look_up_price()
        return price.result() if price.done() else await asyncio.shield(price)

    def _look_up_price(self) -> asyncio.Future[Price | None]:
        if monotonic() > self._price_until:
            self._price = asyncio.get_running_loop().run_in_executor(None, find_price, self.target, self._settings)
            self._price_until = monotonic() + _PRICE_LIFE
        return self._price

    async def _count(self, tokens: Tokens, caller: Caller, output: str) -> None:
        """A call whose tokens were not reported has no cost."""
        price = None
        try:
            price = self._price.result() if self._price.done() else await asyncio.shield(self._price)
        finally:
            cost = price.cost(tokens, output) if price and (tokens.input or tokens.output) else None
            caller.spend(Usage(self.name, tokens.input, tokens.output, cost))

    async def _recover(self, failure: Passing, ticket: int, attempts: int, most: int, caller: Caller) -> None:
        problem, asked = failure.problem, failure.wait
        limited = problem.code == "rate-limited"
        if asked is not None and asked > _LONGEST_WAIT:
            raise Unavailable(problem.code, f"{problem.cause} and asks for {asked:.0f} s", "resume the run later")
        if limited:
            self._limiter.refused(ticket, 1.0 if asked is None else asked)
        if attempts >= most:
            raise Unavailable(problem.code, f"{problem.cause}; attempts made: {attempts}", problem.fix) from None
        backoff = min(30, (1.0 if limited else 0.25) * 2 ** (attempts - 1)) * uniform(1, 1.5)
        wait = backoff if asked is None else asked
        caller.log("warning", f"{problem.cause}; trying again in {wait:.1f} s")
        # Timers count whole milliseconds and may fire within the last one, which would be sooner than asked.
        await asyncio.sleep(wait + 0.002)
