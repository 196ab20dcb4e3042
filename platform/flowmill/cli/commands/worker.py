"""`flowmill worker`"""

from argparse import ArgumentParser, Namespace

from flowmill.app.keeper import working_for_cluster
from flowmill.app.mill import Flowmill
from flowmill.app.wording import counted
from flowmill.cli.output import note
from flowmill.cli.process import OK, log_to_stderr, until_stopped


def define(parser: ArgumentParser) -> None:
    summary = "take the runs of definitions with this `queue`; may be repeated (default: those with none, `default`)"
    parser.add_argument("--queue", metavar="NAME", action="append", default=[], help=summary)
    parser.set_defaults(command=work)


async def work(args: Namespace) -> int:
    log_to_stderr()
    async with Flowmill() as mill, working_for_cluster(mill, args.queue):
        note(f"Working on {', '.join(args.queue) or 'the default queue'}")
        await until_stopped()
        if calls := mill.engine.gate.calls:
            note(f"Waiting for {counted(calls, 'call')} to end. Press Ctrl-C again to stop at once.")
    return OK
