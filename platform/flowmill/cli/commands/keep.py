"""`flowmill keep`"""

from argparse import ArgumentParser, Namespace

from flowmill.cli.arguments import Actions
from flowmill.cli.output import note, show_json
from flowmill.cli.process import OK
from flowmill.cli.session import connected


def define(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    parser.set_defaults(default_action=None)
    showing = actions.add("show", show_kept, "Print the values that a workflow's next run starts with")
    resetting = actions.add("reset", reset, "Put values back to the first ones in the workflow's `keep`")
    for action in (showing, resetting):
        action.add_argument("name", metavar="WORKFLOW")
    resetting.add_argument("keys", metavar="KEY", nargs="*", help="with none, all")
    resetting.add_argument("--counter", action="store_true", help="reset $.run's number and previous-start instead")
    resetting.add_argument(
        "--kind", choices=("workflow", "agent", "skill"), help="with --counter, if the name is shared"
    )


async def show_kept(args: Namespace) -> int:
    async with connected(args) as ops:
        show_json(await ops.runs.kept(args.name))
    return OK


async def reset(args: Namespace) -> int:
    async with connected(args) as ops:
        if args.keys or not args.counter:
            show_json(await ops.runs.reset_kept(args.name, keys=args.keys or None))
            note(f"The next run of {args.name!r} starts with these.")
        if args.counter:
            await ops.runs.reset_counter(args.name, kind=args.kind)
            note(f"The next run of {args.name!r} is number 1.")
    return OK
