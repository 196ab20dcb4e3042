"""Figures, their targets, and how both are printed."""

import json
import os
import platform
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any

from benchmarks import peers
from benchmarks.harness import FLOWMILL, Bench


@dataclass
class Goal:
    """Bounds on Flowmill's figure over the best of `against`; with none, on the figure itself.

    `target` is what Flowmill should reach, and `aim` what it would like to.
    """

    against: tuple[str, ...] = ()
    target: float | None = None
    aim: float | None = None


@dataclass
class Row:
    name: str
    unit: str
    samples: dict[str, list[float]]
    goals: list[Goal]
    lower_is_better: bool = False

    @property
    def medians(self) -> dict[str, float]:
        return {name: median(values) for name, values in self.samples.items()}

    def outcomes(self) -> list[dict[str, Any]]:
        """One for each goal whose peers were measured."""
        figures, best = self.medians, min if self.lower_is_better else max
        outcomes = []
        for goal in self.goals:
            if figures.keys() >= set(goal.against):
                peer = best(goal.against, key=figures.__getitem__, default=None)
                value = figures[FLOWMILL] / (figures[peer] if peer else 1)
                outcome: dict[str, Any] = {"against": peer, "value": value}
                for level, bound in (("target", goal.target), ("aim", goal.aim)):
                    if bound is not None:
                        outcome[level] = {"bound": bound, "met": best(value, bound) == value}
                outcomes.append(outcome)
        return outcomes


@dataclass
class Table:
    """Figures in columns of their own, after two of words."""

    columns: list[str]
    lines: list[list[str]]
    note: str

    def markdown(self) -> list[str]:
        rule = ["---", "---", *["--:"] * (len(self.columns) - 2)]
        return [*(f"| {' | '.join(cells)} |" for cells in (self.columns, rule, *self.lines)), "", self.note, ""]


def as_json(bench: Bench, rows: list[Row | Table], failures: dict[str, str]) -> str:
    shown = [
        asdict(row) | ({"medians": row.medians, "goals": row.outcomes()} if isinstance(row, Row) else {})
        for row in rows
    ]
    return json.dumps({**_setting(bench), "rows": shown, "failures": failures}, indent=2)


def as_markdown(bench: Bench, rows: list[Row | Table], failures: dict[str, str]) -> str:
    head = ["| Workload | Unit | Flowmill | Others | Ratio | Target | Aim |", "|---|---|--:|---|---|---|---|"]
    lines = []
    for row in (row for row in rows if isinstance(row, Row)):
        figures, outcomes = row.medians, row.outcomes()
        ours = _number(figures.pop(FLOWMILL))
        others = ", ".join(f"{name} {_number(value)}" for name, value in figures.items())
        ratios = "; ".join(_ratio(each["value"], each["against"]) for each in outcomes if each["against"])
        bounds = [_bounds(row, outcomes, level) for level in ("target", "aim")]
        lines.append(f"| {' | '.join([row.name, row.unit, ours, others, ratios, *bounds])} |")
    lines += [f"| {name} | | failed | | | | |" for name in failures]
    setting = _setting(bench)
    note = "Medians of {repeat} at scale {scale:g}; {machine}, Python {python}, load {load:.1f}.".format(**setting)
    tables = [line for row in rows if isinstance(row, Table) for line in row.markdown()]
    return "\n".join(
        [*([*head, *lines, ""] if lines else []), *tables, " ".join([note, ", ".join(setting["peers"])]).strip()]
    )


def _setting(bench: Bench) -> dict[str, Any]:
    return {
        "repeat": bench.repeat,
        "scale": bench.scale,
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "python": platform.python_version(),
        "load": os.getloadavg()[0],
        "peers": [peers.REQUIREMENTS[name][0] for name in sorted(bench.used)],
    }


def _bounds(row: Row, outcomes: list[dict[str, Any]], level: str) -> str:
    sign = "≤" if row.lower_is_better else "≥"
    return "; ".join(
        f"{sign} {_ratio(each[level]['bound'], each['against'])}: " + ("met" if each[level]["met"] else "**missed**")
        for each in outcomes
        if level in each
    )


def _ratio(value: float, against: str | None) -> str:
    if not against:
        return _number(value)
    return f"1/{_number(1 / value)} of {against}" if 0 < value < 0.1 else f"{_number(value)}x {against}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
