"""Time limits for calls, which cost a quick call no timer."""

import asyncio
from contextvars import Context

TICK = 0.25
"""Seconds after which a call that is still under way gets its timer."""


class Deadlines:
    def __init__(self) -> None:
        self._young: dict[asyncio.Timeout, float] = {}
        self._is_ticking = False

    def set(self, timeout: asyncio.Timeout, seconds: float) -> None:
        """For a timeout that has been entered. Call `clear` before it is left."""
        loop = asyncio.get_running_loop()
        if seconds <= TICK:
            return timeout.reschedule(loop.time() + seconds)
        self._young[timeout] = loop.time() + seconds
        if not self._is_ticking:
            self._is_ticking = True
            loop.call_later(TICK, self._arm, context=Context())  # or it would hold this run's secrets
        return None

    def clear(self, timeout: asyncio.Timeout) -> None:
        self._young.pop(timeout, None)

    def _arm(self) -> None:
        young, self._young, self._is_ticking = self._young, {}, False
        for timeout, when in young.items():
            timeout.reschedule(when)
