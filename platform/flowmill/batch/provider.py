"""Sends a job's rows through a provider's batch API, at half price.

The work goes in waves. A pass over the input gives rows the answers that have come in, and sends those that are
left in parts; then the parts are waited for. A pass that finds nothing to send ends the job.
"""

import asyncio
import math
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, closing
from functools import partial
from typing import Any, cast

from flowmill.batch.checkpoint import OVER_BUDGET, Checkpoint
from flowmill.batch.direct import describe
from flowmill.batch.inputs import Item
from flowmill.batch.parts import Part, Spool
from flowmill.batch.pending import Pending
from flowmill.batch.tally import Tally
from flowmill.batch.work import PromptWork, Work
from flowmill.core.budget import Budget, Need
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError, Problem, Unavailable
from flowmill.engine.attempt import Attempt
from flowmill.models import Chat, Models
from flowmill.models.batches.api import BatchApi
from flowmill.models.prices import BATCH_SHARE, Price, no_price
from flowmill.models.sizes import chat_size
from flowmill.models.structured import shape_of
from flowmill.stores.batches import Status

Pages = Callable[[], AsyncGenerator[list[Item], None]]

MOST_SETBACKS = 10
"""Waves in a row of which the provider takes nothing."""
_FREE = Need(0.0, 0.0)


class ByProvider:
    def __init__(self, attempt: Attempt, work: Work, checkpoint: Checkpoint, tally: Tally, services: Any) -> None:
        self._attempt, self._work, self._checkpoint, self._tally = attempt, work, checkpoint, tally
        self._models: Models = services.models
        self._pending = Pending(attempt, work.choice, checkpoint, tally, self._models, services.store.batches)
        self._price: Price | None = None
        """Known only where a budget applies."""
        self._most_rows = math.inf
        """In a wave. It shrinks to what the provider's queue will hold."""
        self._rows = 0
        self.over_budget: Problem | None = None

    async def is_served(self) -> bool:
        return await (await self._api()).is_served()

    async def collect(self) -> None:
        """Wait for the parts that earlier attempts sent, and send no more."""
        async with self._watching():
            await self._pending.collect()

    async def send(self, unfinished: Pages) -> None:
        """Returns once every row is stored. If the job must stop, the parts that were sent are collected first."""
        pending, setbacks = self._pending, 0
        async with self._watching():
            await pending.collect()
            pending.stop = None  # that was an earlier attempt's, and its cause may have been put right
            await self._prepare()
            while True:
                pending.setback, pending.taken = None, 0
                if not await self._send_wave(unfinished):
                    return
                await pending.collect()
                if pending.stop:
                    raise pending.stop
                setbacks = 0 if pending.taken else setbacks + 1
                await self._adapt(setbacks)

    @asynccontextmanager
    async def _watching(self) -> AsyncIterator[None]:
        await self._pending.load()
        try:
            yield
        except asyncio.CancelledError:
            if self._attempt.is_stopped:  # and not a shutdown, after which the run goes on
                await self._pending.cancel()
            raise

    async def _api(self) -> BatchApi:
        return await self._pending.api(self._models.chat_model(self._work.choice))

    async def _prepare(self) -> None:
        """Raises for what would otherwise show only after the rows were paid for."""
        if (schema := cast(PromptWork, self._work).prompt.schema) is not None:
            shape_of(schema)
        if self._tally.budget or self._models.daily:
            line = (await self._api()).line
            if not (price := await line.price()):
                raise no_price(line.target)
            self._price = price

    async def _adapt(self, setbacks: int) -> None:
        taken, error = self._pending.taken, self._pending.setback
        is_full = error is not None and error.code == "rate-limited"
        self._most_rows = (taken or max(1, self._rows // 2)) if is_full else self._most_rows * 2
        if error and setbacks:
            if setbacks == MOST_SETBACKS:
                raise Unavailable(error.code, error.problem.cause, "resume the run later, or write `mode: direct`")
            wait = min(2.0**setbacks, self._models.settings.batch_poll_seconds)
            self._tally.log("warning", f"{error.problem.cause}; trying again in {wait:g} s")
            async with self._attempt.waiting():
                await asyncio.sleep(wait)

    async def _send_wave(self, unfinished: Pages) -> bool:
        """False if there was nothing to send."""
        api, self._rows = await self._api(), 0
        with closing(Spool(self._models.settings.home)) as spool:
            async with aclosing(unfinished()) as pages:
                await self._fill(spool, pages, api)
            if spool.rows:
                await self._submit(spool, api)
        await self._checkpoint.saved()
        return self._rows > 0

    async def _fill(self, spool: Spool, pages: AsyncIterator[list[Item]], api: BatchApi) -> None:
        """Submits each part that fills up. Returns early once the wave can take no more."""
        room, refusal = await self._room()
        whole = room
        async for page in pages:
            for item in page:
                try:
                    chat = self._models.limited(cast(PromptWork, self._work).chat(item))
                    request = _request(api, spool.next_key, chat)
                except FlowmillError as error:
                    self._checkpoint.put(item, Status.FAILED, self._checkpoint.complaint(describe(error.problem)))
                    continue
                need = self._need(chat, api)
                if need.likely > whole:  # it would not fit even alone, and must not hold up cheaper rows
                    self.over_budget = self.over_budget or refusal(need.likely).problem
                    self._checkpoint.put(item, Status.FAILED, OVER_BUDGET.encode())
                    continue
                if self._rows and (need.cautious > room or self._rows >= self._most_rows):
                    return  # those that are sent may cost less than is set aside, and so leave room
                if spool.rows == api.most_requests or spool.size + len(request) > api.most_bytes:
                    if not await self._submit(spool, api):
                        return
                    request = _request(api, spool.next_key, chat)
                spool.add(item.digest, request, need)
                room -= need.cautious
                self._rows += 1
            await asyncio.sleep(0)

    async def _submit(self, spool: Spool, api: BatchApi) -> bool:
        schema, restarts = cast(PromptWork, self._work).prompt.schema, self._attempt.round
        part = Part(spool.token, api.line.name, schema, self._pending.round, restarts, bytes(spool.digests), spool.cost)
        created = await self._pending.submit(part, spool)
        spool.clear()
        return created

    def _need(self, chat: Chat, api: BatchApi) -> Need:
        if not self._price:
            return _FREE
        cautious, likely = chat_size(chat).need(self._price, self._pending.replies(api.line.name))
        return Need(cautious * BATCH_SHARE, likely * BATCH_SHARE)

    async def _room(self) -> tuple[float, Callable[[float], FlowmillError]]:
        """What is left in the tighter budget, and how that one refuses an amount."""
        budget, daily = self._tally.budget or Budget(math.inf), self._models.daily
        if daily and daily.limit - (used := await daily.used()) < budget.room:
            return max(0.0, daily.limit - used), partial(daily.refusal, used)
        return max(0.0, budget.room), budget.refusal


def _request(api: BatchApi, key: str, chat: Chat) -> bytes:
    request = to_json(api.request(key, chat)) + b"\n"
    if len(request) > api.most_bytes:
        cause = f"the row makes a request of {len(request):,} bytes, and a batch holds {api.most_bytes:,}"
        raise FlowmillError("row-too-large", cause, "split the row")
    return request
