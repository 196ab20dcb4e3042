"""`flowmill install`"""

from argparse import ArgumentParser, Namespace

from flowmill.cli.arguments import add_json
from flowmill.cli.installs import SOURCE, add_choices, choices, describe, git_options
from flowmill.cli.process import OK
from flowmill.cli.session import connected
from flowmill.cli.uploads import source_for


def define(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help=SOURCE)
    add_choices(parser)
    add_json(parser)
    parser.set_defaults(command=install)


async def install(args: Namespace) -> int:
    async with connected(args, keeps=not args.preview) as ops:
        source, template = source_for(ops, args.source, args.template)
        installed = await ops.templates.install(source, template=template, **git_options(args, source), **choices(args))
    describe(args, installed)
    return OK
