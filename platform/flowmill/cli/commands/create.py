"""`flowmill create`"""

import re
from argparse import ArgumentParser, Namespace
from itertools import count as numbers
from pathlib import Path
from shlex import quote

from flowmill.app.drafting import Draft, draft_workflow
from flowmill.app.wording import counted, dollars
from flowmill.cli.arguments import count
from flowmill.cli.output import note, show
from flowmill.cli.process import FAILED, OK
from flowmill.cli.session import opened
from flowmill.core.caller import Caller
from flowmill.core.usage import total
from flowmill.gallery.checks import is_host_code


def define(parser: ArgumentParser) -> None:
    parser.add_argument("wish", metavar="TEXT", help="what the workflow should do")
    parser.add_argument("--model", default="default", help="the one that writes it (default: default)")
    parser.add_argument("--rounds", type=count, default=5, metavar="N", help="most drafts to ask for (default: 5)")
    parser.set_defaults(command=create)


async def create(args: Namespace) -> int:
    caller = Caller()
    drafts: list[Draft] = []

    def keep(draft: Draft) -> None:
        drafts.append(draft)
        note(f"A draft has {counted(len(draft.problems), 'mistake')}." if draft.problems else "The draft is valid.")

    try:
        async with opened() as mill:
            await draft_workflow(mill, args.wish, args.model, args.rounds, caller, keep)
    finally:  # a draft is paid for, whatever becomes of the next call
        status = _hand_over(drafts[-1], caller) if drafts else FAILED
    return status


def _hand_over(draft: Draft, caller: Caller) -> int:
    show(str(path := _write(draft)))
    spent = total(caller.usage)
    note(f"That took {counted(spent.calls, 'call')}" + (f" and {dollars(spent.cost)}." if spent.cost else "."))
    if draft.problems:
        note("\n".join(map(str, draft.problems)).replace("source:", f"{path}:"))
        note("It is not valid yet. Put it right by hand, or try a stronger model with --model.")
        return FAILED
    if any(map(is_host_code, draft.definitions)):
        note("It holds a script, which would run with your rights.")
    if any(each.body.get("jobs") for each in draft.definitions):
        note("It has `jobs`, which a server fires as soon as the file is part of the project.")
    note(f"Nothing was run. Read it, and then take it into the project:\n  mv {quote(str(path))} {quote(path.stem)}")
    return OK


def _write(draft: Draft) -> Path:
    """Not as a .yml, which a running server would load at once."""
    name = next((each.name for each in draft.definitions if each.kind == "workflow"), "")
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:60] or "workflow"
    paths = (Path(f"{stem}{f'-{number}' if number > 1 else ''}.yml.draft") for number in numbers(1))
    path = next(path for path in paths if not (path.exists() or Path(path.stem).exists()))
    path.write_text(draft.source, "utf-8", errors="replace")
    return path
