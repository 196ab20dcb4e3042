"""`flowmill audit`"""

from argparse import ArgumentParser, Namespace

from flowmill.app.wording import local_time
from flowmill.cli.arguments import add_json, count
from flowmill.cli.output import show_json, show_table
from flowmill.cli.process import OK
from flowmill.cli.session import connected


def define(parser: ArgumentParser) -> None:
    parser.add_argument("--user", metavar="NAME")
    parser.add_argument("--action", metavar="START", help="such as secret, or definition.save")
    parser.add_argument("--subject", metavar="NAME", help="what it was done to")
    parser.add_argument("--limit", type=count, default=50, metavar="N", help="default: 50")
    add_json(parser)
    parser.set_defaults(command=audit)


async def audit(args: Namespace) -> int:
    async with connected(args) as ops:
        page = await ops.teams.audit(user=args.user, action=args.action, subject=args.subject, limit=args.limit or 1)
    if args.json:
        show_json(page["deeds"])
        return OK
    rows = (
        (
            local_time(deed["time"]),
            deed["user"] or "(this machine)",
            deed["action"],
            deed["subject"],
            deed["error"] or "done",
            ", ".join(f"{key}={value}" for key, value in deed["details"].items()),
        )
        for deed in page["deeds"]
    )
    show_table(("time", "user", "action", "subject", "outcome", "details"), rows, "Nothing is noted.")
    return OK
