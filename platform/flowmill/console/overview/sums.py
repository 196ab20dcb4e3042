"""What a period's finished runs add up to: headline figures, charts and tables."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from nicegui import ui

from flowmill.app.operations.teams import TotalView
from flowmill.app.wording import counted, dollars, duration
from flowmill.console import kit
from flowmill.console.overview.figures import Figures, mean_seconds, summed, tokens
from flowmill.console.typed_json import as_json
from flowmill.stores.totals import Sums

STATES = ("success", "warning", "failed", "cancelled", "retried")
MOST_ROWS = 8


def headlines(figures: Figures) -> None:
    whole, failed = summed(figures.all), summed(figures.all, "failed").runs
    unpriced = f"{counted(whole.unpriced_calls, 'call')} with no price" if whole.unpriced_calls else ""
    with ui.element("dl").classes("headlines"):
        _headline("Finished runs", f"{whole.runs:,}", f"of {counted(len(figures.by_name), 'definition')}")
        _headline("Failed", f"{failed:,}", f"{failed / whole.runs:.1%} of them" if whole.runs else "")
        _headline("Mean duration", duration(mean_seconds(whole)) or "none", "")
        _headline("Tokens", f"{tokens(whole):,}", f"in {counted(whole.calls, 'call')}")
        _headline("Cost", dollars(whole.cost), unpriced)


def runs_chart(figures: Figures) -> None:
    seen = {row["group"]["state"] for row in figures.all} | {"success", "failed"}
    series = {state: partial(_runs_in, state) for state in STATES if state in seen}
    _chart(figures, "Runs over time, by state", series, lambda runs: f"{runs:,.0f}")


def duration_chart(figures: Figures) -> None:
    _chart(figures, "Mean duration over time", {"mean": lambda rows: mean_seconds(summed(rows)) or 0}, duration)


def cost_chart(figures: Figures) -> None:
    _chart(figures, "Cost over time", {"cost": lambda rows: summed(rows).cost}, dollars)


def by_workflow(figures: Figures) -> None:
    def row(kind: str, name: str) -> list[kit.Cell]:
        whole, failed = sums[kind, name], summed(figures.by_name[kind, name], "failed").runs
        failures = partial(ui.link, f"{failed:,}", kit.url("runs", name=name, state="failed")) if failed else None
        link = partial(ui.link, name, kit.url("runs", name=name))
        return [link, whole.runs, failures, duration(mean_seconds(whole)), *_spent(whole)]

    sums = {key: summed(rows) for key, rows in figures.by_name.items()}
    ranked = sorted(sums, key=lambda key: _weight(sums[key]), reverse=True)
    columns = ["Workflow", ">Runs", ">Failed", ">Mean duration", ">Tokens", ">Cost"]
    _ranking(columns, [row(*key) for key in ranked[:MOST_ROWS]], len(ranked), "No run has finished in this period.")


def by_model(figures: Figures) -> None:
    rows = [[name, each.calls, *_spent(each)] for name, each in _ranked(figures.by_model, "model")]
    _ranking(["Model", ">Calls", ">Tokens", ">Cost"], rows, len(rows), "No model was called in this period.")


def by_project(figures: Figures) -> None:
    rows = [[name or "No project", each.runs, *_spent(each)] for name, each in _ranked(figures.by_project, "project")]
    _ranking(["Project", ">Runs", ">Tokens", ">Cost"], rows, len(rows), "No run has finished in this period.")


def _headline(name: str, figure: str, note: str) -> None:
    with ui.element().classes("card"):
        kit.text("dt", name).classes("muted")
        kit.text("dd", figure).classes("figure")
        kit.text("dd", note).classes("muted small")


def _runs_in(state: str, rows: list[TotalView]) -> float:
    return summed(rows, state).runs


def _chart(
    figures: Figures,
    label: str,
    series: Mapping[str, Callable[[list[TotalView]], float]],
    worded: Callable[[float], str],
) -> None:
    """`overview.js` draws it."""
    values = [[each(rows) for each in series.values()] for rows in figures.over_time.values()]
    most = max(map(sum, values))
    bars = [
        {"at": start * 1000, "values": bar, "words": [*map(worded, bar)]}
        for start, bar in zip(figures.over_time, values, strict=True)
    ]
    chart = {"series": [*series], "bars": bars, "step": figures.step, "most": most, "top": worded(most) if most else ""}
    made = ui.element("bar-chart").props("role=img")
    made.props["aria-label"], made.props["chart"] = label, as_json(chart, None)


def _weight(sums: Sums) -> tuple[float, int, int]:
    return sums.cost, tokens(sums), sums.runs


def _ranked(rows: list[TotalView], by: str) -> list[tuple[str, Sums]]:
    return sorted(((row["group"][by], summed([row])) for row in rows), key=lambda each: _weight(each[1]), reverse=True)


def _spent(sums: Sums) -> tuple[kit.Cell, kit.Cell]:
    return tokens(sums) or None, dollars(sums.cost) if sums.cost else "no price" * bool(sums.unpriced_calls)


def _ranking(columns: list[str], rows: Sequence[Sequence[kit.Cell]], count: int, otherwise: str) -> None:
    if rows:
        kit.table(columns, rows[:MOST_ROWS])
    if note := f"And {count - MOST_ROWS:,} more that cost less." if count > MOST_ROWS else otherwise * (not rows):
        ui.label(note).classes("muted aside")
