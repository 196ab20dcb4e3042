"""Every feature through the Python API, HTTP and the command line, beside the same job on the bare library.
Each has a usual size, and is timed at a hundredth of that (small) and at ten times that (large), on seeded data and
on one store that starts with 20,000 runs. A door's result must equal the bare library's. The ratio and growth are
the API's, or for a trigger the server's. Growth is the time for a unit at the large size over that at the usual
one. The command line's times include the start of its process.
A name that ends in -flow is in the flow format. benchmarks/features holds the table; --only picks from it by name.
A feature whose server or model is missing says so and is skipped. For all of them, first run
`eval "$(.ci/services up postgres mariadb redis nats rabbitmq mosquitto ssh s3)"`. If none is skipped, it fails
unless each task type of workflows is timed, and one from each module of flows' tasks. Not timed are Kafka, SQS,
Google's and Azure's buckets and FTP, of which .ci/services has no real server.
"""

import sys
from collections.abc import Iterator

import uvloop

from benchmarks.harness import Bench, Failed, Missing
from benchmarks.report import Table

STORED_RUNS = 20_000
STEEPEST = 1.5
COLUMNS = ["Feature", "Large", "API", "HTTP", "CLI", "Bare", "÷ bare", "Growth"]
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
    lines, skipped = [], []
    async with opened(bench.size(STORED_RUNS)) as site:
        for feature in picked:
            print(f"  {feature.name}", file=sys.stderr)
            try:
                taken = await times(bench, site, feature)
            except Missing as reason:
                print(f"    skipped: {reason}", file=sys.stderr)
                skipped.append([feature.name, f"Skipped: {reason}", *[""] * (len(COLUMNS) - 2)])
                continue
            first = next(door for door in DOORS if ("large", door) in taken)
            ours, bare = taken["large", first], taken["large", BARE]
            doors = [
                f"{_ms(taken['small', door])} / {_ms(taken['large', door])}" if ("large", door) in taken else ""
                for door in DOORS
            ]
            growth = ours / taken["usual", first] / 10
            size = f"{sizes(bench, feature)['large']:,} {feature.unit}"
            shown = f"**{growth:.1f}**" if growth > STEEPEST else f"{growth:.1f}"
            lines.append([feature.name, size, *doors, _ms(bare), f"{ours / bare:.1f}", shown])
    if not (bench.only or skipped) and (missing := untimed(site.types)):
        raise Failed(f"no feature has a task of {', '.join(missing)}")
    return lines + skipped


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{0 if seconds >= 0.01 else 1}f}"
