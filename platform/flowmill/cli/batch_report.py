"""How a batch went, or what it would cost."""

from argparse import Namespace

from flowmill.app.batch_views import BatchView, EstimateView, JobView
from flowmill.app.wording import counted, dollars, problem_text, spending
from flowmill.cli.output import note, show, show_json, show_table
from flowmill.cli.process import BAD_CALL, FAILED, OK
from flowmill.cli.session import program
from flowmill.core.run import ROWS_FAILED, State

WRONG_CALLS = frozenset({
    "bad-url", "bad-value", "bucket-not-found", "file-not-found", "file-not-readable", "file-not-writable",
    "unknown-format", "unknown-provider",
})  # fmt: skip
"""Before the first row is done, these mean that an option is wrong."""


def report_batch(args: Namespace, batch: BatchView, paid_before: bool = False) -> int:
    """The result's URL goes to stdout. Gives the exit status."""
    job, error = next(iter(batch["jobs"]), None), batch["error"]
    if args.json:
        show_json(batch)
    elif job and job["file"]:
        show(job["file"])
    if error:
        note(problem_text({**error, "fix": "", "severity": "error"} if error["code"] == ROWS_FAILED else error))
    if job and (job["done"] or not error):
        note(_summary(batch, job, paid_before))
    if State(batch["state"]).ok and not (job and job["failed"]):
        return OK
    if job and job["failed"]:
        note(f"`{program(args)} batches show {batch['id']}` lists the failed rows.")
    if job and job["done"]:
        note(f"Finished rows are kept. For the rest, run the same command{' without --again' if args.again else ''}.")
        return FAILED
    return BAD_CALL if error and error["code"] in WRONG_CALLS else FAILED


def report_estimate(args: Namespace, view: EstimateView) -> int:
    if view["error"]:
        note(problem_text(view["error"]))
        return BAD_CALL if view["error"]["code"] in WRONG_CALLS else FAILED
    found = view["estimate"] or {}
    if args.json:
        show_json(found)
        return OK
    facts = {
        "rows": f"{found['rows']:,}",
        "would fail": found["broken"] and f"{found['broken']:,}; the first is {found['first_broken']}",
        "calls": f"{found['calls']:,}",
        "model": ", ".join(found["models"]),
        "tokens": f"{found['input_tokens']:,} in, {found['output_tokens']:,} out",
        "cost": "unknown" if found["cost"] is None else dollars(found["cost"]),
    }
    show_table((), (fact for fact in facts.items() if fact[1]))
    note("\n  ".join(["No model was called. This assumes that:", *found["assumes"]]))
    return OK


def standing(job: JobView) -> str:
    total = f" of about {job['total']:,}" if job["total"] and job["total"] != job["done"] else ""
    failed = f", {job['failed']:,} failed" if job["failed"] else ""
    cost = f", {dollars(job['cost'])}" if job["cost"] else ""
    return f"{job['done'] - job['failed']:,}{total} done{failed}{cost}"


def _summary(batch: BatchView, job: JobView, paid_before: bool) -> str:
    if not job["done"]:
        return "There are no rows to do, so no file was written."
    if paid_before and not batch["error"]:
        return f"All {counted(job['done'], 'row')} had their answers already. --again pays for a new run."
    spent = spending(batch["usage"])
    return f"Rows: {standing({**job, 'cost': None})}.{f' In all, {spent}.' if spent else ''} Run {batch['id']}."
