"""One batch, followed as it goes."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from nicegui import ui

from flowmill.app.batch_views import AnsweredRowView, BatchView, FailedRowPage, JobView
from flowmill.app.wording import counted, dollars, duration, state_of
from flowmill.console import controls, kit
from flowmill.console.batches.progress import Pace, is_at_work, meter, per_second, rows_done
from flowmill.console.listing import pager
from flowmill.console.live import Live, watched
from flowmill.console.typed_json import as_json
from flowmill.console.visit import Visit
from flowmill.core.problem import NotFound
from flowmill.core.run import ROWS_FAILED

ROWS = 10
MOST_JOBS = 30
LONGEST_CELL = 2000


class Standing(NamedTuple):
    run: BatchView
    job: JobView | None
    failures: FailedRowPage
    sample: list[AnsweredRowView]
    download: str
    """The address of the results, if they are among the run's files."""


class BatchPage:
    def __init__(self, visit: Visit, run_id: str, job: str, start: int) -> None:
        self._visit, self._run_id, self._job, self._start = visit, run_id, job, start
        self._pace = Pace()
        self._last: Standing | None = None

    async def show(self) -> None:
        live = await watched(self._visit, self._load, 1)
        run = live.data.run
        with kit.heading(run["name"], run["id"], above=("Batches", kit.url("batches"))):
            kit.link_button("Open the run", kit.run_url(run["id"]), icon="account_tree")
            live.part(partial(self._buttons, live), lambda now: (state_of(now.run), _failed(now.run) > 0))
        live.part(self._jobs, lambda now: [job["id"] for job in now.run["jobs"]])
        live.part(_problem, lambda now: now.run["error"])
        with kit.card():
            live.part(self._progress, lambda now: (now.run, self._pace.rate))
        live.part(self._failures, lambda now: now.failures)
        live.part(_sample, lambda now: (now.sample, now.job and now.job["file"]))

    async def _load(self) -> Standing:
        """Rows are read again only while what is shown of them may change."""
        ops, last = await self._visit.ops(), self._last
        batches, download = ops.batches, ""
        run = await batches.get(self._run_id)
        job = next((each for each in run["jobs"] if each["id"] == self._job), next(iter(run["jobs"]), None))
        failures, sample = (last.failures, last.sample) if last else (FailedRowPage(rows=[], next=None), [])
        if job and not (last and last.job == job and last.run["state"] == run["state"]):
            failures = await batches.failures(run["id"], job=job["id"], start=self._start, limit=ROWS)
            if len(sample) < ROWS or run["finished"]:
                sample = await batches.sample(run["id"], job=job["id"], limit=ROWS) or sample
        if job and job["file"]:
            with suppress(NotFound):
                await ops.files.locate(run["id"], job["file"])
                download = kit.url("runs", run["id"], "file", path=job["file"])
        if job and is_at_work(run, job):
            self._pace.note(job)
        else:
            self._pace.forget()
        self._last = Standing(run, job, failures, sample, download)
        return self._last

    def _buttons(self, live: Live[Standing], now: Standing) -> None:
        async def cancel() -> None:
            kept = "Rows that have their answers keep them, and a retry goes on from there."
            if await kit.confirm("Cancel this batch?", kept, "Cancel the batch"):
                await (await self._visit.ops()).runs.cancel(run["id"])

        async def retry() -> None:
            await (await self._visit.ops()).batches.retry(run["id"], wait=False)
            kit.tell("Sending the rows that failed or were left")

        run = now.run
        if run["parent"] or not self._visit.actor.may_run(run["name"]):
            return
        if run["interrupted"] or run["state"] in ("failed", "cancelled") or (run["finished"] and _failed(run)):
            label = "Retry the failed rows" if run["state"] == "warning" else "Retry"
            kit.button(label, live.handler(retry), icon="replay", tone="primary")
        if not run["finished"]:
            kit.button("Cancel", live.handler(cancel), icon="stop_circle", tone="danger")

    def _jobs(self, now: Standing) -> None:
        if now.job and len(jobs := now.run["jobs"]) > 1:
            titles = {job["id"]: f"{number}. {job['task']}" for number, job in enumerate(jobs, 1)}
            first = max(0, jobs.index(now.job) - MOST_JOBS // 2)
            near = {titles[job["id"]]: self._address(job["id"]) for job in jobs[first : first + MOST_JOBS]}
            controls.switch("Batch tasks", near, titles[now.job["id"]])

    def _progress(self, now: Standing) -> None:
        run, job = now.run, now.job
        if job is None:
            advice = "Its page shows what it did." if run["finished"] else "It appears here once it has begun."
            kit.empty("This run has no batch" + ("" if run["finished"] else " yet"), advice, "hourglass_empty")
            return
        at_work = is_at_work(run, job)
        tokens = sum(each["input_tokens"] + each["output_tokens"] for each in run["usage"])
        meter(job)
        kit.facts(
            [
                ("State", partial(kit.state, state_of(run))),
                ("Rows", rows_done(job)),
                ("Failed", job["failed"]),
                ("Rate", per_second(self._pace.rate) if at_work else None),
                ("Time left", self._pace.left(job) if at_work else None),
                ("Run took", duration(run["seconds"])),
                ("Cost", dollars(job["cost"]) if job["cost"] else None),
                ("Run's tokens", tokens or None),
                ("Created", partial(kit.when, run["created"])),
                ("By", run["user"]),
                ("Results", job["file"] and partial(_results, job["file"], now.download)),
            ]
        )

    def _failures(self, now: Standing) -> None:
        rows, following = now.failures["rows"], now.failures["next"]
        if now.job and (rows or self._start):
            with kit.card("Failed rows", flush=True):
                _rows("Error", [(row["index"], row["input"], row["error"]) for row in rows])
                job = now.job["id"]
                pager(self._address(job) if self._start else None, self._address(job, following) if following else None)

    def _address(self, job: str, start: int = 0) -> str:
        return kit.url("batches", self._run_id, job=job, start=start)


def _failed(run: BatchView) -> int:
    return sum(job["failed"] for job in run["jobs"])


def _results(file: str, download: str) -> None:
    if download:
        ui.link(f"Download {file.rpartition('/')[2]}", download).props("download")
    else:
        kit.text("code", file)


def _problem(now: Standing) -> None:
    """That rows failed is shown by the rows."""
    if (error := now.run["error"]) and error["code"] != ROWS_FAILED:
        kit.problem(error)


def _sample(now: Standing) -> None:
    if now.sample:
        with kit.card(f"Results: the first {counted(len(now.sample), 'row')}", flush=True):
            _rows("Output", [(row["index"], row["input"], row["output"]) for row in now.sample])
    elif now.job and now.job["file"] and now.job["done"] > now.job["failed"]:
        ui.label("Under only-new, the answers are kept in the file of results alone.").classes("muted")


def _rows(title: str, rows: list[tuple[int, Any, Any]]) -> None:
    cells = ((index, partial(_brief, given), partial(_brief, got)) for index, given, got in rows)
    kit.table([">Row", "Input", title], cells).classes("batch-rows")


def _brief(value: Any) -> None:
    text = value if isinstance(value, str) else as_json(value, None)
    ui.label(kit.cut(text, LONGEST_CELL)).classes("brief mono")
