"""An eval's result: the intervals, what was spent, and the rows that differ."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from nicegui import ui

from flowmill.app.eval_views import (
    AnswerView,
    DifferingPage,
    differing_title,
    figure,
    interval,
    latencies,
    marks_of,
    verdict,
)
from flowmill.app.wording import dollars
from flowmill.console import kit
from flowmill.console.listing import pager
from flowmill.evals.results import Estimate, Result, Score, VariantResult

LONGEST_VALUE = 2000
Axis = Callable[[float], float]
"""From a value to its place, in percent of the width."""


def scores(result: Result) -> None:
    variants = result["variants"]
    for place, first in enumerate(variants[0]["scores"]):
        found = [variant["scores"][place] for variant in variants]
        own = _axis(found, minimums := [score["minimum"] for score in found if score["minimum"] is not None])
        gains = _axis([score["difference"] for score in found if score["difference"]], [0])
        columns = ["Variant", ">Score", "95% interval", "", ">Difference", "95% interval", "", "Verdict"]
        width = len(columns) if len(variants) > 1 else 4
        rows = (_score_row(v["name"], score, own, gains)[:width] for v, score in zip(variants, found, strict=True))
        marks = ["the minimum"] * bool(minimums) + ["a difference of 0"] * (len(variants) > 1)
        with kit.card("Scores" if first["name"] == "score" else f"Score: {first['name']}", flush=True) as header:
            with header:
                ui.label(f"Dashes mark {' and '.join(marks)}" if marks else "").classes("muted small")
            kit.table(columns[:width], rows).classes("eval-scores")


def spent(run_id: str, result: Result) -> None:
    def row(variant: VariantResult) -> list[kit.Cell]:
        def failed() -> None:
            target = kit.url("batches", run_id, job=variant["job"])
            ui.link(f"{variant['failed']:,}", target).classes("failing").props["title"] = variant["first_error"]

        cost = "" if variant["cost"] is None else dollars(variant["cost"])
        counts = [failed if variant["failed"] else 0, cost, variant["input_tokens"], variant["output_tokens"]]
        return [variant["name"], ", ".join(variant["models"]), *counts, *latencies(variant)]

    columns = ["Variant", "Model", ">Failed rows", ">Cost", ">Tokens in", ">Tokens out", ">Median", ">95th percentile"]
    with kit.card("Cost and latency", flush=True):
        kit.table(columns, map(row, result["variants"]))


def differing_rows(run_id: str, result: Result, page: DifferingPage, start: int) -> None:
    with kit.card(differing_title(result), flush=True):
        if not page["rows"]:
            return
        rows: Iterable[list[kit.Cell]] = (
            [row["index"], partial(_value, row["input"]), *(partial(_answer, answer) for answer in row["answers"])]
            for row in page["rows"]
        )
        # The space keeps a name that starts with `>` from being read as a column of numbers.
        kit.table(["Row", "Input", *(f" {v['name']}" for v in result["variants"])], rows).classes("eval-rows")
        following = kit.url("evals", run_id, start=page["next"]) if page["next"] else None
        shown = f"{start + 1:,} to {start + len(page['rows']):,} of {result['differing']:,}"
        pager(kit.url("evals", run_id) if start else None, following, note=shown)


def _score_row(name: str, score: Score, own: Axis, gains: Axis) -> list[kit.Cell]:
    def value() -> None:
        ui.label(figure(score["value"], score)).classes("eval-figure")
        if not score["passed"]:
            ui.label(f"under {figure(score['minimum'] or 0, score)}").classes("failing small")

    drawn = partial(_whisker, score, own, score["minimum"], "score" if score["passed"] else "worse")
    cells: list[kit.Cell] = [name, value, drawn, interval(score, score)]
    if not (gain := score["difference"]):
        return [*cells, "", "", "", lambda: ui.label("baseline").classes("muted")]
    drawn = partial(_whisker, gain, gains, 0, verdict(gain))
    words = figure(gain["value"], score, signed=True), interval(gain, score, signed=True)
    return [*cells, words[0], drawn, words[1], partial(kit.state, verdict(gain))]


def _axis(estimates: Sequence[Estimate], also: Sequence[float]) -> Axis:
    ends = [
        *also,
        *(end for each in estimates for end in (each["value"], each["low"], each["high"]) if end is not None),
    ]
    low, high = min(ends), max(ends)
    return lambda value: min(100, max(0, 100 * (value - low) / (high - low))) if high > low else 50


def _whisker(estimate: Estimate, axis: Axis, line: float | None, tone: str) -> None:
    """The figures stand beside it, so a screen reader skips it."""
    with ui.element().props("aria-hidden=true").classes("whisker") as made:
        made.props["data-state"] = tone
        if line is not None:
            ui.element().classes("mark").style(f"left: {axis(line):.2f}%")
        if estimate["low"] is not None and estimate["high"] is not None:
            left, right = axis(estimate["low"]), axis(estimate["high"])
            ui.element().classes("span").style(f"left: {left:.2f}%; width: {right - left:.2f}%")
        ui.element().classes("dot").style(f"left: {axis(estimate['value']):.2f}%")


def _answer(answer: AnswerView) -> None:
    with kit.line().classes("eval-marks"):
        for words, value in zip(marks_of(answer), answer["scores"].values(), strict=False):
            tone = "worse" if answer["error"] or value is False else "better" if value is True else ""
            kit.state(words).props["data-state"] = tone
    if answer["output"] is not None:
        _value(answer["output"])
    if answer["error"]:
        ui.label(answer["error"]).classes("muted small")


def _value(value: Any) -> None:
    with ui.element().classes("eval-value"):
        if not (isinstance(value, dict) and 0 < len(value) <= 20):
            ui.label(kit.cut(value, LONGEST_VALUE))
            return
        for key, each in value.items():
            with ui.element():
                kit.text("span", f"{key}: ").classes("muted")
                kit.text("span", kit.cut(each, LONGEST_VALUE))
