"""A command's event loop, signals and exit status."""

import os
import signal
import sys
from collections.abc import Coroutine
from typing import Any

OK = 0
FAILED = 1
BAD_CALL = 2
INTERRUPTED = 128 + signal.SIGINT
CLOSED_PIPE = 128 + signal.SIGPIPE

LONGEST_CALL = 120.0
"""Seconds for which the first Ctrl-C waits for calls that are paid for."""

Work = Coroutine[Any, Any, int]


def fill_closed_streams() -> None:
    """A service manager may leave some closed. The event loop would then be given their numbers, and abort."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def carry_out(work: Work) -> int:
    """The first SIGINT, SIGTERM or SIGHUP cancels `work`, so that it can save what it has. A second exits at once."""
    import asyncio

    import uvloop

    received: list[int] = []
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        loop = runner.get_loop()
        task = loop.create_task(work)

        def stop(number: int, _: object) -> None:
            if received:
                os._exit(128 + number)
            received.append(number)
            loop.call_soon_threadsafe(task.cancel)

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                signal.signal(number, stop)
        try:
            return loop.run_until_complete(task)
        except asyncio.CancelledError:
            return 128 + received[0]


def log_to_stderr() -> None:
    import logging

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("flowmill").setLevel(logging.INFO)


async def until_stopped() -> None:
    """By Ctrl-C or SIGTERM. The command then goes on, to wind down."""
    import asyncio

    try:
        await asyncio.Future()
    except asyncio.CancelledError:
        if task := asyncio.current_task():
            task.uncancel()
