"""`flowmill users`"""

from argparse import ArgumentParser, Namespace

from flowmill.access.rights import ROLES
from flowmill.app.wording import local_time
from flowmill.cli.arguments import Actions, days
from flowmill.cli.output import note, show, show_json, show_table
from flowmill.cli.process import OK
from flowmill.cli.session import connected, program


def define(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    actions.add("list", list_, "List the users", lists=True)

    adding = actions.add("add", add, "Add a user, or change one's rights")
    adding.add_argument("name", metavar="NAME")
    adding.add_argument("--role", choices=ROLES, required=True, help="each may do all that those before it may")
    adding.add_argument("--run-code", action="store_true", help="may install code that runs on the server's machine")
    adding.add_argument("--project", metavar="NAME", help="the one that their runs are billed to")
    adding.add_argument("--view", metavar="PROJECT", nargs="*", help="other projects whose public work they see")
    actions.add("remove", remove, "Remove a user, with their tokens").add_argument("name", metavar="NAME")

    issuing = actions.add("token", token, "Make a token, and print it this once", lists=True)
    issuing.add_argument("name", metavar="NAME", nargs="?", help="whose it is (default: yours)")
    issuing.add_argument("--role", choices=ROLES, help="no more than this, whatever the user has")
    issuing.add_argument("--workflow", metavar="NAME", action="append", help="can only run this; may be repeated")
    issuing.add_argument("--bucket", metavar="NAME", help="only for MyMagic's routes, on this S3 bucket or gs://NAME")
    issuing.add_argument("--days", type=days, metavar="N", help="expires after this long (default: never)")
    issuing.add_argument("--label", default="", metavar="TEXT", help="what it is for")

    listing = actions.add("tokens", tokens, "List tokens, never their secrets", lists=True)
    listing.add_argument("name", metavar="NAME", nargs="?", help="only this user's")
    revoking = actions.add("revoke", revoke, "Make a token stop working, at once")
    revoking.add_argument("id", metavar="ID", help="as `flowmill users tokens` lists it")


async def list_(args: Namespace) -> int:
    async with connected(args) as ops:
        users = await ops.users.list()
    if args.json:
        show_json(users)
    else:
        rows = (
            (u["name"], u["role"], "yes" if u["run_code"] else "no", u["project"], local_time(u["created"]))
            for u in users
        )
        empty = "There are no users. `flowmill users add NAME --role ROLE` makes one."
        show_table(("name", "role", "run-code", "project", "created"), rows, empty)
    return OK


async def add(args: Namespace) -> int:
    async with connected(args, keeps=True) as ops:
        user = await ops.users.save(
            args.name, args.role, run_code=args.run_code, project=args.project, viewable=args.view
        )
    rights = f"the role {user['role']}, {'with' if user['run_code'] else 'without'} run-code"
    note(f"{user['name']} has {rights}. To make a token:\n  {program(args)} users token {user['name']}")
    return OK


async def remove(args: Namespace) -> int:
    async with connected(args) as ops:
        await ops.users.remove(args.name)
    note(f"Removed {args.name}, and their tokens.")
    return OK


async def token(args: Namespace) -> int:
    async with connected(args, keeps=True) as ops:
        issued = await ops.users.issue(
            args.name, label=args.label, role=args.role, workflows=args.workflow, days=args.days, bucket=args.bucket
        )
    if args.json:
        show_json(issued)
    else:
        show(issued["secret"])
        until = f", good until {local_time(issued['expires'])}" if issued["expires"] else ""
        note(f"Token {issued['id']} of {issued['user']}{until}. It is shown only this once.")
    return OK


async def tokens(args: Namespace) -> int:
    async with connected(args) as ops:
        found = await ops.users.tokens(args.name)
    if args.json:
        show_json(found)
        return OK
    rows = (
        (
            each["id"],
            each["user"],
            each["role"] or "the user's",
            each["bucket"] or ", ".join(each["workflows"] or ["any"]),
            local_time(each["expires"]) if each["expires"] else "never",
            each["label"],
        )
        for each in found
    )
    empty = "There are no tokens. `flowmill users token NAME` makes one."
    show_table(("id", "user", "role", "reach", "expires", "label"), rows, empty)
    return OK


async def revoke(args: Namespace) -> int:
    async with connected(args) as ops:
        await ops.users.revoke(args.id)
    note(f"Revoked {args.id}.")
    return OK
