"""`flowmill batches`"""

from argparse import ArgumentParser, Namespace

from flowmill.access.rights import BATCH_WORKFLOW
from flowmill.app.batch_views import BatchView, RecordedFileView
from flowmill.app.wording import counted, local_time, problem_text, state_of
from flowmill.cli.arguments import Actions, count
from flowmill.cli.batch_report import standing
from flowmill.cli.output import as_json, note, one_line, show, show_json, show_table
from flowmill.cli.process import OK
from flowmill.cli.session import connected, program

MOST_LISTED = 20


def define(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    actions.add("list", list_, "List the last batches that no workflow holds", lists=True)

    showing = actions.add("show", show_, "Show how far any run's batches are, and their failed rows", lists=True)
    showing.add_argument("run", metavar="RUN", help="its id, or the start of it")
    showing.add_argument("--start", type=count, default=0, metavar="INDEX", help="failed rows from this one on")

    listing = actions.add("records", records, "Show what `only-new` remembers", lists=True)
    listing.add_argument("name", metavar="NAME", nargs="?", help="this record's files, and the rows given up")

    retrying = actions.add("retry", retry, "Make the rows that a record has given up new again")
    resetting = actions.add("reset", reset, "Make a record's rows new again, to be paid for again")
    for action in (retrying, resetting):
        action.add_argument("name", metavar="NAME", help="as `flowmill batches records` lists it")
        action.add_argument("--file", metavar="URL", help="only this file's")


async def list_(args: Namespace) -> int:
    async with connected(args) as ops:
        runs = (await ops.runs.list(name=BATCH_WORKFLOW, limit=100))["runs"]
        found = [batch for run in runs if (batch := await ops.batches.get(run["id"]))["jobs"]][:MOST_LISTED]
    if args.json:
        show_json(found)
    else:
        empty = "There are no batches. `flowmill batch` starts one."
        show_table(("run", "started", "state", "rows", "results"), map(_row, found), empty)
    return OK


async def show_(args: Namespace) -> int:
    async with connected(args) as ops:
        batch = await ops.batches.get(args.run)
        pages = {
            job["id"]: await ops.batches.failures(batch["id"], job=job["id"], start=args.start, limit=MOST_LISTED)
            for job in batch["jobs"]
        }
    if args.json:
        show_json({**batch, "failures": pages})
        return OK
    show(f"Run {batch['id']}: {state_of(batch)}{'' if pages else ', with no batch so far'}")
    if batch["error"]:
        show(problem_text(batch["error"]))
    for job in batch["jobs"]:
        page, file = pages[job["id"]], job["file"]
        show(f"\n{job['task']}: {standing(job)}{f', in {file}' if file else ''}")
        rows = ((row["index"], one_line(as_json(row["input"]), 40), row["error"]) for row in page["rows"])
        show_table(("index", "input", "error"), rows)
        if page["next"] is not None:
            note(f"For more: {program(args)} batches show {batch['id']} --start {page['next']}")
    return OK


async def records(args: Namespace) -> int:
    if args.name:
        return await _record(args)
    async with connected(args) as ops:
        found = await ops.batches.records()
    if args.json:
        show_json(found)
    else:
        rows = ((r["name"], r["files"], r["open_files"], r["done"], r["given_up"]) for r in found)
        heads = ("record", "files", "with new rows", "rows done", "given up")
        show_table(heads, rows, "No batch has run with `only-new`.")
    return OK


async def retry(args: Namespace) -> int:
    async with connected(args) as ops:
        rows = await ops.batches.retry_given_up(args.name, file=args.file)
    note(f"The next run tries {counted(rows, 'row')} again. Any file that a run is at work on is left.")
    return OK


async def reset(args: Namespace) -> int:
    async with connected(args) as ops:
        forgotten = await ops.batches.reset(args.name, file=args.file)
    note(f"Forgot {counted(forgotten, 'file')}, whose rows are new again. Any that a run is at work on is left.")
    return OK


async def _record(args: Namespace) -> int:
    async with connected(args) as ops:
        files = await ops.batches.record(args.name)
    if args.json:
        show_json(files)
        return OK
    rows = ((f["url"], f["version"], f["done"], _still_new(f), len(f["given_up"])) for f in files)
    show_table(("file", "version", "rows done", "still new", "given up"), rows)
    if given_up := [(file["url"], row["row"], row["error"]) for file in files for row in file["given_up"]]:
        show("")
        show_table(("given up in", "row", "error"), given_up)
    return OK


def _row(batch: BatchView) -> tuple[str, ...]:
    job = batch["jobs"][0]
    return batch["id"], local_time(batch["created"]), state_of(batch), standing(job), job["file"] or ""


def _still_new(file: RecordedFileView) -> str:
    kinds = {f"{file['to_retry']:,} that failed": file["to_retry"], "some not yet sent": file["untried"]}
    return "in a run" if file["held"] else ", ".join(kind for kind, there in kinds.items() if there) or "none"
