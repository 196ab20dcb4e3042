"""The batch tasks of all runs."""

from collections.abc import Callable
from functools import partial

from nicegui import ui

from flowmill.app.batch_views import JobPage, ListedJob
from flowmill.app.wording import dollars, state_of
from flowmill.console import kit
from flowmill.console.batches.progress import meter, rows_done
from flowmill.console.listing import pager
from flowmill.console.live import Live, watched
from flowmill.console.visit import Visit

SHOWN = 30
ADVICE = "A batch sends each row of a file through a prompt or a workflow, and never pays for a row twice."


async def list_jobs(visit: Visit, before: int | None) -> None:
    async def load() -> JobPage:
        return await (await visit.ops()).batches.list(before=before, limit=SHOWN)

    def draw(found: JobPage) -> None:
        if not found["jobs"]:
            with kit.empty("No batches yet", ADVICE, "table_rows"):
                if visit.actor.has("editor"):
                    kit.link_button("Start a batch", kit.url("batches", "new"), tone="primary")
            return
        columns = ["Batch", "State", "Progress", ">Rows", ">Failed", ">Cost", "Created", "By"]
        kit.table(columns, (_row(live, place, job) for place, job in enumerate(found["jobs"])))
        following = kit.url("batches", before=found["next"]) if found["next"] else None
        pager(kit.url("batches") if before else None, following)

    live = await watched(visit, load, 2)
    with kit.card(flush=True):
        live.part(draw, lambda found: [(job["id"], state_of(job["of"])) for job in found["jobs"]])


def _row(live: Live[JobPage], place: int, job: ListedJob) -> list[kit.Cell]:
    def name() -> None:
        with ui.link(target=kit.url("batches", run["id"], job=job["id"])):
            kit.text("span", run["name"])
            kit.text("span", f" {run['id'][:12]}").classes("muted mono")
        if job["task"] != "batch":
            ui.label(job["task"]).classes("muted small cut")

    def moving(draw: Callable[[ListedJob], object]) -> kit.Cell:
        return lambda: live.part(lambda found: draw(found["jobs"][place]), lambda found: found["jobs"][place])

    run = job["of"]
    return [
        name,
        partial(kit.state, state_of(run)),
        moving(meter),
        moving(lambda job: ui.label(rows_done(job))),
        moving(lambda job: ui.label(f"{job['failed']:,}" if job["failed"] else "").classes("failing")),
        moving(lambda job: ui.label(dollars(job["cost"]) if job["cost"] else "")),
        partial(kit.when, run["created"]),
        run["user"],
    ]
