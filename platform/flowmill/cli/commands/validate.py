"""`flowmill validate`"""

from argparse import ArgumentParser, Namespace

from flowmill.app.views import problem_view
from flowmill.app.wording import counted, problem_text
from flowmill.cli.arguments import add_json
from flowmill.cli.output import note, show, show_json
from flowmill.cli.process import BAD_CALL, OK
from flowmill.cli.session import connected, opened
from flowmill.core.problem import FlowmillError


def define(parser: ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="*", help="a file, template or folder (default: the project)")
    parser.add_argument("--strict", action="store_true", help="make errors of unknown, repeated and missing keys")
    add_json(parser)
    parser.set_defaults(command=validate, intermixed=True)


async def validate(args: Namespace) -> int:
    if args.url and not args.paths:
        if args.strict:
            raise FlowmillError("only-here", "--strict checks files on this machine", "name them, such as `.`")
        async with connected(args) as ops:
            problems = await ops.definitions.problems()
        note(f"Checked the project of {args.url}. To check files here, name them.")
    else:
        async with opened() as mill:
            found = await mill.validate(args.paths or [mill.settings.project or "."], strict=args.strict)
        problems = [problem_view(problem) for problem in found]
    errors = sum(problem["severity"] == "error" for problem in problems)
    if args.json:
        show_json(problems)
    elif problems:
        show("\n".join(map(problem_text, problems)))
        note(f"{counted(errors, 'error')}, {counted(len(problems) - errors, 'warning')}.")
    else:
        note("No problems found.")
    return BAD_CALL if errors else OK
