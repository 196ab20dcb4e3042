"""Views' values, as people read them."""

from collections.abc import Iterable
from datetime import datetime

from flowmill.app.views import ProblemView, RunView, SavedView, UsageView
from flowmill.core.problem import Problem


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 0.001:
        return "<1 ms"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def local_time(iso: str) -> str:
    return datetime.fromisoformat(iso).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def spending(usage: Iterable[UsageView]) -> str:
    tokens, cost = 0, 0.0
    for each in usage:
        tokens += each["input_tokens"] + each["output_tokens"]
        cost += each["cost"] or 0
    price = f", {dollars(cost)}" if cost else ""
    return f"{counted(tokens, 'token')}{price}" if tokens or cost else ""


def dollars(cost: float) -> str:
    return "under $0.0001" if 0 < cost < 0.0001 else f"${cost:,.4f}"


def problem_text(view: ProblemView) -> str:
    return str(Problem.from_view(view))


def saved_row(saved: SavedView) -> tuple[str, str, str, str]:
    return saved["change"], saved["kind"], saved["name"], f"revision {saved['revision']}"


def state_of(run: RunView) -> str:
    return "interrupted" if run["interrupted"] else run["state"]
