"""Tries each limit just under, just over and far over, each time in a process with a cap on its memory.

python -m tests.limits [AREA|NAME ...]
"""

import asyncio
import os
import resource
import signal
import sys
import time
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.limits.limit import AREAS, MB, all_limits
from tests.limits.others import ELSEWHERE, UNTRIED

MOST_MEMORY = 1200 * MB
MOST_SECONDS = 240
SKIPPED = 77


def holds(limit, side, folder):
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY + limit.extra_memory,) * 2)
    signal.alarm(MOST_SECONDS)
    refusal = asyncio.run(limit.refusal(getattr(limit, side), folder))
    if not (is_right := refusal is None if side == "under" else limit.said in (refusal or "")):
        print(f"    {refusal or 'it was taken':.400}", flush=True)
    return is_right


def in_child(limit, side):
    with TemporaryDirectory() as folder:
        if not (child := os.fork()):
            try:
                os._exit(not holds(limit, side, Path(folder).resolve()))
            except pytest.skip.Exception as reason:
                print(f"    {reason}", flush=True)
                os._exit(SKIPPED)
            finally:
                traceback.print_exc(-3)
                os._exit(1)
        return os.wait4(child, 0)[1:]


def named(word):
    return [name for name, limit in limits.items() if limit.attempt.__module__ == f"tests.limits.{word}"] or [word]


os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"  # its own reserves a gigabyte, which would count against the cap
limits, failures, skips = all_limits(), 0, 0
for name in [name for word in sys.argv[1:] or AREAS for name in named(word)]:
    for side in ("under", "over", "far"):
        start = time.monotonic()
        status, used = in_child(limits[name], side)
        if os.waitstatus_to_exitcode(status) == SKIPPED:
            print(f"skip {name}", flush=True)
            skips += 1
            break
        failures += bool(status)
        if os.WIFSIGNALED(status):
            print(f"    {signal.strsignal(os.WTERMSIG(status))}")
        busy, passed = used.ru_utime + used.ru_stime, time.monotonic() - start
        cost = f"{passed:5.1f} s, {busy:5.1f} s of CPU, {used.ru_maxrss // 1024:5} MB"
        print(f"{'FAIL' if status else 'ok':5}{name:26}{side:6}{cost}", flush=True)
if not sys.argv[1:]:
    print(f"\n{len(limits) - skips} limits were tried, and {skips} skipped.")
    print(f"Other tests try {sum(ELSEWHERE.values())}. {len(UNTRIED)} are not:")
    for name, why in UNTRIED.items():
        print(f"  {name}: {why}")
sys.exit(bool(failures))
