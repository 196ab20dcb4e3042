"""`flowmill definitions`"""

from argparse import ArgumentParser, Namespace
from shlex import quote

from flowmill.app.operations.definitions import SaveResult
from flowmill.app.views import DefinitionView
from flowmill.app.wording import counted, local_time, saved_row
from flowmill.cli.arguments import Actions, count
from flowmill.cli.output import note, show, show_json, show_table
from flowmill.cli.process import OK
from flowmill.cli.session import connected, program
from flowmill.core.definition import KINDS


def define(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    listing = actions.add("list", list_, "List the installed definitions and the project's", lists=True)
    listing.add_argument("--builtin", action="store_true", help="also the built-in ones")
    history = actions.add("revisions", list_revisions, "List a definition's revisions", lists=True)
    showing = actions.add("show", show_source, "Print the file that a definition came from", lists=True)
    comparing = actions.add("diff", diff, "Show what changed between two revisions", lists=True)
    restoring = actions.add("rollback", rollback, "Store an earlier revision as a new one", lists=True)
    copying = actions.add("copy", copy, "Store a definition under another name too", lists=True)
    archiving = actions.add("archive", archive, "Hide a definition from new runs, and keep its revisions")
    named = (history, showing, comparing, restoring, copying, archiving)
    for action in named:
        action.add_argument("name", metavar="NAME")
    comparing.add_argument("old", metavar="OLD", type=count, nargs="?", help="a revision (default: the last but one)")
    comparing.add_argument("new", metavar="NEW", type=count, nargs="?", help="a revision (default: the last)")
    restoring.add_argument("revision", metavar="REVISION", type=count)
    copying.add_argument("to", metavar="NEW-NAME")
    for action in (showing, copying):
        action.add_argument("--revision", type=count, metavar="N", help="as it was then (default: the last)")
    for action in (listing, *named):
        action.add_argument("--kind", choices=KINDS, help="only this kind")


async def list_(args: Namespace) -> int:
    async with connected(args) as ops:
        errors = sum(problem["severity"] == "error" for problem in await ops.definitions.problems())
        _show(await ops.definitions.list(kind=args.kind, builtin=args.builtin), args.json)
    if errors:
        note(f"The project's files have {counted(errors, 'error')}, which `{program(args)} validate` shows.")
    return OK


async def list_revisions(args: Namespace) -> int:
    async with connected(args) as ops:
        _show(await ops.definitions.revisions(args.name, kind=args.kind), args.json)
    return OK


async def show_source(args: Namespace) -> int:
    async with connected(args) as ops:
        definition = await ops.definitions.get(args.name, kind=args.kind, revision=args.revision)
    if args.json:
        show_json(definition)
    else:
        show(definition["source"].removesuffix("\n"))
    return OK


async def diff(args: Namespace) -> int:
    async with connected(args) as ops:
        found = await ops.definitions.diff(args.name, kind=args.kind, old=args.old, new=args.new)
    if args.json:
        show_json(found)
    elif found["diff"]:
        show(found["diff"].removesuffix("\n"))
    else:
        note(f"Nothing differs between revision {found['old']} and revision {found['new']}.")
    return OK


async def rollback(args: Namespace) -> int:
    async with connected(args) as ops:
        return _show_saved(await ops.definitions.rollback(args.name, args.revision, kind=args.kind), args.json)


async def copy(args: Namespace) -> int:
    async with connected(args, keeps=True) as ops:
        saved = await ops.definitions.copy(args.name, args.to, kind=args.kind, revision=args.revision)
    return _show_saved(saved, args.json)


async def archive(args: Namespace) -> int:
    async with connected(args) as ops:
        found = await ops.definitions.get(args.name, kind=args.kind)
        await ops.definitions.archive(args.name, kind=args.kind)
    back = f"{program(args)} definitions rollback {quote(args.name)} {found['revision']} --kind {found['kind']}"
    note(f"Archived. To bring it back:\n  {back}")
    return OK


def _show_saved(saved: SaveResult, as_json: bool) -> int:
    if as_json:
        show_json(saved)
    else:
        show_table((), map(saved_row, saved["definitions"]))
    return OK


def _show(definitions: list[DefinitionView], as_json: bool) -> None:
    if as_json:
        show_json(definitions)
        return
    rows = ((d["kind"], d["name"], d["revision"], *_origin(d)) for d in definitions)
    empty = "There are no definitions. `flowmill init` makes a project, and `flowmill install` adds a template."
    show_table(("kind", "name", "revision", "saved", "from"), rows, empty)


def _origin(definition: DefinitionView) -> tuple[str, str]:
    if not definition["revision"]:
        return "", "built in"
    source = f"template {definition['template']}" if definition["template"] else definition["file"]
    return local_time(definition["saved"]), source
