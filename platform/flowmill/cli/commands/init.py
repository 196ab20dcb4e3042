"""`flowmill init`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from shlex import quote

from flowmill.app.scaffold import DEFAULT_TEMPLATE, make_project
from flowmill.cli.output import note, show
from flowmill.cli.process import OK
from flowmill.gallery.library import builtin_templates


def define(parser: ArgumentParser) -> None:
    choices = f"one of {', '.join(builtin_templates())} (default: {DEFAULT_TEMPLATE})"
    parser.add_argument("template", metavar="TEMPLATE", nargs="?", default=DEFAULT_TEMPLATE, help=choices)
    parser.add_argument("folder", metavar="FOLDER", nargs="?", help="where to put it (default: the template's name)")
    parser.set_defaults(command=init)


async def init(args: Namespace) -> int:
    folder = Path(args.folder or args.template)
    written, example = make_project(args.template, folder)
    if written:
        show("\n".join(str(folder / name) for name in written))
    note("\nThe project is ready. Try:" if written else "The project was already there. Try:")
    if folder.resolve() != Path.cwd():
        note(f"  cd {quote(str(folder))}")
    note(f"  {example}")
    return OK
