"""`flowmill eval`"""

import asyncio
from argparse import ArgumentParser, Namespace
from pathlib import Path

from flowmill.app.eval_views import EvalRunDetail, outcome_of
from flowmill.app.operations import Operations
from flowmill.app.wording import local_time, problem_text
from flowmill.cli.arguments import add_json, count
from flowmill.cli.carriers import Watcher
from flowmill.cli.eval_report import report_eval
from flowmill.cli.outcome import left_running
from flowmill.cli.output import note, show_json, show_table
from flowmill.cli.process import BAD_CALL, FAILED, LONGEST_CALL, OK
from flowmill.cli.progress import Display
from flowmill.cli.session import Surface, connected
from flowmill.cli.uploads import source_for
from flowmill.core.definition import Definition
from flowmill.core.problem import Conflict, FlowmillError, NotFound, Position, refuse_errors
from flowmill.formats.workflow import read_definitions
from flowmill.formats.yaml import read_text
from flowmill.gallery.root import YAML_SUFFIXES

FILE_FAULTS = ("bad-score", "missing-column", "no-rows", "unknown-prompt", "unknown-workflow")
"""Mistakes in an eval that show only once it runs."""
EPILOG = """\
An answer is paid for once: running it again, after Ctrl-C, with another score or
with one more variant, asks only for what is new. It exits with 1 if a score is
under its minimum or the run fails, and with 2 for a mistake in a file.

examples:
  flowmill eval evals/tone.yml --limit 20
  flowmill eval tone --json"""


def define(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("targets", metavar="EVAL", nargs="*", help="a YAML file or a name (default: every eval)")
    add("--limit", metavar="N", type=count, help="a trial, on the first N rows")
    add("--again", action="store_true", help="pay for new answers, though earlier runs have some")
    add("--rows", metavar="N", type=count, default=5, help="how many differing rows to show (default: 5)")
    add("--list", action="store_true", help="list the evals with their last runs, and run nothing")
    add("--show", metavar="RUN", help="report on an earlier run, and run nothing")
    add_json(parser)
    parser.epilog = EPILOG
    parser.set_defaults(command=evaluate, intermixed=True)


async def evaluate(args: Namespace) -> int:
    async with connected(args, keeps=not (args.list or args.show)) as ops:
        if args.list:
            return await _list(args, ops)
        status, reports = OK, []
        if args.show or args.targets:
            names = [""] if args.show else [name for typed in args.targets for name in await _named(ops, typed)]
        else:
            names, status = await _all(ops)
        for name in dict.fromkeys(names):
            run = await (ops.evals.get(args.show) if args.show else _carry_out(args, ops, name))
            rows = (await ops.evals.rows(run["id"], limit=min(args.rows, 1000)))["rows"]
            reports.append({**run, "rows": rows})
            if not args.json:
                report_eval(args, run, rows)
            status = max(status, _status(run))
        if args.json:
            show_json(reports)
        return status


def _status(run: EvalRunDetail) -> int:
    if result := run["result"]:
        return OK if result["passed"] else FAILED
    note(problem_text(run["error"]) if run["error"] else f"Run {run['id']} is {outcome_of(run)}, and has no result.")
    return BAD_CALL if run["error"] and run["error"]["code"] in FILE_FAULTS else FAILED


async def _carry_out(args: Namespace, ops: Surface, name: str) -> EvalRunDetail:
    run = await ops.evals.start(name, limit=args.limit, again=args.again, wait=False)
    try:
        with Display() as display:
            await Watcher(ops, display).finish(run)
    except asyncio.CancelledError:
        if isinstance(ops, Operations) and not ops.mill.cluster:
            note("\nInterrupted. Calls in flight may finish; Ctrl-C again stops at once.")
            await ops.mill.engine.gate.drain(LONGEST_CALL, finish=0)
            note("The answers so far are kept. To go on, run the same command.")
        else:
            note(f"\nStopped watching. {left_running(args, [run['id']])}")
        raise
    return await ops.evals.get(run["id"])


async def _list(args: Namespace, ops: Surface) -> int:
    evals = await ops.evals.list()
    if args.json:
        show_json(evals)
        return OK
    rows = []
    for each in evals:
        last = (run["id"], outcome_of(run), local_time(run["created"])) if (run := each["last"]) else ("", "", "")
        rows.append((each["name"], len(each["variants"]), *last))
    show_table(("eval", "variants", "last run", "state", "started"), rows, "There are no evals.")
    return OK


async def _all(ops: Surface) -> tuple[list[str], int]:
    """A broken file may hold one more, so it is told of, and is no success."""
    errors = [problem for problem in await ops.definitions.problems() if problem["severity"] == "error"]
    for problem in errors:
        note(problem_text(problem))
    if not ((names := [each["name"] for each in await ops.evals.list()]) or errors):
        raise FlowmillError("no-evals", "there are no evals here", "write one under `evals:` in a YAML file")
    return names, BAD_CALL if errors else OK


async def _named(ops: Surface, typed: str) -> list[str]:
    """A file that the project does not load is installed."""
    if not typed.lower().endswith(YAML_SUFFIXES):
        return [typed]
    path = Path(typed).expanduser()
    definitions, problems = read_definitions(read_text(path), str(path))
    refuse_errors(problems)
    if not (evals := [each for each in definitions if each.kind == "eval"]):
        raise FlowmillError("no-evals", "this file has no `evals`", "name a file that has some", Position(str(path)))
    if not await _is_stored(ops, evals[0]):
        source, template = source_for(ops, str(path.absolute()), None)
        await ops.templates.install(source, template=template)
        if not await _is_stored(ops, evals[0]):
            cause = f"a file of the project also defines the eval {evals[0].name!r}"
            raise Conflict("defined-twice", cause, "rename one of them", evals[0].at)
    return [each.name for each in evals]


async def _is_stored(ops: Surface, definition: Definition) -> bool:
    try:
        return (await ops.definitions.get(definition.name, kind="eval"))["source"] == definition.source
    except NotFound:
        return False
