"""`flowmill runs`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

from flowmill.app.views import RunDetail, TaskView
from flowmill.app.wording import counted, duration, local_time, problem_text, spending, state_of
from flowmill.cli.arguments import Actions, count, days, json_object, pair
from flowmill.cli.carriers import Watcher, add_no_wait, carrier_for, finish, see_through
from flowmill.cli.outcome import report, resumable, way_on
from flowmill.cli.output import as_json, note, one_line, show, show_json, show_table
from flowmill.cli.process import FAILED, OK, Work
from flowmill.cli.progress import Display
from flowmill.cli.session import connected, program
from flowmill.cli.waiting import wait_text
from flowmill.core.problem import FlowmillError
from flowmill.core.run import State

ID = "a run's id, or enough of its start"
LATEST = "use the definitions as they are now"
MOST_ITEMS = 20
PAGE = 500


def define(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    listing = actions.add("list", list_, "List runs, newest first", lists=True)
    listing.add_argument("--name", help="only runs of this workflow or agent")
    listing.add_argument("--state", choices=[state.value for state in State], help="only runs in this state")
    listing.add_argument("--user", help="only runs that this user started")
    listing.add_argument("--label", metavar="key=value", action="append", default=[], help="only runs with this label")
    listing.add_argument("--children", action="store_true", help="also runs that other runs started")
    listing.add_argument("--limit", type=count, default=20, metavar="N", help="at most this many (default: 20)")

    showing = actions.add("show", show_run, "Show a run's inputs, outputs, tasks and cost", lists=True)
    following = actions.add("follow", follow, "Wait for a run's end, and print its outputs")
    logging = actions.add("logs", logs, "Print a run's log, or search the logs of all runs", lists=True)
    wanted = logging.add_mutually_exclusive_group(required=True)
    wanted.add_argument("id", metavar="ID", nargs="?", help=ID)
    wanted.add_argument("--search", metavar="WORDS", help="lines of any run that hold all of these, newest first")
    logging.add_argument("--limit", type=count, default=50, metavar="N", help="most lines to find (default: 50)")
    cancelling = actions.add("cancel", cancel, "Stop a run, in whichever process")
    answering = actions.add("answer", answer, "Answer the question that a run is waiting on")
    answering.add_argument("--input", metavar="JSON|@FILE", default="{}", help="the answer, as a JSON object")
    answering.add_argument("--task", help="which task it is for, if several are waiting")

    labelling = actions.add("label", label, "Set labels on runs that have ended")
    labelling.add_argument("ids", metavar="ID", nargs="+", help=ID)
    labelling.add_argument(
        "--set", metavar="key=value", action="append", required=True, help="a label; with no value, it is removed"
    )

    resuming = actions.add("resume", resume, "Go on with interrupted, failed or cancelled runs")
    resuming.add_argument("ids", metavar="ID", nargs="*", help=f"{ID}; with none, every interrupted run")
    resuming.add_argument("--latest", action="store_true", help=LATEST)
    resuming.add_argument("--fresh", action="store_true", help="repeat a failed task's calls, even those answered")

    replaying = actions.add("replay", replay, "Start a new run on the inputs of an old one")
    replaying.add_argument("--from", dest="task", metavar="TASK", help="take over the results before this task")
    replaying.add_argument("--latest", action="store_true", help=LATEST)
    for action in (showing, following, cancelling, answering, replaying):
        action.add_argument("id", metavar="ID", help=ID)
    for action in (resuming, replaying):
        add_no_wait(action)

    pruning = actions.add("prune", prune, "Delete finished runs, with their logs and files")
    pruning.add_argument("--days", type=days, default=0, metavar="N", help="those older than this")
    pruning.add_argument("--keep", type=count, default=0, metavar="N", help="all but the last N")


async def list_(args: Namespace) -> int:
    state = args.state and State(args.state)
    which = {"name": args.name, "user": args.user, "children": args.children, "labels": dict(map(pair, args.label))}
    async with connected(args) as ops:
        runs = await _paged("runs", partial(ops.runs.list, state=state, **which), args.limit)
    if args.json:
        show_json(runs)
        return OK
    rows = (
        (r["id"], r["name"], state_of(r), local_time(r["created"]), duration(r["seconds"]), spending(r["usage"]))
        for r in runs
    )
    show_table(("id", "name", "state", "created", "took", "spent"), rows, "There are no runs to show.")
    return OK


async def show_run(args: Namespace) -> int:
    async with connected(args) as ops:
        run = await ops.runs.get(args.id, whole=args.json)
        tasks = await ops.runs.tasks(run["id"], whole=args.json)
        waits = await ops.runs.waits(run["id"])
    if args.json:
        show_json({**run, "tasks": tasks, "waits": waits})
        return OK
    _show_facts(run)
    _show_tasks(tasks)
    for wait in waits[:MOST_ITEMS]:
        show(f"\n{wait_text(args, run['id'], wait)}")
    if run["error"]:
        show(f"\n{problem_text(run['error'])}")
    if advice := way_on(args, run):
        note(advice)
    return OK


async def follow(args: Namespace) -> int:
    async with connected(args) as ops:
        run = await ops.runs.get(args.id)
        if run["interrupted"] and not args.url:  # a server takes such runs up by itself
            raise FlowmillError(
                "run-interrupted", "nobody is carrying this run on", f"flowmill runs resume {run['id']}"
            )
        with resumable(args, [run["id"]]) if args.url else nullcontext(), Display() as display:
            run = await finish(args, Watcher(ops, display), run)
    return report(args, run)


async def logs(args: Namespace) -> int:
    async with connected(args) as ops:
        if args.search is None:
            lines = await ops.runs.logs(args.id)
        else:
            lines = await _paged("lines", partial(ops.runs.search_logs, args.search), args.limit)
    if args.json:
        show_json(lines)
    elif lines:
        show("\n".join(map(_log_line, lines)))
    else:
        note("The run logged nothing. `flowmill runs show` lists its tasks." if args.id else "No line has those words.")
    return OK


async def cancel(args: Namespace) -> int:
    async with connected(args) as ops:
        run = await ops.runs.cancel(args.id)
    if run["state"] != State.CANCELLED:
        note(f"Run {run['id']} has been asked to stop, but its process has not answered yet.")
        return FAILED
    note(f"Run {run['id']} is cancelled.")
    return OK


async def label(args: Namespace) -> int:
    labels = {key: value or None for key, value in map(pair, args.set)}
    async with connected(args) as ops:
        for run_id in args.ids:
            await ops.runs.label(run_id, labels)
    note(f"Labelled {counted(len(args.ids), 'run')}.")
    return OK


def answer(args: Namespace) -> Work:
    # Read before the event loop starts, while Ctrl-C can still break off a wait for stdin.
    return _answer(args, json_object(args.input, "--input"))


async def _answer(args: Namespace, given: dict[str, Any]) -> int:
    async with connected(args) as ops:
        run = await ops.runs.answer(args.id, given, task=args.task)
    note(f"Run {run['id']} has its answer.")
    if run["interrupted"]:
        note(f"Nobody is carrying it on. To go on:\n  {program(args)} runs resume {run['id']}")
    return OK


async def resume(args: Namespace) -> int:
    async with connected(args) as ops:
        carrier = carrier_for(args, ops)
        named = [(await ops.runs.get(run_id))["id"] for run_id in args.ids]
        if not (ids := list(dict.fromkeys(named or await carrier.stranded()))):
            note("No run was left unfinished. To resume one that failed or was cancelled, give its id.")
            return OK
        resuming = partial(carrier.resume, latest=args.latest, fresh=args.fresh)
        return await see_through(args, carrier, *(partial(resuming, run_id) for run_id in ids))


async def replay(args: Namespace) -> int:
    async with connected(args) as ops:
        carrier = carrier_for(args, ops)
        return await see_through(args, carrier, partial(carrier.replay, args.id, task=args.task, latest=args.latest))


async def prune(args: Namespace) -> int:
    if not (args.days or args.keep):
        raise FlowmillError("empty-filter", "nothing says which runs to delete", "give --days or --keep, above 0")
    async with connected(args) as ops:
        note(f"Deleted {counted(await ops.runs.prune(days=args.days, keep=args.keep), 'run')}.")
    return OK


async def _paged(key: str, page_of: Callable[..., Awaitable[Any]], limit: int) -> list[Any]:
    found: list[Any] = []
    before = None
    while len(found) < limit:
        page = await page_of(before=before, limit=min(limit - len(found), PAGE))
        found += page[key]
        if (before := page["next"]) is None:
            break
    return found


def _log_line(line: Mapping[str, Any]) -> str:
    run = f"{line['run']}  {line['name']}  " if "run" in line else ""
    return f"{local_time(line['time'])}  {run}{line['level']:<7}  {line['path'] or '-'}  {line['message']}"


def _show_facts(run: RunDetail) -> None:
    facts = [
        ("Run", run["id"]),
        (run["kind"].title(), f"{run['name']}, revision {run['revision']}"),
        ("Part of", run["parent"]),
        ("Labels", one_line(", ".join(f"{key}={value}" for key, value in run["labels"].items()), 300)),
        ("State", state_of(run)),
        ("Created", local_time(run["created"])),
        ("Took", duration(run["seconds"])),
        *(("Model", f"{usage['model']}: {spending([usage]) or 'no tokens counted'}") for usage in run["usage"]),
        ("Inputs", one_line(as_json(run["inputs"]), 300)),
        ("Outputs", one_line(as_json(run["outputs"]), 300) if run["outputs"] else ""),
    ]
    show_table((), [fact for fact in facts if fact[1]])


def _show_tasks(tasks: list[TaskView]) -> None:
    """Of a long loop, only the items that went wrong."""
    plain_items = [task["path"].endswith("]") and task["state"] == State.SUCCESS for task in tasks]
    hidden = sum(plain_items) if sum(plain_items) > MOST_ITEMS else 0
    rows = [
        (task["path"], task["attempt"], task["state"], duration(task["seconds"]), spending(task["usage"]))
        for task, plain in zip(tasks, plain_items, strict=True)
        if not (hidden and plain)
    ]
    if rows:
        show("")
        show_table(("task", "attempt", "state", "took", "spent"), rows)
    if hidden:
        show(f"... and {hidden:,} items that succeeded, which --json shows")
