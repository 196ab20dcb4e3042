"""jq, in a process of its own: the library cannot be interrupted, reads the environment, and aborts without memory."""

import atexit
import json
import os
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from time import monotonic
from typing import Any

from flowmill.core.problem import FlowmillError
from flowmill.expressions.pebble.scope import Scope
from flowmill.expressions.pebble.values import refuse
from flowmill.expressions.python.limits import too_much

MAX_SECONDS = 5.0
MAX_MEMORY = 2_000_000_000

_turn = threading.Lock()


@cache
def _worker() -> Any:
    from subprocess import DEVNULL, PIPE, Popen

    if not (package := find_spec("jq")) or not package.origin:
        raise FlowmillError("missing-package", "the jq filter needs the jq package", "run: pip install jq")
    program = os.path.join(os.path.dirname(__file__), "jq_worker.py")
    command = [sys.executable, "-IS", program, os.path.dirname(package.origin), str(MAX_SECONDS), str(MAX_MEMORY)]
    to_start = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
    return Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=to_start, start_new_session=True)


@atexit.register
def stop() -> None:
    """End the process, if there is one. The next query starts another."""
    if _worker.cache_info().currsize:
        with suppress(BrokenPipeError), _worker() as process:
            _worker.cache_clear()
            process.kill()


def _exchange(request: bytes) -> bytes:
    """The reply, or nothing if the process ended."""
    with _turn:
        if _worker().poll() is not None:
            stop()
        process, reply = _worker(), b""
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(request)
                process.stdin.flush()
                reply = process.stdout.readline()
        finally:
            if not reply.endswith(b"\n"):  # also on an interrupt, or the next query would get this one's reply
                stop()
                reply = b""
        return reply


def run_jq(scope: Scope, program: str, document: str) -> list[Any]:
    """Every result of `program` on the JSON text `document`."""
    scope.step(1024)
    began = monotonic()
    reply = _exchange(json.dumps([program, document]).encode() + b"\n")
    scope.deadline -= monotonic() - began  # the meter's clock does not see another process
    if not reply:
        too_much(f"jq takes more than {MAX_SECONDS:g} seconds or {MAX_MEMORY:,} bytes")
    scope.spend(len(reply))
    results: list[Any] | str = json.loads(reply)
    if isinstance(results, str):
        refuse(results, "try the program with the jq command on the same input")
    return results
