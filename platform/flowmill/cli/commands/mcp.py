"""`flowmill mcp`"""

from argparse import ArgumentParser, Namespace

from flowmill.cli.process import OK
from flowmill.cli.session import connected
from flowmill.core.problem import NotFound, nearest


def define(parser: ArgumentParser) -> None:
    summary = "offer only this; may be repeated (default: every workflow and agent)"
    parser.add_argument("--workflow", metavar="NAME", action="append", default=[], help=summary)
    parser.set_defaults(command=serve)


async def serve(args: Namespace) -> int:
    from mcp.server.stdio import stdio_server

    from flowmill.server.mcp.tools import mcp_server

    async with connected(args, keeps=True) as ops:
        known = [view["name"] for view in await ops.tools.list()]
        for name in set(args.workflow).difference(known):
            raise NotFound("unknown-workflow", f"there is no workflow or agent {name!r} to run", nearest(name, known))
        server = mcp_server(ops, args.workflow)
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())
    return OK
