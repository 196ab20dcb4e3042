"""`flowmill secrets`"""

import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from getpass import getpass

from flowmill.cli.arguments import Actions, read
from flowmill.cli.output import note, one_line, show_json, show_table
from flowmill.cli.process import OK, Work
from flowmill.cli.session import connected
from flowmill.core.problem import FlowmillError


def define(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    setting = actions.add("set", set_, "Store a secret, read from a hidden prompt or from stdin")
    setting.add_argument(
        "name", metavar="NAME", help="as definitions write it, without the $; NAMESPACE.NAME is for one namespace"
    )
    setting.add_argument("value", nargs="...", help=SUPPRESS)  # or argparse would echo it in its complaint
    setting.usage = "flowmill secrets set NAME"
    actions.add("list", list_, "List the secrets' names, never their values", lists=True)
    actions.add("delete", delete, "Remove a secret from the vault").add_argument("name", metavar="NAME")


def set_(args: Namespace) -> Work:
    if args.value or "=" in args.name:
        cause = "a value on the command line is left in the shell's history, so it is not taken"
        raise FlowmillError("bad-secret", cause, "run `flowmill secrets set NAME`, and type the value or pipe it in")
    # Read before the event loop starts, while Ctrl-C can still break off the wait.
    try:
        value = getpass(f"Value of {one_line(args.name, 200)}: ") if sys.stdin.isatty() else read("-").rstrip("\n")
    except EOFError:
        value = ""
    return _store(args, value)


async def _store(args: Namespace, value: str) -> int:
    async with connected(args, keeps=True) as ops:
        await ops.secrets.set(args.name, value)
    namespace, _, name = args.name.rpartition(".")
    note(f"Stored. Definitions{f' in the namespace {namespace}' if namespace else ''} read it as ${name}.")
    return OK


async def list_(args: Namespace) -> int:
    async with connected(args) as ops:
        secrets = await ops.secrets.list()
    if args.json:
        show_json(secrets)
    else:
        rows = ((secret["name"], secret["source"]) for secret in secrets)
        show_table(("name", "source"), rows, "There are no secrets. `flowmill secrets set NAME` stores one.")
    return OK


async def delete(args: Namespace) -> int:
    async with connected(args) as ops:
        await ops.secrets.delete(args.name)
    note(f"Deleted {args.name}.")
    return OK
