"""`flowmill backup`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from flowmill.app.backup import Counts, backup
from flowmill.app.settings import load_settings
from flowmill.app.wording import counted
from flowmill.cli.output import note
from flowmill.cli.process import OK


def define(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--replace", action="store_true", help="write over FILE if it exists")
    parser.set_defaults(command=back_up)


async def back_up(args: Namespace) -> int:
    counts = await backup(load_settings(), args.file, overwrite=args.replace)
    note(f"Saved {summary(counts)} in {args.file}, {args.file.stat().st_size / 10**6:,.1f} MB.")
    if counts["key"]:
        note("The vault's key is not in it, and a restore needs it: keep FLOWMILL_VAULT_KEY or vault.key elsewhere.")
    return OK


def summary(counts: Counts) -> str:
    runs, documents, files = (counted(counts[f"{noun}s"], noun) for noun in ("run", "document", "file"))
    return f"the store, with {runs}, {documents} and {files}"
