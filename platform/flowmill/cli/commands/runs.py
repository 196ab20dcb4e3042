"""`flowmill runs`"""

import asyncio
from argparse import ArgumentParser, Namespace

from flowmill.app.reports import describe_run, list_runs
from flowmill.app.views import RunDetail, TaskView, log_view, run_view, task_view
from flowmill.cli.arguments import Actions, count
from flowmill.cli.outcome import report, resumable, way_on
from flowmill.cli.output import as_json, note, one_line, show, show_json, show_table
from flowmill.cli.process import BAD_CALL, FAILED, OK
from flowmill.cli.progress import Display
from flowmill.cli.session import opened
from flowmill.cli.wording import duration, local_time, problem_text, spending, state_of
from flowmill.core.problem import FlowmillError
from flowmill.core.run import Run, State
from flowmill.stores.runs import RunFilter

ID = "a run's id, or enough of its start"
MOST_ITEMS = 20


def define(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    listing = actions.add("list", list_, "List runs, newest first", lists=True)
    listing.add_argument("--name", help="only runs of this workflow or agent")
    listing.add_argument("--state", choices=[state.value for state in State], help="only runs in this state")
    listing.add_argument("--children", action="store_true", help="also runs that other runs started")
    listing.add_argument("--limit", type=count, default=20, metavar="N", help="at most this many (default: 20)")

    showing = actions.add("show", show_run, "Show a run's inputs, outputs, tasks and cost", lists=True)
    showing.add_argument("id", metavar="ID", help=ID)
    actions.add("logs", logs, "Print a run's log", lists=True).add_argument("id", metavar="ID", help=ID)
    actions.add("cancel", cancel, "Stop a run, in whichever process").add_argument("id", metavar="ID", help=ID)

    resuming = actions.add("resume", resume, "Go on with interrupted, failed or cancelled runs")
    resuming.add_argument("ids", metavar="ID", nargs="*", help=f"{ID}; with none, every interrupted run")
    resuming.add_argument("--latest", action="store_true", help="use the definitions as they are now")
    resuming.add_argument("--fresh", action="store_true", help="repeat a failed task's calls, even those answered")


async def list_(args: Namespace) -> int:
    where = RunFilter(name=args.name, state=args.state and State(args.state), children=args.children)
    async with opened() as mill:
        runs = await list_runs(mill, where, args.limit)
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
    async with opened() as mill:
        run = await describe_run(mill, await mill.runs.get(args.id, whole=args.json))
        tasks = [task_view(record) for record in await mill.runs.tasks(run["id"], whole=args.json)]
    if args.json:
        show_json({**run, "tasks": tasks})
        return OK
    _show_facts(run)
    _show_tasks(tasks)
    if run["error"]:
        show(f"\n{problem_text(run['error'])}")
    if advice := way_on(run):
        note(advice)
    return OK


async def logs(args: Namespace) -> int:
    async with opened() as mill:
        lines = [log_view(line) for line in await mill.runs.logs(args.id)]
    if args.json:
        show_json(lines)
    elif lines:
        show("\n".join(f"{local_time(x['time'])}  {x['level']:<7}  {x['path'] or '-'}  {x['message']}" for x in lines))
    else:
        note("The run logged nothing. `flowmill runs show` lists its tasks.")
    return OK


async def cancel(args: Namespace) -> int:
    async with opened() as mill:
        run = run_view(await mill.runs.cancel(args.id))
    if run["state"] != State.CANCELLED:
        note(f"Run {run['id']} has been asked to stop, but its process has not answered yet.")
        return FAILED
    note(f"Run {run['id']} is cancelled.")
    return OK


async def resume(args: Namespace) -> int:
    async with opened() as mill:
        await mill.sync()
        named = [await mill.runs.get(run_id) for run_id in args.ids]
        ids = list(dict.fromkeys(run.id for run in named or await mill.runs.unfinished()))
        if not ids:
            note("No run was left unfinished. To resume one that failed or was cancelled, give its id.")
            return OK
        left = list(ids)

        async def finish(run_id: str) -> Run | FlowmillError:
            try:
                run = await mill.runs.resume(run_id, latest=args.latest, fresh=args.fresh, listener=display.listen)
            except FlowmillError as error:  # one that cannot be resumed does not stop the others
                return error
            if run.state.ok:
                left.remove(run_id)
            return run

        with resumable(left), Display() as display:
            endings = await asyncio.gather(*map(finish, ids))
        status = OK
        for ending in endings:
            if isinstance(ending, FlowmillError):
                note(str(ending))
                status = BAD_CALL
            else:
                status = max(status, report(await describe_run(mill, ending)))
        return status


def _show_facts(run: RunDetail) -> None:
    facts = [
        ("Run", run["id"]),
        (run["kind"].title(), f"{run['name']}, revision {run['revision']}"),
        ("Part of", run["parent"]),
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
