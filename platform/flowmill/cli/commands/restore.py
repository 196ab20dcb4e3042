"""`flowmill restore`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from flowmill.app.backup import restore
from flowmill.app.settings import load_settings
from flowmill.cli.commands.backup import summary
from flowmill.cli.output import note
from flowmill.cli.process import OK


def define(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--lost-key", action="store_true", help="do without the vault's key, and leave out the secrets")
    parser.set_defaults(command=bring_back)


async def bring_back(args: Namespace) -> int:
    note(f"Restored {summary(await restore(load_settings(), args.file, lost_key=args.lost_key))}.")
    return OK
