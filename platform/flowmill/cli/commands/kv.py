"""`flowmill kv`"""

from argparse import ArgumentParser, Namespace

from flowmill.cli.arguments import Actions, read
from flowmill.cli.output import note, show_json, show_table
from flowmill.cli.process import OK
from flowmill.cli.session import connected


def define(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    listing = actions.add("list", list_, "List a namespace's keys", lists=True)
    getting = actions.add("get", get, "Print a value as JSON")
    setting = actions.add("set", set_, "Store a value")
    deleting = actions.add("delete", delete, "Remove a key")
    for action in (listing, getting, setting, deleting):
        action.add_argument("namespace", metavar="NAMESPACE")
    for action in (getting, setting, deleting):
        action.add_argument("key", metavar="KEY")
    listing.add_argument("--prefix", default="", help="only keys that start with this")
    setting.add_argument("value", metavar="VALUE", help="text, or - to read stdin")
    setting.add_argument("--type", type=str.upper, help="read it as number, boolean, datetime, date, duration or json")
    setting.add_argument("--ttl", metavar="DURATION", help="remove it after this long, as in PT1H or P30D")


async def list_(args: Namespace) -> int:
    async with connected(args) as ops:
        keys = await ops.kv.list(args.namespace, args.prefix)
    if args.json:
        show_json(keys)
    else:
        rows = ((key["key"], key["updated"], key["expires"] or "") for key in keys)
        show_table(("key", "updated", "expires"), rows, "There are no keys. `flowmill kv set` stores one.")
    return OK


async def get(args: Namespace) -> int:
    async with connected(args) as ops:
        pair = await ops.kv.get(args.namespace, args.key)
    show_json(pair["value"])
    return OK


async def set_(args: Namespace) -> int:
    value = read("-").rstrip("\n") if args.value == "-" else args.value
    async with connected(args, keeps=True) as ops:
        await ops.kv.set(args.namespace, args.key, value, args.type, args.ttl)
    note("Stored.")
    return OK


async def delete(args: Namespace) -> int:
    async with connected(args) as ops:
        note("Deleted." if await ops.kv.delete(args.namespace, args.key) else "There was no such key.")
    return OK
