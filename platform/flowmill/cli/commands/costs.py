"""`flowmill costs`"""

from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime, timedelta
from typing import get_args

from flowmill.app.wording import counted, dollars
from flowmill.cli.arguments import add_json, days
from flowmill.cli.output import note, show_json, show_table
from flowmill.cli.process import OK
from flowmill.cli.session import connected
from flowmill.stores.totals import Dimension


def define(parser: ArgumentParser) -> None:
    parser.add_argument("--by", choices=get_args(Dimension), nargs="+", default=["project"], help="default: project")
    parser.add_argument("--days", type=days, default=30, metavar="N", help="how far back (default: 30)")
    add_json(parser)
    parser.set_defaults(command=costs)


async def costs(args: Namespace) -> int:
    async with connected(args) as ops:
        totals = await ops.teams.totals(args.by, since=datetime.now(UTC) - timedelta(days=args.days))
    if args.json:
        show_json(totals)
        return OK
    rows = (
        (
            *(value or "-" for value in each["group"].values()),
            *(f"{number:,}" for number in (each["runs"], each["calls"], each["input_tokens"], each["output_tokens"])),
            dollars(each["cost"]),
        )
        for each in totals
    )
    header = (*dict.fromkeys(args.by), "runs", "model calls", "tokens in", "tokens out", "cost")
    show_table(header, rows, "No run has finished in that time.")
    if unpriced := sum(each["unpriced_calls"] for each in totals):
        note(f"The cost leaves out {counted(unpriced, 'call')} with no known price. The setting `prices` gives one.")
    return OK
