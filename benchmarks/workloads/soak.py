"""W4's server under 64 clients for ten minutes. Half of the requests are streamed, and no two are alike.
The figure is the server's largest resident memory in the last fifth of the time, over that in the second fifth.
It runs only when named, and once: --repeat and --no-peers do not apply.
"""

import subprocess
import sys
from collections.abc import Iterator

from benchmarks.harness import FLOWMILL, Bench, expect, provider, workspace
from benchmarks.report import Goal, Row
from benchmarks.servers import flowmill_server, store_of
from benchmarks.workloads.w4 import CLIENTS

SECONDS = 600
FIFTH = 4
"""Looks at the memory in each fifth of the time."""


def measure(bench: Bench) -> Iterator[Row]:
    seconds, requests, sizes = bench.size(SECONDS // (5 * FIFTH)), 0, []
    with provider() as mock, workspace() as folder, flowmill_server(folder, mock) as (server, process):
        for _ in range(5 * FIFTH):
            requests += server.load(CLIENTS, seconds, mixed=True).requests
            sizes.append(int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.child.pid)])) / 1024)
            print(f"  {requests:,} requests, {sizes[-1]:.1f} MB", file=sys.stderr)
        server.chat()
        with store_of(folder) as store:
            expect(FLOWMILL, "failed runs", store.execute("SELECT id FROM runs WHERE state = 'failed'").fetchall(), [])
    samples = {FLOWMILL: [max(sizes[-FIFTH:])], "early on": [max(sizes[FIFTH : 2 * FIFTH])]}
    name = f"Soak, memory after {requests:,} requests"
    yield Row(name, "MB", samples, [Goal(("early on",), target=1.1)], lower_is_better=True)
