"""`flowmill definitions`"""

from argparse import ArgumentParser, Namespace

from flowmill.app.reports import revisions
from flowmill.app.views import DefinitionView, definition_detail, definition_view
from flowmill.cli.arguments import Actions, count
from flowmill.cli.output import note, show, show_json, show_table
from flowmill.cli.process import OK
from flowmill.cli.session import opened
from flowmill.cli.wording import counted, local_time
from flowmill.core.definition import KINDS


def define(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    listing = actions.add("list", list_, "List the installed definitions and the project's", lists=True)
    history = actions.add("revisions", list_revisions, "List a definition's revisions", lists=True)
    showing = actions.add("show", show_source, "Print the file that a definition came from", lists=True)
    showing.add_argument("--revision", type=count, metavar="N", help="as it was then (default: the last)")
    for action in (history, showing):
        action.add_argument("name", metavar="NAME")
    for action in (listing, history, showing):
        action.add_argument("--kind", choices=KINDS, help="only this kind")


async def list_(args: Namespace) -> int:
    async with opened() as mill:
        errors = sum(problem.severity == "error" for problem in await mill.sync())
        _show([definition_view(found) for found in await mill.store.definitions.current(args.kind)], args.json)
    if errors:
        note(f"The project's files have {counted(errors, 'error')}, which `flowmill validate` shows.")
    return OK


async def list_revisions(args: Namespace) -> int:
    async with opened() as mill:
        await mill.sync()
        _show([definition_view(found) for found in await revisions(mill, args.name, args.kind)], args.json)
    return OK


async def show_source(args: Namespace) -> int:
    async with opened() as mill:
        await mill.sync()
        definition = definition_detail((await revisions(mill, args.name, args.kind, args.revision))[-1])
    if args.json:
        show_json(definition)
    else:
        show(definition["source"].removesuffix("\n"))
    return OK


def _show(definitions: list[DefinitionView], as_json: bool) -> None:
    if as_json:
        show_json(definitions)
        return
    rows = ((d["kind"], d["name"], d["revision"], local_time(d["saved"]), _origin(d)) for d in definitions)
    empty = "There are no definitions. `flowmill init` makes a project, and `flowmill install` adds a template."
    show_table(("kind", "name", "revision", "saved", "from"), rows, empty)


def _origin(definition: DefinitionView) -> str:
    return f"template {definition['template']}" if definition["template"] else definition["file"]
