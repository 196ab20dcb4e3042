"""`flowmill templates`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from flowmill.app.wording import local_time
from flowmill.cli.arguments import Actions
from flowmill.cli.installs import SOURCE, add_branch, add_choices, choices, describe, git_options, removal_rows
from flowmill.cli.output import note, one_line, show, show_json, show_table
from flowmill.cli.process import OK
from flowmill.cli.session import connected, program
from flowmill.cli.uploads import gallery_for, source_for
from flowmill.core.problem import Conflict


def define(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    actions.add("list", list_, "List the installed templates", lists=True)
    offering = actions.add("offers", offers, "List the templates in a gallery", lists=True)
    offering.add_argument("source", metavar="SOURCE", nargs="?", help="a folder, zip or git URL (default: built in)")
    add_branch(offering)

    showing = actions.add("show", show_template, "Show where a template came from, and what it installed", lists=True)
    upgrading = actions.add("upgrade", upgrade, "Install a template's new version, and keep your edits", lists=True)
    removing = actions.add("uninstall", uninstall, "Archive its definitions, but for those others need", lists=True)
    exporting = actions.add("export", export, "Write a template, with your edits, as a zip")
    for action in (showing, upgrading, removing, exporting):
        action.add_argument("name", metavar="NAME")
    upgrading.add_argument("source", metavar="SOURCE", nargs="?", help=f"{SOURCE} (default: where it came from)")
    add_choices(upgrading)
    removing.add_argument("--data", action="store_true", help="delete the documents that it installed too")
    exporting.add_argument("file", metavar="FILE", nargs="?", help="a file that is not there yet (default: NAME.zip)")


async def list_(args: Namespace) -> int:
    async with connected(args) as ops:
        templates = await ops.templates.list()
    if args.json:
        show_json(templates)
    else:
        rows = ((t["name"], t["version"], local_time(t["installed"]), t["source"] or "an upload") for t in templates)
        empty = "No template is installed. `flowmill templates offers` lists the built-in ones."
        show_table(("name", "version", "installed", "from"), rows, empty)
    return OK


async def offers(args: Namespace) -> int:
    async with connected(args) as ops:
        source = None if args.source is None else gallery_for(ops, args.source)
        found = await ops.templates.offers(source, **git_options(args, source))
    if args.json:
        show_json(found)
        return OK
    rows = (
        (
            each["path"] or ".",
            each["version"],
            each["installed_as"] or "",
            one_line(f"unreadable: {each['problems'][0]['cause']}" if each["problems"] else each["title"], 70),
        )
        for each in found
    )
    show_table(("path", "version", "installed as", "title"), rows, "No folder there has an _install.yml.")
    if found:
        note(f"To install one: {program(args)} install {'PATH' if source is None else 'SOURCE --template PATH'}")
    return OK


async def show_template(args: Namespace) -> int:
    async with connected(args) as ops:
        template = await ops.templates.get(args.name)
    if args.json:
        show_json(template)
        return OK
    facts = [(key.title(), text) for key, text in template.items() if text and isinstance(text, str)]
    facts += [(each["kind"].title(), each["name"]) for each in template["definitions"]]
    show_table((), [*facts, *(("Documents", name) for name in dict.fromkeys(template["documents"]))])
    return OK


async def upgrade(args: Namespace) -> int:
    async with connected(args) as ops:
        source: str | bytes | None = None
        template = args.template
        if args.source is not None:
            source, template = source_for(ops, args.source, template)
        git = git_options(args, source or (await ops.templates.get(args.name))["source"])
        installed = await ops.templates.upgrade(args.name, source, template=template, **git, **choices(args))
    describe(args, installed)
    return OK


async def uninstall(args: Namespace) -> int:
    async with connected(args) as ops:
        removal = await ops.templates.uninstall(args.name, data=args.data)
    if args.json:
        show_json(removal)
    else:
        show_table((), removal_rows(removal))
        note(f"Uninstalled {args.name}.")
    return OK


async def export(args: Namespace) -> int:
    async with connected(args) as ops:
        archive = await ops.templates.export(args.name)
    path = Path(args.file or f"{args.name}.zip")
    try:
        with path.open("xb") as file:
            file.write(archive)
    except FileExistsError:
        raise Conflict("file-exists", f"{path} is there already", "remove it, or name another file") from None
    show(str(path))
    return OK
