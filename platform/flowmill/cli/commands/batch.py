"""`flowmill batch`"""

import asyncio
import os
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import cast

from flowmill.app.batch_views import BatchOptions, BatchView
from flowmill.app.operations import Operations
from flowmill.app.targets import find_target
from flowmill.app.views import Json
from flowmill.app.wording import counted, problem_text
from flowmill.cli.arguments import add_json, count, json_object, pair
from flowmill.cli.batch_report import report_batch, report_estimate
from flowmill.cli.carriers import Watcher, add_no_wait, carrier_for
from flowmill.cli.outcome import left_running, resumable
from flowmill.cli.output import note, show
from flowmill.cli.process import LONGEST_CALL, OK
from flowmill.cli.progress import Display
from flowmill.cli.session import Surface, connected
from flowmill.core.definition import Kind
from flowmill.core.problem import FlowmillError, NotFound, nearest
from flowmill.core.usage import total
from flowmill.formats.workflow import read_definitions
from flowmill.formats.yaml import read_text
from flowmill.gallery.root import YAML_SUFFIXES

KINDS: tuple[Kind, ...] = ("workflow", "prompt")
PASSED_ON = ("model", "max_tokens", "mode", "budget", "concurrency", "limit", "format", "header")
EPILOG = """\
Run the same command again to go on after a crash or Ctrl-C, or to retry the
rows that failed. No finished row is paid for twice. It exits with 1 while any
row has failed.

examples:
  flowmill batch sentiment --from reviews.csv --to labels.csv --estimate
  flowmill batch label.yml --from s3://media/in/ --to s3://media/out/ --only-new
  flowmill batch --instruction "Name the city." --from posts.jsonl --map text=body"""


def define(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("what to do with each row").add_argument
    add("target", metavar="PROMPT|WORKFLOW", nargs="?", help="a YAML file or a name")
    add("--kind", choices=KINDS, help="where both have the name (default: the workflow)")
    add("--instruction", metavar="TEXT", help="a prompt, written here")
    add("--schema", metavar="JSON|@FILE", help="the JSON Schema of the answer to --instruction")
    add("--embed", action="store_true", help="give the vector of the row's text")
    add("--map", metavar="INPUT=COLUMN", action="append", default=[], help="send only these columns, so named")
    add("--model", help="such as openai/gpt-5-mini (default: the model `default`)")
    add("--max-tokens", metavar="N", type=count, help="the most in an answer")
    add = parser.add_argument_group("rows and results").add_argument
    add("--from", dest="source", metavar="URL", required=True, help="a file, folder or glob, here or in a bucket")
    add("--to", metavar="URL", help="a file, or a folder that ends in / (default: the run's folder)")
    add("--format", help="the input's, where its name does not tell")
    add("--delimiter", metavar="CHAR", help="between a table's cells; \\t is a tab")
    add("--header", action=BooleanOptionalAction, help="whether a table's first row names its columns")
    add("--only-new", action="store_true", help="skip the rows that this command has done before")
    add("--record", metavar="NAME", help="--only-new, remembered under this name")
    add = parser.add_argument_group("cost and speed").add_argument
    add("--estimate", action="store_true", help="give tokens and cost, and call no model")
    add("--limit", metavar="N", type=count, help="only the first N rows")
    add("--budget", metavar="USD", type=float, help="send no row that could take the cost past this")
    add("--mode", choices=("direct", "provider", "auto"), help="provider: its batch API, at half price")
    add("--concurrency", metavar="N", type=count, help="rows at once (default: 64)")
    add("--again", action="store_true", help="pay for a new run, though this job has been run")
    add_json(parser)
    add_no_wait(parser)
    parser.epilog = EPILOG
    parser.set_defaults(command=batch, intermixed=True)


async def batch(args: Namespace) -> int:
    options = _options(args)
    async with connected(args, keeps=True) as ops:
        carrier = carrier_for(args, ops)
        job = cast(BatchOptions, options | (await _target(ops, args.target, args.kind) if args.target else {}))
        if args.estimate:
            return report_estimate(args, await ops.batches.estimate(job))
        if isinstance(ops, Operations) and not args.no_wait:
            return report_batch(args, *await _carry_out(args, ops, job, carrier.display))
        started = await ops.batches.start(job, again=args.again, wait=False)
        if args.no_wait:
            show(started["id"])
            note(left_running(args, [started["id"]]))
            return OK
        assert isinstance(carrier, Watcher)
        with resumable(args, [started["id"]]), carrier.display:
            await carrier.finish(started)
        return report_batch(args, await ops.batches.get(started["id"]))


async def _carry_out(args: Namespace, ops: Operations, job: BatchOptions, display: Display) -> tuple[BatchView, bool]:
    """Gives the batch at its end, and whether it had made all of its calls before."""
    active, gate = await ops.batches.begin(job, again=args.again), ops.mill.engine.gate
    active.listen(display.listen)
    before = total(active.walk.spent).calls
    try:
        with display:
            await active.result()
    except asyncio.CancelledError:
        if ops.mill.cluster:
            note(f"\nStopped watching. {left_running(args, [active.run.id])}")
            raise
        waiting = f" Waiting for {counted(gate.calls, 'call')} in flight; Ctrl-C again stops at once."
        note(f"\nInterrupted.{waiting if gate.calls else ''}")
        await gate.drain(LONGEST_CALL, finish=0)
        note(f"Finished rows are kept. To go on, run the same command{' without --again' if args.again else ''}.")
        raise
    return await ops.batches.get(active.run.id), 0 < before == total(active.run.usage).calls


def _options(args: Namespace) -> Json:
    if sum(map(bool, (args.target, args.instruction, args.embed))) != 1:
        fix = "name a prompt or a workflow, or give --instruction or --embed"
        raise FlowmillError("bad-value", "a batch does one thing with each row", fix)
    if args.schema and not args.instruction:
        raise FlowmillError("bad-value", "--schema goes with --instruction", "write it as `schema:` in the prompt")
    schema = json_object(args.schema, "--schema") if args.schema else None
    return {
        "from": _place(args.source, here=not args.url),
        "to": args.to and _place(args.to, here=not args.url),
        "prompt": args.instruction and {"instruction": args.instruction, "schema": schema},
        "embed": args.embed or None,
        "columns": dict(pair(word, "text=body") for word in args.map) or None,
        "only_new": args.record or args.only_new or None,
        "delimiter": "\t" if args.delimiter in ("\\t", "tab") else args.delimiter,
        **{name: getattr(args, name) for name in PASSED_ON},
    }


def _place(typed: str, *, here: bool) -> str:
    """A local path is made absolute, so that a job is the same from any folder."""
    if not typed or "://" in (typed := typed.removeprefix("file://")):
        return typed
    if not here:
        note(f"{typed} is taken as a path in the server's project.")
        return typed
    path = os.path.abspath(os.path.expanduser(typed))
    return os.path.join(path, "") if typed.endswith("/") or os.path.isdir(path) else path


async def _target(ops: Surface, typed: str, kind: Kind | None) -> Json:
    """The option that names it. A file that the project does not load is installed."""
    kinds = (kind,) if kind else KINDS
    if not typed.lower().endswith(YAML_SUFFIXES):
        return await _named(ops, typed, kinds)
    path = Path(os.path.expanduser(typed))
    held = {found.kind for found in read_definitions(read_text(path), str(path))[0]}
    kind = next((each for each in kinds if each in held), kinds[0])
    if isinstance(ops, Operations):
        target = await find_target(ops.mill, typed, kind)
    else:
        from flowmill.cli.uploads import target_at

        target = await target_at(ops, typed, kind, needs_types=False)
    for warning in target.warnings:
        note(problem_text(warning))
    return {kind: target.name}


async def _named(ops: Surface, name: str, kinds: tuple[Kind, ...]) -> Json:
    for kind in kinds:
        try:
            await ops.definitions.get(name, kind=kind)
        except NotFound:
            continue
        return {kind: name}
    for problem in await ops.definitions.problems():  # its file may be one that could not be read
        if problem["severity"] == "error":
            note(problem_text(problem))
    known = [each["name"] for kind in kinds for each in await ops.definitions.list(kind=kind, builtin=True)]
    raise NotFound("unknown-definition", f"there is no {' or '.join(kinds)} {name[:200]!r}", nearest(name, known))
