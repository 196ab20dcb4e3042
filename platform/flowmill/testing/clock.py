"""An event loop that skips ahead whenever all that is left to do is to wait."""

import asyncio
import selectors
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, TypeVar

import time_machine

T = TypeVar("T")

PATIENCE = 5.0
"""Real seconds for which time stands still for a thread, which may itself be waiting for a timer."""


class Clock(selectors.DefaultSelector):
    """The loop asks its selector to wait for the next timer. This one moves the time there instead."""

    def __init__(self, start: float) -> None:
        super().__init__()
        self.start = start
        self.skipped = 0.0
        """What the wall clock has moved by. It does not follow real time, so each run of a test sees the same."""
        self.elapsed = 0.0
        self.holds = 0
        """Work on threads. No time passes for it, so that a slow machine causes no timeout."""
        self.children: list[asyncio.SubprocessTransport] = []
        """Time passes as usual while one of these processes lives."""
        self.on_idle: Callable[[bool], None] = lambda is_for_ever: None
        self._flows = 0
        self._wall: time_machine.Traveller
        self._real_calls = 0

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        with (
            time_machine.travel(self.start, tick=False) as self._wall,
            asyncio.Runner(loop_factory=lambda: _Loop(self)) as runner,
        ):
            return runner.run(work)

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if self.children:
            self.children = [child for child in self.children if child.get_returncode() is None]
        if self._flows or self.children:
            self.on_idle(False)
            began = time.monotonic()
            ready = super().select(min(PATIENCE if timeout is None else timeout, PATIENCE))
            self.elapsed += time.monotonic() - began
            return ready
        if (ready := super().select(PATIENCE if self.holds and timeout != 0 else 0)) or timeout == 0:
            return ready
        self.on_idle(timeout is None and not self.holds)
        if timeout:
            self.elapsed += timeout
            self.skipped += timeout
            self._show_time()
        return []

    @contextmanager
    def held(self) -> Iterator[None]:
        self.holds += 1
        try:
            yield
        finally:
            self.holds -= 1

    @contextmanager
    def flowing(self, *, is_real_call: bool = False) -> Iterator[None]:
        """For work that takes real time. A real call also sees the real date, since it may be signed."""
        self._flows += 1
        self._real_calls += is_real_call
        self._show_time()
        try:
            yield
        finally:
            self._flows -= 1
            self._real_calls -= is_real_call
            self._show_time()

    def _show_time(self) -> None:
        real = self._real_calls and time_machine.escape_hatch.time.time()
        self._wall.move_to(real or self.start + self.skipped, tick=bool(real))


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self._clock = clock
        self._clock_resolution = 1e-6  # after simulated years, a float cannot hold a smaller step

    def time(self) -> float:
        return self._clock.elapsed

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> "asyncio.Future[Any]":  # type: ignore[override]
        future = super().run_in_executor(executor, copy_context().run, func, *args)
        self._clock.holds += 1
        future.add_done_callback(self._release)
        return future

    async def subprocess_exec(self, *args: Any, **options: Any) -> Any:
        with self._clock.flowing():
            child, protocol = await super().subprocess_exec(*args, **options)
        self._clock.children.append(child)
        return child, protocol

    async def shutdown_default_executor(self, *args: Any) -> None:
        with self._clock.flowing():
            await super().shutdown_default_executor(*args)

    def _release(self, _: object) -> None:
        self._clock.holds -= 1
