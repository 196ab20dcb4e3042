"""`flowmill doctor`"""

from argparse import ArgumentParser, Namespace

from flowmill.app.doctor import examine, failed_check
from flowmill.app.settings import load_settings
from flowmill.cli.arguments import add_json
from flowmill.cli.output import show_json, show_table
from flowmill.cli.process import FAILED, OK
from flowmill.cli.session import opened
from flowmill.core.problem import FlowmillError


def define(parser: ArgumentParser) -> None:
    add_json(parser)
    parser.set_defaults(command=doctor)


async def doctor(args: Namespace) -> int:
    try:
        async with opened() as mill:
            checks = await examine(mill, load_settings().home)
    except FlowmillError as error:
        checks = [failed_check("start-up", error)]
    if args.json:
        show_json(checks)
    else:
        rows: list[tuple[str, str, str]] = []
        for check in checks:
            rows.append((check["status"], check["name"], check["detail"]))
            if check["fix"]:
                rows.append(("", "", f"fix: {check['fix']}"))
        show_table((), rows)
    return FAILED if any(check["status"] == "error" for check in checks) else OK
