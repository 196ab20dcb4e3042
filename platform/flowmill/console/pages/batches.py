"""Batches: all of them, one as it goes, a new one, and the records of `only-new`."""

from flowmill.console import controls, kit
from flowmill.console.batches.detail import BatchPage
from flowmill.console.batches.listing import list_jobs
from flowmill.console.batches.records import list_files, list_records
from flowmill.console.batches.start import start_form
from flowmill.console.frame import Entry, page
from flowmill.console.listing import offset_in
from flowmill.console.visit import Visit

RUNS, RECORDS = "Runs", "Only-new records"


@page("/batches", "Batches", Entry(102, "table_rows"))
async def batches(visit: Visit, tab: str = "", record: str = "", before: str = "") -> None:
    if record:
        await list_files(visit, record)
        return
    with kit.heading("Batches", "Many rows through one prompt or workflow."):
        tabs = {RUNS: kit.url("batches"), RECORDS: kit.url("batches", tab="records")}
        controls.switch("Lists", tabs, RECORDS if tab == "records" else RUNS)
        if visit.actor.has("editor"):
            kit.link_button("New batch", kit.url("batches", "new"), icon="add", tone="primary")
    await (list_records(visit) if tab == "records" else list_jobs(visit, offset_in(before) or None))


@page("/batches/new", "New batch")
async def new_batch(visit: Visit) -> None:
    await start_form(visit)


@page("/batches/{run_id}", "Batch")
async def batch(visit: Visit, run_id: str, job: str = "", start: str = "") -> None:
    await BatchPage(visit, run_id, job, offset_in(start)).show()
