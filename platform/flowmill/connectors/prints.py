"""Carries what a child process prints to the log of the call that it is serving."""

import asyncio
import os
from collections.abc import Callable

from flowmill.core.caller import Caller, Level

MOST_BYTES = 2**16
_DELAY = 0.2

Sieve = Callable[[bytes], bytes]
"""Is given all that is printed, piece by piece and then `b""`, and gives back what is to be logged."""


class Prints:
    """Lines are logged whole and in batches, since the log could not mask a secret that was cut in two."""

    def __init__(self, pipe: int, level: Level = "info", most: int = MOST_BYTES, sieve: Sieve = bytes) -> None:
        self._pipe, self._level, self._most, self._sieve = pipe, level, most, sieve
        self._open = True
        self._caller: Caller | None = None
        self._pending = b""
        self._room = 0
        self._timer: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        os.set_blocking(pipe, False)
        self._loop.add_reader(pipe, self._read)

    def begin(self, caller: Caller) -> None:
        self._caller, self._room = caller, self._most

    def end(self) -> None:
        """Log the rest. What is printed between calls belongs to no run, and is dropped."""
        self._read()
        self._take(self._sieve(b""))
        self._flush(everything=True)
        self._caller = None

    def close(self) -> None:
        self.end()
        self._stop_reading()

    def _stop_reading(self) -> None:
        if self._open:
            self._open = False
            self._loop.remove_reader(self._pipe)

    def _read(self) -> None:
        if not self._open:
            return
        try:
            data = os.read(self._pipe, 2**20)  # all that a pipe can hold
        except BlockingIOError:
            return
        if not data:
            self._stop_reading()
        else:
            self._take(self._sieve(data))

    def _take(self, data: bytes) -> None:
        if data and self._caller:
            self._pending += data[: self._room]
            self._room -= len(data)
            if self._room < 0:
                self._flush()
                self._caller.log("warning", f"the script printed over {self._most // 1024} KB; the rest is left out")
                self._caller, self._pending = None, b""
            elif not self._timer:
                self._timer = self._loop.call_later(_DELAY, self._flush)

    def _flush(self, *, everything: bool = False) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        lines, _, self._pending = (self._pending + b"\n" * everything).rpartition(b"\n")
        if self._caller and (text := lines.decode(errors="replace").rstrip()):
            self._caller.log(self._level, text)
