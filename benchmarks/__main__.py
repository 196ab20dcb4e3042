"""Measure Flowmill beside its peers, on this machine, and print the figures with their targets.

Each measurement is a new process with empty state on the checkout's disk. The contenders take turns, and a figure
is the median of its turns. A wrong result stops the workload. Flowmill runs the files in benchmarks/workflows with
default settings; every engine keeps its state in SQLite and syncs each commit to disk. Models are a mock on loopback.
Peers are installed on first use, under benchmarks/.peers. Use a quiet machine, and quote ratios.
"""

import argparse
import importlib
import pkgutil
import sys
import textwrap
from types import ModuleType

from benchmarks import report, workloads
from benchmarks.harness import Bench, Failed

ON_REQUEST = ("cluster", "export", "million", "retrieval", "soak")


def main() -> int:
    names = [module.name for module in pkgutil.iter_modules(workloads.__path__)]
    known = {name.replace("_", "-"): importlib.import_module(f"{workloads.__name__}.{name}") for name in names}
    options = _options(known)
    bench = Bench(options.repeat, options.scale, peers=not options.no_peers, only=options.only)
    rows: list[report.Row | report.Table] = []
    failures = {}
    for name in options.workloads or [name for name in known if name not in ON_REQUEST]:
        print(name, file=sys.stderr)
        try:
            rows.extend(known[name].measure(bench))
        except Failed as failure:
            failures[name] = str(failure)
            print(f"{name} failed: {failure}", file=sys.stderr)
    print((report.as_json if options.json else report.as_markdown)(bench, rows, failures))
    return 1 if failures else 0


def _options(known: dict[str, ModuleType]) -> argparse.Namespace:
    methods = (f"{name}\n{textwrap.indent(module.__doc__ or '', '  ').rstrip()}" for name, module in known.items())
    left_out = ", ".join(ON_REQUEST)
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n\n".join(methods),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "workloads", nargs="*", type=str.lower, metavar="WORKLOAD", help=f"see below (default: all but {left_out})"
    )
    parser.add_argument("--repeat", type=int, default=3, metavar="N", help="turns for each contender (default: 3)")
    parser.add_argument("--scale", type=float, default=1, metavar="X", help="multiply sizes; targets hold for 1")
    parser.add_argument("--only", nargs="+", default=(), metavar="WORD", help="the features with one in their names")
    parser.add_argument("--no-peers", action="store_true", help="measure Flowmill alone")
    parser.add_argument("--json", action="store_true", help="print JSON, with every turn's figure")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in known]:
        parser.error(f"no workload {unknown[0]!r}; choose from {', '.join(known)}")
    if options.repeat < 1 or options.scale <= 0:
        parser.error("--repeat and --scale must be above 0")
    return options


if __name__ == "__main__":
    sys.exit(main())
