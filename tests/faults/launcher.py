"""Forks a `flowmill serve` for each line of JSON on standard input, and answers with its pid, then its exit status.

Imports take most of a start, so they are made once. The file `argv[1]` holds the seconds that a server's clock is off.
"""

import json
import mmap
import os
import struct
import sys
import time
from importlib import import_module

FIRST_USED_LATER = (
    "aiohttp",
    "cryptography.hazmat.primitives.ciphers.aead",
    "genai_prices.data",
    "uvloop",
    "uvicorn.protocols.http.httptools_impl",
    "uvicorn.protocols.websockets.wsproto_impl",
    "flowmill.batch.job",
    "flowmill.connectors",
    "flowmill.formats.flow.compiler",
)


def follow_clock(path):
    """All of Flowmill's timers and stamps read these two functions. The machine's clock is not touched."""
    with open(path, "rb") as file:
        shift = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    real = time.time_ns
    time.time_ns = lambda: real() + struct.unpack("q", shift)[0] * 10**9
    time.time = lambda: time.time_ns() / 1e9


def launch():
    follow_clock(sys.argv[1])
    import flowmill.cli.commands.serve
    import flowmill.server.app

    flowmill.server.app.protocols()
    for name in FIRST_USED_LATER:
        import_module(name)
    sys.dont_write_bytecode = True  # under a limit on files, Python may keep a cache file that was cut short
    while line := sys.stdin.readline():
        if not (pid := os.fork()):
            os.dup2(2, 1)
            os.environ.update(json.loads(line))
            sys.exit(flowmill.cli.main(["serve", "--port", "0"]))
        print(pid, flush=True)
        # It is reaped only when asked for, so that its pid is nobody else's while signals may be sent to it.
        sys.stdin.readline()
        os.kill(pid, 9)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        print("-- ended", pid, file=sys.stderr, flush=True)
        print(status, flush=True)


if __name__ == "__main__":
    launch()
