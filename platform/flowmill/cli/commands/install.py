"""`flowmill install`"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from shlex import quote

from flowmill.app.views import InstalledView, installed_view
from flowmill.cli.arguments import add_json
from flowmill.cli.output import note, show_json, show_table
from flowmill.cli.process import OK
from flowmill.cli.session import opened
from flowmill.cli.wording import problem_text


def define(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a folder, a YAML file, or a built-in template's name")
    parser.add_argument("--template", metavar="PATH", help="the one to install, where SOURCE holds several")
    add_json(parser)
    parser.set_defaults(command=install)


async def install(args: Namespace) -> int:
    async with opened(keeps=True) as mill:
        await mill.sync()
        installed = installed_view(await mill.install(args.source, template=args.template), await mill.secrets.names())
    if args.json:
        show_json(installed)
    else:
        _describe(installed)
    return OK


def _describe(installed: InstalledView) -> None:
    for warning in installed["warnings"]:
        note(problem_text(warning))
    rows = [(d["change"], d["kind"], d["name"], f"revision {d['revision']}") for d in installed["definitions"]]
    rows += [("written", "documents", name, f"{n:,}") for name, n in Counter(installed["documents"]).items()]
    show_table((), rows)
    if installed["host_code"]:
        note(f"These connectors are Python scripts, which run with your rights: {', '.join(installed['host_code'])}")
    if installed["missing_secrets"]:
        note("It names secrets that have no value yet. Set those that you need:")
        note("\n".join(f"  flowmill secrets set {name}" for name in installed["missing_secrets"]))
    if names := [saved["name"] for saved in installed["definitions"] if saved["kind"] in ("workflow", "agent")]:
        note(f"Installed. To run it: flowmill run {quote(names[0]) if len(names) == 1 else 'NAME'} [key=value ...]")
