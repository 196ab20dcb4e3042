"""`flowmill run`"""

from argparse import ArgumentParser, Namespace
from functools import partial
from typing import Any

from flowmill.app.catalog import RUNNABLE
from flowmill.app.operations import Operations
from flowmill.app.targets import find_target
from flowmill.app.views import RunView, run_view
from flowmill.cli.arguments import json_object, pair, read, typed
from flowmill.cli.carriers import add_no_wait, carrier_for, see_through
from flowmill.cli.output import note
from flowmill.cli.process import Work
from flowmill.cli.session import connected
from flowmill.cli.wording import counted, local_time, problem_text

MOST_LISTED = 5
# A resume would only meet the same inputs again.
NO_TASK = "No task ran. Check the inputs, which are given as key=value."
EPILOG = """\
The outputs go to stdout as JSON.

A value is text, unless it is a JSON list or object, true, false, null, or a
number that would be written back the same: 12 and 1.5 are numbers, while 007,
1.10 and no stay text. --input gives exact types.

examples:
  flowmill run ask question="When is the mill open?"
  flowmill run digest.yml limit=5 --file article=notes.md
  flowmill run digest.yml --input @inputs.json"""


def define(parser: ArgumentParser) -> None:
    parser.add_argument("target", metavar="FILE|NAME", help="a YAML file, or the name of a workflow or agent")
    parser.add_argument("pairs", metavar="key=value", nargs="*", default=[], help="an input")
    parser.add_argument("--input", metavar="JSON|@FILE", help="inputs as a JSON object; @- reads stdin")
    parser.add_argument(
        "--file", metavar="key=PATH", action="append", default=[], help="an input that is a file's text; - is stdin"
    )
    parser.add_argument("--kind", choices=RUNNABLE, help="where a workflow and an agent share the name")
    add_no_wait(parser)
    parser.epilog = EPILOG
    parser.set_defaults(command=run, intermixed=True)


def run(args: Namespace) -> Work:
    # Read before the event loop starts, while Ctrl-C can still break off a wait for stdin.
    exact = {} if args.input is None else json_object(args.input, "--input")
    exact |= {key: read(path) for key, path in map(pair, args.file)}
    return _run(args, exact, dict(map(pair, args.pairs)))


async def _run(args: Namespace, exact: dict[str, Any], words: dict[str, str]) -> int:
    async with connected(args, keeps=True) as ops:
        carrier = carrier_for(args, ops)
        if isinstance(ops, Operations):
            target = await find_target(ops.mill, args.target, args.kind)
            _mention([run_view(run) for run in await ops.mill.runs.unfinished()])
        else:
            from flowmill.cli.uploads import target_at

            needs_types = any(typed(word) != word for word in words.values())
            target = await target_at(ops, args.target, args.kind, needs_types=needs_types)
        for warning in target.warnings:
            note(problem_text(warning))
        inputs = exact | {key: word if key in target.text_inputs else typed(word) for key, word in words.items()}
        return await see_through(
            args, carrier, partial(carrier.start, target.name, inputs, target.kind), if_no_task=NO_TASK
        )


def _mention(unfinished: list[RunView]) -> None:
    if unfinished:
        note(f"{counted(len(unfinished), 'earlier run')} did not finish. `flowmill runs resume` goes on from there.")
        for run in unfinished[-MOST_LISTED:]:
            note(f"  {run['id']}  {local_time(run['created'])}  {run['name']}")
