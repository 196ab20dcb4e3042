"""An eval's result, for a terminal."""

from argparse import Namespace
from typing import Any

from flowmill.app.eval_views import (
    DifferingRowView,
    EvalRunDetail,
    differing_title,
    figure,
    interval,
    latencies,
    marks_of,
    verdict,
)
from flowmill.app.wording import counted, dollars, spending
from flowmill.cli.output import as_json, note, one_line, show, show_table
from flowmill.cli.session import program
from flowmill.evals.results import Result, Score, VariantResult

LONGEST_VALUE = 160


def report_eval(args: Namespace, run: EvalRunDetail, rows: list[DifferingRowView]) -> None:
    if not (result := run["result"]):
        return
    variants = result["variants"]
    show(f"{run['name']}: {counted(result['rows'], 'row')}{', a trial' if run['limit'] else ''}\n")
    for place, score in enumerate(variants[0]["scores"]):
        heads = ["variant", score["name"], "95% interval", "difference", "95% interval", "verdict"]
        lines = [[variant["name"], *_scored(variant["scores"][place])] for variant in variants]
        width = len(heads) if len(variants) > 1 else 3
        show_table(heads[:width], (line[:width] for line in lines))
        show("")
    show_table(("variant", "failed", "cost", "tokens in", "out", "median", "p95", "model"), map(_spent, variants))
    if rows:
        show(f"\n{differing_title(result)}{f'. The first {len(rows)}' if len(rows) < result['differing'] else ''}:")
    for row in rows:
        show(f"\nrow {row['index']}  {_brief(row['input'])}")
        show_table(
            (), (("", a["variant"], ", ".join(marks_of(a)), _brief(a["error"] or a["output"])) for a in row["answers"])
        )
    if remarks := _remarks(result):
        show("\n" + "\n".join(remarks))
    calls = sum(usage["calls"] for usage in run["usage"])
    paid = f"made {counted(calls, 'call')} ({spending(run['usage']) or 'no tokens'})" if calls else "called no model"
    note(f"\nRun {run['id']} {paid}.")
    if len(rows) < result["differing"]:
        note(f"For more rows: {program(args)} eval --show {run['id']} --rows 50")


def _scored(score: Score) -> list[str]:
    own = [figure(score["value"], score), interval(score, score)]
    if not (difference := score["difference"]):
        return [*own, "", "", "baseline"]
    gain = figure(difference["value"], score, signed=True)
    return [*own, gain, interval(difference, score, signed=True), verdict(difference)]


def _spent(variant: VariantResult) -> list[str]:
    cost = "" if variant["cost"] is None else dollars(variant["cost"])
    failed, read, written = (f"{n:,}" for n in (variant["failed"], variant["input_tokens"], variant["output_tokens"]))
    return [variant["name"], failed, cost, read, written, *latencies(variant), ", ".join(variant["models"])]


def _remarks(result: Result) -> list[str]:
    remarks = []
    for variant in result["variants"]:
        name = one_line(variant["name"])
        if error := variant["first_error"]:
            failed = counted(variant["failed"], "row")
            remarks.append(f"{name} failed on {failed}, counted as wrong. The first is {one_line(error, 300)}")
        for score in (score for score in variant["scores"] if not score["passed"]):
            found, least = figure(score["value"], score), figure(score["minimum"] or 0, score)
            remarks.append(f"{name} is under the minimum: {score['name']} is {found}, and must be {least}")
    return remarks


def _brief(value: Any) -> str:
    return one_line(value if isinstance(value, str) else as_json(value), LONGEST_VALUE)
