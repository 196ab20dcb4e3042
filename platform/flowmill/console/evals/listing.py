"""The evals, and one eval's runs."""

from functools import partial

from nicegui import ui

from flowmill.app.eval_views import EvalRunView, EvalView, figure, outcome_of
from flowmill.app.wording import spending
from flowmill.console import asking, kit
from flowmill.console.live import watched
from flowmill.console.visit import Visit

ADVICE = "An eval tries prompts and models on labelled rows. Write one here, or under `evals:` in a project file."
RUNS_SHOWN = 30


async def list_evals(visit: Visit) -> None:
    async def load() -> list[EvalView]:
        return await (await visit.ops()).evals.list()

    def draw(evals: list[EvalView]) -> None:
        if not evals:
            kit.empty("No evals yet", ADVICE, "balance")
            return
        kit.table(["Eval", "Last run", "Scores", ">Rows", "Started", ">"], (_eval_row(visit, each) for each in evals))

    with kit.heading("Evals", "Prompts, models and workflows, compared on labelled rows."):
        if visit.actor.has("editor"):
            kit.link_button("New eval", kit.url("definitions", "eval"), icon="add")
    live = await watched(visit, load, 3)
    with kit.card(flush=True):
        live.part(draw)


async def show_eval(visit: Visit, name: str) -> None:
    async def load() -> list[EvalRunView]:
        return await (await visit.ops()).evals.history(name, limit=RUNS_SHOWN)

    def draw(runs: list[EvalRunView]) -> None:
        if not runs:
            kit.empty("No runs yet", "Run it to see how the variants compare.", "balance")
            return
        rows = ([*_run_cells(run), spending(run["usage"]), run["revision"], run["user"]] for run in runs)
        kit.table(["Result", "Scores", ">Rows", "Started", "Paid for", ">Revision", "By"], rows)

    found = await (await visit.ops()).definitions.get(name, kind="eval")
    about = str(found["body"].get("description") or found["title"])
    with kit.heading(name, about, above=("Evals", kit.url("evals"))):
        kit.link_button("Definition", kit.definition_url("eval", name), icon="code")
        run_button(visit, name, tone="primary")
    live = await watched(visit, load, 3)
    with kit.card(flush=True):
        live.part(draw)


def run_button(visit: Visit, name: str, label: str = "Run", *, tone: kit.Tone = "plain") -> None:
    def ask() -> None:
        async def start() -> None:
            rows = None if limit.value is None else int(limit.value)
            run = await (await visit.ops()).evals.start(name, limit=rows, again=bool(again.value), wait=False)
            ui.navigate.to(kit.url("evals", run["id"]))

        with asking.form(f"Run {name}", "Start", start):
            ui.label("Answers that earlier runs paid for are used again, so only what is new costs anything.")
            limit = ui.number("Only the first rows, as a trial", min=1, precision=0).props("autofocus")
            again = ui.checkbox("Pay for new answers to every row")

    if visit.actor.has("runner"):
        kit.button(label, ask, icon="play_arrow", tone=tone).props["aria-label"] = f"{label}: {name}"


def _eval_row(visit: Visit, view: EvalView) -> list[kit.Cell]:
    def name() -> None:
        ui.link(view["name"], kit.url("evals", name=view["name"]))
        ui.label(view["title"] or ", ".join(view["variants"])).classes("muted small cut")

    never: list[kit.Cell] = [lambda: ui.label("Not run yet").classes("muted"), "", "", ""]
    last = _run_cells(view["last"]) if view["last"] else never
    return [name, *last, partial(run_button, visit, view["name"])]


def _run_cells(run: EvalRunView) -> list[kit.Cell]:
    def outcome() -> None:
        with ui.link(target=kit.url("evals", run["id"])).classes("eval-outcome"):
            kit.state(outcome_of(run))

    def scores() -> None:
        with kit.line():
            for variant in result["variants"] if result else ():
                kit.tag(f"{variant['name']}: {figure(variant['scores'][0]['value'], variant['scores'][0])}")

    result = run["result"]
    rows = f"{'first ' if run['limit'] else ''}{result['rows']:,}" if result else ""
    return [outcome, scores, rows, partial(kit.when, run["created"])]
