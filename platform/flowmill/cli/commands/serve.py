"""`flowmill serve`"""

from argparse import ArgumentParser, Namespace

from flowmill.access.sessions import Sessions
from flowmill.app.mill import Flowmill
from flowmill.app.wording import counted
from flowmill.cli.output import note
from flowmill.cli.process import OK, log_to_stderr, until_stopped
from flowmill.console.signing import sign_in_link
from flowmill.server.serving import serving


def define(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=8080, help="0 picks a free one (default: 8080)")
    parser.add_argument("--host", default="127.0.0.1", help="0.0.0.0 lets other machines in (default: 127.0.0.1)")
    parser.set_defaults(command=serve)


async def serve(args: Namespace) -> int:
    log_to_stderr()
    async with Flowmill() as mill, serving(mill, args.host, args.port) as url:
        if token := await mill.users.first_token():
            link = sign_in_link(url, await Sessions(mill.store, mill.users).link(token))
            note(f"Your admin token, shown only this once:\n\n    {token}\n")
            note(f"This link signs you in to the console, once and within the hour:\n\n    {link}\n")
        note(f"Serving on {url}, with the console at / and the API's documentation at {url}/api/docs")
        await until_stopped()
        if running := mill.engine.gate.running:
            note(f"Waiting for {counted(running, 'run')} to come to rest. Press Ctrl-C again to stop at once.")
    return OK
