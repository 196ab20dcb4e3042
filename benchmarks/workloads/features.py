"""Every feature through the Python API, HTTP and the command line, beside the same job on the bare library.
Each has a usual size, and is timed at a hundredth of that (small) and at ten times that (large), on seeded data and
on one store that starts with 20,000 runs. A door's result must equal the bare library's. Growth is the API's time
for a unit at the large size over that at the usual one. The command line's times include the start of its process.
A name that ends in -flow is in the flow format. benchmarks/features holds the table; --only picks from it by name.
It fails unless each task type of workflows is timed, and one from each module of flows' tasks. Not timed are
what needs another server (buckets, brokers, mail, PostgreSQL and the like), triggers, and the local chat model.
"""

import sys
from collections.abc import Iterator

import uvloop

from benchmarks.harness import Bench, Failed
from benchmarks.report import Table

STORED_RUNS = 20_000
STEEPEST = 1.5
COLUMNS = ["Feature", "Large", "API", "HTTP", "CLI", "Bare", "API ÷ bare", "Growth"]
NOTE = f"Milliseconds, as small / large; the bare library's are at the large size. Growth over {STEEPEST} is bold."


def measure(bench: Bench) -> Iterator[Table]:
    yield Table(COLUMNS, uvloop.run(_lines(bench)), NOTE)


async def _lines(bench: Bench) -> list[list[str]]:
    from benchmarks.features import features, untimed
    from benchmarks.features.site import opened
    from benchmarks.features.timing import BARE, DOORS, sizes, times

    picked = [each for each in features() if not bench.only or any(word in each.name for word in bench.only)]
    if not picked:
        raise Failed(f"no such feature; there are {', '.join(each.name for each in features())}")
    lines = []
    async with opened(bench.size(STORED_RUNS)) as site:
        for feature in picked:
            print(f"  {feature.name}", file=sys.stderr)
            taken = await times(bench, site, feature)
            ours, bare = taken["large", "API"], taken["large", BARE]
            doors = [
                f"{_ms(taken['small', door])} / {_ms(taken['large', door])}" if ("large", door) in taken else ""
                for door in DOORS
            ]
            growth = ours / taken["usual", "API"] / 10
            size = f"{sizes(bench, feature)['large']:,} {feature.unit}"
            shown = f"**{growth:.1f}**" if growth > STEEPEST else f"{growth:.1f}"
            lines.append([feature.name, size, *doors, _ms(bare), f"{ours / bare:.1f}", shown])
    if not bench.only and (missing := untimed(site.types)):
        raise Failed(f"no feature has a task of {', '.join(missing)}")
    return lines


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{0 if seconds >= 0.01 else 1}f}"
