"""One run of an eval: its progress, and then its result."""

from functools import partial
from typing import NamedTuple

from nicegui import ui

from flowmill.app.eval_views import DifferingPage, EvalRunDetail, outcome_of
from flowmill.app.wording import dollars, duration, spending
from flowmill.console import kit
from flowmill.console.batches.progress import meter, rows_done
from flowmill.console.evals.comparison import differing_rows, scores, spent
from flowmill.console.evals.listing import run_button
from flowmill.console.live import watched
from flowmill.console.visit import Visit

ROWS_SHOWN = 20


class Standing(NamedTuple):
    run: EvalRunDetail
    rows: DifferingPage | None


async def show_run(visit: Visit, run_id: str, start: int) -> None:
    known: Standing | None = None

    async def load() -> Standing:
        nonlocal known
        evals = (await visit.ops()).evals
        run = await evals.get(run_id)
        if known is None or run != known.run:
            known = Standing(run, await evals.rows(run_id, start=start, limit=ROWS_SHOWN) if run["result"] else None)
        return known

    async def cancel() -> None:
        if await kit.confirm("Cancel this run?", "The answers so far are kept for the next run.", "Cancel the run"):
            await (await visit.ops()).runs.cancel(run_id)

    def buttons(now: Standing) -> None:
        kit.link_button("Log", kit.run_url(now.run["id"], tab="log"))
        if now.run["finished"] or now.run["interrupted"]:
            run_button(visit, name, "Run again", tone="primary")
        elif visit.actor.has("runner"):
            kit.button("Cancel", live.handler(cancel), icon="stop_circle", tone="danger")

    def body(now: Standing) -> None:
        run, result = now.run, now.run["result"]
        if not (result and now.rows):
            if run["error"]:
                kit.problem(run["error"])
            live.part(lambda now: _progress(now.run), lambda now: now.run["jobs"])
            return
        scores(result)
        spent(run["id"], result)
        differing_rows(run["id"], result, now.rows, start)

    live = await watched(visit, load, 1)
    name = live.data.run["name"]
    with kit.heading(name, above=("All its runs", kit.url("evals", name=name))):
        live.part(buttons, _phase)
    live.part(lambda now: _facts(now.run), _phase)
    live.part(body, _phase)


def _phase(now: Standing) -> object:
    return outcome_of(now.run), now.run["finished"]


def _facts(run: EvalRunDetail) -> None:
    result, ended = run["result"], bool(run["finished"])
    with kit.card():
        kit.facts(
            [
                ("Result", partial(kit.state, outcome_of(run))),
                ("Rows", f"{result['rows']:,}{', a trial' if run['limit'] else ''}" if result else None),
                ("This run paid for", spending(run["usage"]) or "nothing" if ended else None),
                ("Started", partial(kit.when, run["created"])),
                ("Took", duration(run["seconds"]) if ended else None),
                ("Revision", run["revision"]),
                ("By", run["user"]),
            ]
        )


def _progress(run: EvalRunDetail) -> None:
    if not run["jobs"]:
        if not run["finished"]:
            ui.label("Getting ready.").classes("muted")
        return
    rows: list[list[kit.Cell]] = [
        [job["task"], partial(meter, job), rows_done(job), job["failed"], dollars(job["cost"]) if job["cost"] else ""]
        for job in run["jobs"]
    ]
    with kit.card("Progress", flush=True):
        kit.table(["Variant", "Answered", ">Rows", ">Failed", ">Cost"], rows)
