"""`flowmill share`"""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from flowmill.cli.arguments import add_json
from flowmill.cli.output import show, show_json
from flowmill.cli.process import OK
from flowmill.cli.session import connected
from flowmill.core.definition import KINDS

CHANGES = ("owner", "delegates", "shared", "public", "as_owner", "billing")


def define(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help="a definition, or with --kind namespace a namespace")
    add("--kind", choices=(*KINDS, "namespace"), help="needed where several kinds have the name")
    add("--owner", metavar="USER", help="takes an admin")
    add("--delegates", metavar="USER", nargs="*", help="all who may do what the owner may")
    add("--with", dest="shared", metavar="USER|@DOMAIN", nargs="*", help="all who may look at it and call it")
    add("--public", action=BooleanOptionalAction, help="let those who view the owner's project look at it")
    add("--as-owner", action=BooleanOptionalAction, help="always run with the owner's rights; takes an admin")
    add("--billing", metavar="caller|owner|PROJECT", help="whose project pays")
    add_json(parser)
    parser.set_defaults(command=share)


async def share(args: Namespace) -> int:
    changes = {name: value for name in CHANGES if (value := getattr(args, name)) is not None}
    async with connected(args) as ops:
        view = await (ops.teams.share if changes else ops.teams.sharing)(args.name, kind=args.kind, **changes)
    if args.json:
        show_json(view)
    elif view["owner"] is None:
        show(f"The {view['kind']} {view['name']} has no owner, and is open to every user.")
    else:
        lines = {
            "owner": view["owner"],
            "delegates": ", ".join(view["delegates"]) or "none",
            "shared with": ", ".join(view["shared"]) or "nobody",
            "namespace": view["within"] and f"{view['within']}, whose members reach it too",
            "public": "within the owner's project" if view["public"] else "no",
            "runs as": "the owner" if view["as_owner"] else "the caller",
            "billed to": view["billing"],
        }
        show("\n".join(f"{label:<12} {text}" for label, text in lines.items() if text))
    return OK
