"""`flowmill run`"""

import os
import re
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import Any

from flowmill.app.catalog import RUNNABLE
from flowmill.app.operations import Operations
from flowmill.app.operations.files import UploadView
from flowmill.app.targets import Target, find_target
from flowmill.app.views import RunView, run_view
from flowmill.app.wording import counted, local_time, problem_text
from flowmill.cli.arguments import json_object, opened, pair, read, read_bytes, typed
from flowmill.cli.carriers import add_no_wait, carrier_for, see_through
from flowmill.cli.output import note
from flowmill.cli.process import Work
from flowmill.cli.session import Surface, connected
from flowmill.core.problem import Denied, NotFound, Problem, nearest
from flowmill.formats.yaml import load_yaml

MOST_LISTED = 5
MOST_CHECKED = 100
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
        "--file", metavar="key=PATH", action="append", default=[], help="a file's text, or a flow's FILE; - is stdin"
    )
    parser.add_argument("--kind", choices=RUNNABLE, help="where a workflow and an agent share the name")
    add_no_wait(parser)
    parser.epilog = EPILOG
    parser.set_defaults(command=run, intermixed=True)


def run(args: Namespace) -> Work:
    # Read before the event loop starts, while Ctrl-C can still break off a wait for stdin.
    exact = {} if args.input is None else json_object(args.input, "--input")
    files = {key: _file_or_text(source) for key, source in (pair(word, "text=notes.md") for word in args.file)}
    return _run(args, exact, files, dict(map(pair, args.pairs)))


async def _run(args: Namespace, exact: dict[str, Any], files: dict[str, Path | str], words: dict[str, str]) -> int:
    async with connected(args, keeps=True) as ops:
        carrier = carrier_for(args, ops)
        if isinstance(ops, Operations):
            target = await find_target(ops.mill, args.target, args.kind)
            await _check_names(ops, target, [*exact, *files, *words])
            _mention([run_view(run) for run in await ops.mill.runs.unfinished()])
        else:
            from flowmill.cli.uploads import target_at

            needs_types = any(typed(word) != word for word in words.values())
            target = await target_at(ops, args.target, args.kind, needs_types=needs_types)
        for warning in target.warnings:
            note(problem_text(warning))
        inputs = exact | await _from_files(ops, target, files)
        inputs |= {key: word if key in target.text_inputs else typed(word) for key, word in words.items()}
        return await see_through(
            args, carrier, partial(carrier.start, target.name, inputs, target.kind), if_no_task=NO_TASK
        )


def _file_or_text(source: str) -> Path | str:
    """A file is read later, when its input's type is known."""
    path = os.path.expanduser(source)
    return Path(path) if source != "-" and os.path.isfile(path) else read(source)


async def _from_files(ops: Surface, target: Target, files: dict[str, Path | str]) -> dict[str, str]:
    """An upload's reference for a flow's FILE input, and text for any other."""
    inputs, uploaded = {}, await _file_inputs(ops, target) if files else ()
    for key, given in files.items():
        if key in uploaded:
            inputs[key] = (await _upload(ops, key, given))["reference"]
        else:
            inputs[key] = read(str(given)) if isinstance(given, Path) else given
    return inputs


async def _file_inputs(ops: Surface, target: Target) -> set[str]:
    if target.kind not in ("flow", None) or "/" not in target.name:
        return set()
    try:
        stored = await ops.definitions.get(target.name, kind="flow")
    except (NotFound, Denied):  # starting it says what is wrong
        return set()
    declared = load_yaml(stored["source"], stored["file"]).value.get("inputs") or ()
    return {str(each.get("id") or each.get("name")) for each in declared if each.get("type") == "FILE"}


async def _upload(ops: Surface, key: str, given: Path | str) -> UploadView:
    if isinstance(given, str):
        return await ops.files.upload(key, given.encode())
    if not isinstance(ops, Operations):
        return await ops.files.upload(given.name, read_bytes(str(given)))
    with opened(str(given)) as file:
        return await ops.files.copy_in(given.name, file)


async def _check_names(ops: Operations, target: Target, keys: list[str]) -> None:
    """A run takes any input, so a mistyped one would only leave its place empty."""
    if not (keys and target.kind and (found := await ops.mill.catalog.find(target.kind, target.name))):
        return
    if not isinstance(declared := found.body.get("inputs"), dict):
        return
    for key in keys[:MOST_CHECKED]:
        is_named = re.search(rf"(?<![\w-]){re.escape(key)}(?![\w-])", found.source)
        if not is_named and (fix := nearest(key.lower(), declared.keys() - set(keys), " ").strip()):
            note(str(Problem("unknown-input", f"{target.name} names no input {key!r}", fix, severity="warning")))


def _mention(unfinished: list[RunView]) -> None:
    if unfinished:
        note(f"{counted(len(unfinished), 'earlier run')} did not finish. `flowmill runs resume` goes on from there.")
        for run in unfinished[-MOST_LISTED:]:
            note(f"  {run['id']}  {local_time(run['created'])}  {run['name']}")
