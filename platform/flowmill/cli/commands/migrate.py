"""`flowmill migrate`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from flowmill.app.backup import migrate
from flowmill.app.settings import load_settings
from flowmill.cli.commands.backup import summary
from flowmill.cli.output import note
from flowmill.cli.process import OK


def define(parser: ArgumentParser) -> None:
    about = "the home that holds the machine's store (default: the one in use)"
    parser.add_argument("--from", dest="old", type=Path, metavar="HOME", help=about)
    parser.set_defaults(command=move)


async def move(args: Namespace) -> int:
    settings = load_settings()
    old = (args.old or settings.home).resolve()
    note(f"Copied {summary(await migrate(settings, old))}.")
    note(f"The store in {old} is as it was. Do not serve it again, or its schedules and runs will be done twice.")
    return OK
