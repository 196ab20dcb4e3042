"""Word that reaches a run from outside, perhaps from another process: a cancel, or an answer."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from flowmill.core.codec import decode, encode
from flowmill.core.problem import StoreDown
from flowmill.engine.records import Sealer
from flowmill.stores.runs import RunStore

CANCEL = "cancel"
INTERVAL = 0.2


class Inbox:
    def __init__(self, store: RunStore, sealer: Sealer) -> None:
        self.on_post: Callable[[str], Awaitable[None]] | None = None
        self._store = store
        self._sealer = sealer
        self._waiting: dict[tuple[str, str], asyncio.Event] = {}

    async def post(self, run_id: str, key: str, value: Any = None) -> bool:
        """False if the run has finished, or has a letter under this key already."""
        posted = await self._store.post(run_id, key, self._sealer.seal(encode(value)))
        self._ring(run_id, key)
        if self.on_post:
            await self.on_post(run_id)
        return posted

    async def has(self, run_id: str, key: str) -> bool:
        return await self._store.letter(run_id, key) is not None

    async def receive(self, run_id: str, key: str) -> Any:
        bell = self._waiting[run_id, key] = asyncio.Event()
        try:
            while (letter := await self._store.letter(run_id, key)) is None:
                await bell.wait()
                bell.clear()
        finally:
            del self._waiting[run_id, key]
        return decode(self._sealer.unseal(letter))

    async def watch(self, has_runs: Callable[[], bool], cancel: Callable[[str], None]) -> None:
        """One look serves all of this process's runs, however many wait."""
        while has_runs():
            await asyncio.sleep(INTERVAL)
            try:
                mail = await self._store.mail()
            except StoreDown:
                continue
            for run_id, key in mail:
                if key == CANCEL:
                    cancel(run_id)
                else:
                    self._ring(run_id, key)

    def _ring(self, run_id: str, key: str) -> None:
        if bell := self._waiting.get((run_id, key)):
            bell.set()
