"""A period's sums, loaded and grouped for the overview."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from flowmill.app.operations import Operations
from flowmill.app.operations.teams import TotalView
from flowmill.stores.totals import HOUR, Dimension, Sums

DAY = 24 * HOUR


class Period(NamedTuple):
    title: str
    bars: int
    step: int
    """The seconds that one bar stands for."""

    def starts(self) -> list[int]:
        """Of its bars. The last one holds the present."""
        last = int(time.time()) // self.step
        return [bar * self.step for bar in range(last - self.bars + 1, last + 1)]


PERIODS = {
    "24h": Period("24 hours", 24, HOUR),
    "7d": Period("7 days", 28, 6 * HOUR),
    "30d": Period("30 days", 30, DAY),
    "90d": Period("90 days", 90, DAY),
}


class Figures(NamedTuple):
    step: int
    over_time: dict[int, list[TotalView]]
    """By the start of each bar, the sums for each state."""
    by_name: dict[tuple[str, str], list[TotalView]]
    """By kind and name, likewise."""
    by_model: list[TotalView]
    by_project: list[TotalView]

    @property
    def all(self) -> list[TotalView]:
        return [row for rows in self.by_name.values() for row in rows]


async def figures_of(ops: Operations, period: Period) -> Figures:
    async def totals(*by: Dimension) -> list[TotalView]:
        return await ops.teams.totals(by, since=datetime.fromtimestamp(starts[0], UTC))

    starts = period.starts()
    unit: Literal["day", "hour"] = "day" if period.step == DAY else "hour"
    over_time: dict[int, list[TotalView]] = {start: [] for start in starts}
    for row in await totals(unit, "state"):
        at = int(datetime.fromisoformat(row["group"][unit]).timestamp())
        over_time[min(at - at % period.step, starts[-1])].append(row)
    by_name: dict[tuple[str, str], list[TotalView]] = {}
    for row in await totals("kind", "name", "state"):
        by_name.setdefault((row["group"]["kind"], row["group"]["name"]), []).append(row)
    by_model = [row for row in await totals("model") if row["group"]["model"]]
    return Figures(period.step, over_time, by_name, by_model, await totals("project"))


def summed(rows: Iterable[TotalView], state: str = "") -> Sums:
    chosen = [row for row in rows if not state or row["group"]["state"] == state]
    return Sums._make(sum(row[name] for row in chosen) for name in Sums._fields)  # type: ignore[literal-required]


def tokens(sums: Sums) -> int:
    return sums.input_tokens + sums.output_tokens


def mean_seconds(sums: Sums) -> float | None:
    return sums.seconds / sums.runs if sums.runs else None
