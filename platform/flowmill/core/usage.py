"""What model calls cost."""

from collections.abc import Iterable
from typing import NamedTuple


class Usage(NamedTuple):
    """Spending on one model, named as `provider/model`. `cost` is in USD, and None where no price is known."""

    model: str
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    calls: int = 1

    def less(self, other: "Usage") -> "Usage":
        cost = None if self.cost is None else self.cost - (other.cost or 0.0)
        tokens = (self.input_tokens - other.input_tokens, self.output_tokens - other.output_tokens)
        return Usage(self.model, *tokens, cost, self.calls - other.calls)


def total(usages: Iterable[Usage], model: str = "") -> Usage:
    """The sum. Its cost covers the calls that have a price, and is None if none has."""
    input_tokens = output_tokens = calls = 0
    cost = None
    for usage in usages:
        input_tokens += usage.input_tokens
        output_tokens += usage.output_tokens
        calls += usage.calls
        if usage.cost is not None:
            cost = (cost or 0.0) + usage.cost
    return Usage(model, input_tokens, output_tokens, cost, calls)


def by_model(usages: Iterable[Usage]) -> list[Usage]:
    groups: dict[str, list[Usage]] = {}
    for usage in usages:
        groups.setdefault(usage.model, []).append(usage)
    return [total(group, model) for model, group in groups.items()]
