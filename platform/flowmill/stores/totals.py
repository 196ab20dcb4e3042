"""Sums over finished runs, by the hour. They outlive the runs, and cost the same to read however many there were."""

from typing import Literal, NamedTuple

from flowmill.core.run import Run

HOUR = 3600
Dimension = Literal["hour", "day", "project", "user", "kind", "name", "state", "model"]
KEY = ("hour", "name", "kind", "state", "model", "user", "project", "audience")


class Sums(NamedTuple):
    """Runs and seconds are counted under no model, and the rest under each."""

    runs: int = 0
    seconds: float = 0.0
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    unpriced_calls: int = 0


def shares_of(run: Run, sign: int = 1) -> list[tuple[tuple[int | str, ...], Sums]]:
    """What a run adds, under each `KEY`. A child adds nothing: its parent's usage includes it."""
    if run.parent or not run.state.finished:
        return []
    seconds = run.finished - run.started if run.finished and run.started else 0.0
    sums = [("", Sums(sign, sign * seconds))]
    for use in run.usage:
        amounts = (use.calls, use.input_tokens, use.output_tokens, use.cost or 0.0, use.calls * (use.cost is None))
        sums.append((use.model, Sums._make((0, 0.0, *(sign * amount for amount in amounts)))))
    what, who = (int(run.created // HOUR) * HOUR, run.name, run.kind, run.state.value), run.origin.user
    return [((*what, model, who, run.project, run.audience), each) for model, each in sums]
