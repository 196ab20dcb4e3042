"""A table of runs, for any page that lists some."""

from collections.abc import Iterable
from functools import partial

from nicegui import ui

from flowmill.app.views import RunView, UsageView
from flowmill.app.wording import dollars, duration, state_of
from flowmill.console import kit

SHORT_ID = 12
MOST_LABELS = 3


def runs_table(runs: Iterable[RunView], *, brief: bool = False) -> ui.element:
    """Put it in a `flush` card. A `brief` one suits half of a page's width."""
    if brief:
        return kit.table(["Run", "State", "Created", ">Took"], map(_brief_row, runs)).classes("runs")
    columns = ["Run", "State", "Created", ">Took", ">Tokens", ">Cost", "By", "Labels"]
    rows = ([*_brief_row(run), *spent(run["usage"]), run["user"], _tags(run)] for run in runs)
    return kit.table(columns, rows).classes("runs")


def spent(usage: list[UsageView]) -> tuple[int | None, str]:
    """Tokens and cost, as cells."""
    tokens = sum(each["input_tokens"] + each["output_tokens"] for each in usage)
    return tokens or None, cost_of(sum(each["cost"] or 0 for each in usage))


def cost_of(cost: float | None) -> str:
    return dollars(cost) if cost else ""


def own_labels(run: RunView) -> list[str]:
    return [f"{key}={value}" for key, value in run["labels"].items() if not key.startswith("system.")]


def _brief_row(run: RunView) -> list[kit.Cell]:
    state, created = partial(kit.state, state_of(run)), partial(kit.when, run["created"])
    return [partial(_name, run), state, created, duration(run["seconds"])]


def _name(run: RunView) -> None:
    with ui.link(target=kit.run_url(run["id"])):
        kit.text("span", run["name"])
        kit.text("span", f" {run['id'][:SHORT_ID]}").classes("muted mono")
    if run["error"]:
        cause = ui.label(run["error"]["cause"][:300]).classes("muted small cut")
        cause.props["title"] = cause.text


def _tags(run: RunView) -> kit.Cell:
    labels = own_labels(run)

    def show() -> None:
        with kit.line():
            for label in labels[:MOST_LABELS]:
                kit.tag(label[:200]).classes("cut short").props["title"] = label[:200]
            if len(labels) > MOST_LABELS:
                kit.tag(f"+{len(labels) - MOST_LABELS}")

    return show if labels else None
