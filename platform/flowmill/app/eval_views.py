"""What doors show of evals, and its words."""

from typing import Any, TypedDict

from flowmill.app.batch_views import JobView
from flowmill.app.views import RunView
from flowmill.app.wording import counted, duration, state_of
from flowmill.evals.results import Difference, Estimate, Mark, Result, Score, VariantResult


class EvalRunView(RunView):
    limit: int | None
    """Set for a trial on the first rows."""
    result: Result | None
    """None until it has ended, and if it has failed."""


class EvalRunDetail(EvalRunView):
    jobs: list[JobView]
    """How far each variant has got. A job's `task` is its variant's name."""


class EvalView(TypedDict):
    name: str
    title: str
    description: str
    file: str
    variants: list[str]
    last: EvalRunView | None


class AnswerView(Mark):
    variant: str
    output: Any


class DifferingRowView(TypedDict):
    index: int
    input: Any
    answers: list[AnswerView]


class DifferingPage(TypedDict):
    rows: list[DifferingRowView]
    next: int | None
    """Pass it as `start` for the next page."""


def outcome_of(run: EvalRunView) -> str:
    return "under minimum" if run["result"] and not run["result"]["passed"] else state_of(run)


def figure(value: float, score: Score, *, signed: bool = False) -> str:
    """A difference is `signed`, and in points for a share."""
    sign = "+" if signed else ""
    if score["yes_no"]:
        return f"{100 * value:{sign}z.1f}{'' if signed else '%'}"
    return f"{value:{sign}z,.0f}" if abs(value) >= 1000 else f"{value:{sign}z.3g}"


def interval(estimate: Estimate, score: Score, *, signed: bool = False) -> str:
    if estimate["low"] is None or estimate["high"] is None:
        return ""
    return f"{figure(estimate['low'], score, signed=signed)} to {figure(estimate['high'], score, signed=signed)}"


def verdict(difference: Difference) -> str:
    return "within noise" if not difference["beyond_noise"] else "better" if difference["value"] > 0 else "worse"


def latencies(variant: VariantResult) -> tuple[str, str]:
    return duration(variant["median_seconds"]), duration(variant["p95_seconds"])


def marks_of(answer: Mark) -> list[str]:
    """One for each score, such as `right` or `overlap: 0.5`; or just `failed`."""
    if answer["error"] is not None:
        return ["failed"]
    words = {n: ("right" if v else "wrong") if isinstance(v, bool) else f"{v:.4g}" for n, v in answer["scores"].items()}
    return [word if len(words) == 1 else f"{name}: {word}" for name, word in words.items()]


def differing_title(result: Result) -> str:
    rows = counted(result["differing"], "row")
    return f"The variants differ on {rows}" if len(result["variants"]) > 1 else f"Wrong on {rows}"
