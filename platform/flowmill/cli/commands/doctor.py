"""`flowmill doctor`"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from flowmill.app.doctor import examine, failed_check
from flowmill.app.operations import Operations
from flowmill.app.service_checks import examine_services
from flowmill.app.settings import load_settings
from flowmill.app.views import CheckView
from flowmill.app.wording import counted
from flowmill.cli.arguments import add_json
from flowmill.cli.output import show_json, show_table
from flowmill.cli.process import FAILED, OK
from flowmill.cli.session import connected
from flowmill.core.problem import FlowmillError

if TYPE_CHECKING:
    from flowmill.client import AsyncClient


def define(parser: ArgumentParser) -> None:
    add_json(parser)
    parser.set_defaults(command=doctor)


async def doctor(args: Namespace) -> int:
    services: list[CheckView] = []
    try:
        services = [] if args.url else await examine_services(load_settings())
        async with connected(args) as ops:
            checks = await (examine(ops.mill, load_settings().home) if isinstance(ops, Operations) else _ask(ops))
    except FlowmillError as error:
        failure = failed_check("server" if args.url else "start-up", error)
        checks = [] if any(check["fix"] == failure["fix"] != "" for check in services) else [failure]
    checks += services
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


async def _ask(client: "AsyncClient") -> list[CheckView]:
    await client.ready()
    checks = [CheckView(name="server", status="ok", detail=f"{client.url} is ready", fix="")]
    try:
        me = await client.users.me()
    except FlowmillError as error:
        return [*checks, failed_check("token", error)]
    rights = [me["role"], *(["run-code"] if me["run_code"] else [])]
    if me["workflows"] is not None:
        rights = [f"can only run {', '.join(me['workflows'])}"]
    checks.append(CheckView(name="token", status="ok", detail=f"{me['user']}: {', '.join(rights)}", fix=""))
    if me["workflows"] is None and (
        errors := sum(p["severity"] == "error" for p in await client.definitions.problems())
    ):
        detail, fix = f"the server's files have {counted(errors, 'error')}", f"flowmill validate --url {client.url}"
        checks.append(CheckView(name="project", status="error", detail=detail, fix=fix))
    return checks
