"""The project's `daily-budget`, kept in the store so that every process draws on the same one."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from flowmill.core.budget import Need, Replies, over_budget
from flowmill.core.codec import decode, encode
from flowmill.core.problem import FlowmillError

if TYPE_CHECKING:
    from flowmill.stores.store import Store
    from flowmill.stores.write import Write

_PATIENCE = 10.0
"""Seconds to wait for what others have set aside. They may have crashed, or be waiting for a provider's batch."""
_ROUNDING = 1e-9


class Ledger(NamedTuple):
    spent: float = 0.0
    held: float = 0.0
    changed: float = 0.0

    @classmethod
    def decoded(cls, stored: bytes | None) -> Ledger:
        return cls(*decode(stored)) if stored else cls()


class NoRoom(FlowmillError):
    """Raised inside a commit."""

    ledger: Ledger


def today() -> str:
    return time.strftime("%Y-%m-%d", time.gmtime())


class DailyBudget:
    """A call counts towards the day on which it was sent."""

    def __init__(self, limit: float, store: Store) -> None:
        self.limit = limit
        self.replies: dict[str, Replies] = {}
        self._store = store
        self._shelf = store.shelf("spending")
        self._calls = 0
        self._turn = asyncio.Lock()
        self._settled = asyncio.Event()

    async def used(self) -> float:
        """Today, with what is set aside."""
        ledger = Ledger.decoded(await self._shelf.get(today()))
        return ledger.spent + ledger.held

    async def reserve(self, need: Need) -> str:
        """As `Budget.reserve`. Gives the day to settle with."""
        if not self._turn.locked():
            with suppress(NoRoom):
                return await self._hold(need, need.cautious)
        async with self._turn:
            while True:
                self._settled.clear()
                alone = not self._calls
                try:
                    return await self._hold(need, need.likely if alone else need.cautious)
                except NoRoom as full:
                    stale = time.time() - full.ledger.changed > _PATIENCE
                    if alone and (stale or full.ledger.spent + need.likely > self.limit):
                        raise self.refusal(full.ledger.spent + full.ledger.held, need.likely) from None
                with suppress(TimeoutError):
                    async with asyncio.timeout(0.2):
                        await self._settled.wait()

    def settle(self, day: str, need: Need, cost: float) -> None:
        """Not waited for: if it is lost, what was set aside stays so."""
        self._store.commit(self.settling(day, need.cautious, cost)).add_done_callback(_ignore_failure)
        self._calls -= 1
        self._settled.set()

    def holding(self, day: str, amount: float, needed: float) -> Write[bytes | None]:
        """Sets `amount` aside, or raises `NoRoom` if less than `needed` is left."""

        def change(stored: bytes | None) -> bytes:
            ledger = Ledger.decoded(stored)
            if needed and ledger.spent + ledger.held + needed > self.limit + _ROUNDING:
                problem = self.refusal(ledger.spent + ledger.held, needed).problem
                full = NoRoom(problem.code, problem.cause, problem.fix)
                full.ledger = ledger
                raise full
            return encode([ledger.spent, ledger.held + amount, time.time()])

        return self._shelf.updating(day, change)

    def settling(self, day: str, held: float, cost: float) -> Write[bytes | None]:
        def change(stored: bytes | None) -> bytes:
            ledger = Ledger.decoded(stored)
            return encode([ledger.spent + cost, max(0.0, ledger.held - held), time.time()])

        return self._shelf.updating(day, change)

    def refusal(self, used: float, amount: float) -> FlowmillError:
        fix = "raise `daily-budget` in flowmill.yml or wait for midnight UTC, then resume the run"
        return over_budget("the project's daily budget", self.limit, used, amount, fix)

    async def _hold(self, need: Need, needed: float) -> str:
        day = today()
        holding = self._store.commit(self.holding(day, need.cautious, needed))

        def give_back(_: object) -> None:
            if holding.exception():
                self._calls -= 1
                self._settled.set()
            else:
                self.settle(day, need, 0.0)

        self._calls += 1
        try:
            await asyncio.shield(holding)
        except asyncio.CancelledError:
            holding.add_done_callback(give_back)
            raise
        except Exception:
            self._calls -= 1
            raise
        return day


def _ignore_failure(commit: asyncio.Future[bytes | None]) -> None:
    commit.exception()
