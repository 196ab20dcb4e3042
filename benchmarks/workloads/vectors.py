"""Filtered search over 100,000 vectors, beside bare Qdrant Edge and qdrant-client's local mode.
benchmarks/vectors.py has the method. It takes medians over its own queries, all three in one process,
so --repeat and --no-peers do not apply.
"""

import os
import sys
import sysconfig
from collections.abc import Iterator

from benchmarks.harness import FLOWMILL, HERE, Bench, run
from benchmarks.report import Goal, Row

NAMES = {"flowmill": FLOWMILL, "edge": "Edge", "local_mode": "local mode"}
GOALS = [Goal(("local mode",), target=1 / 50), Goal(("Edge",), aim=2)]


def measure(bench: Bench) -> Iterator[Row]:
    peer = bench.python("qdrant-client").parents[1]
    # Our packages come first, so that the peer's environment adds to them and replaces none.
    packages = [sysconfig.get_path("purelib"), sysconfig.get_path("purelib", "venv", {"base": str(peer)})]
    command = [sys.executable, HERE / "vectors.py", "--documents", bench.size(100_000)]
    result = run(command, PYTHONPATH=os.pathsep.join(packages))
    filters = {label: figures for label, figures in result.items() if isinstance(figures, dict)}
    for label, figures in filters.items():
        times = {name: [figures[key]["ms"]] for key, name in NAMES.items()}
        yield Row(f"Vector search, filter {label}", "ms", times, GOALS, lower_is_better=True)
    recalls = {name: [min(figures[key]["recall"] for figures in filters.values())] for key, name in NAMES.items()}
    yield Row("Vector search, worst filter", "recall@10", recalls, [Goal(target=0.98)])
