"""What tokens cost, from the table that comes with genai-prices. Nothing is fetched."""

from typing import Any

from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings
from flowmill.models.provider import Target, Tokens

Tiers = list[tuple[int, float]]

BATCH_SHARE = 0.5
"""Of the usual price, for a call made through a provider's batch API."""


class Price:
    """USD a token, as plain floats: the library's own sum takes longer than all the rest of a call."""

    def __init__(self, per_million: dict[str, Any]) -> None:
        self._rates = {name: _tiers(price) for name, price in per_million.items() if name.endswith("_mtok") and price}
        self._is_flat = all(len(tiers) == 1 for tiers in self._rates.values())
        self._input, self._output = self._rate(0, "input_mtok"), self._rate(0, "output_mtok")

    def cost(self, tokens: Tokens, output: str = "") -> float:
        """`output` is `image`, `audio` or `video` if the reply was one."""
        size = tokens.input
        if self._is_flat and not (tokens.cached or output):
            return size * self._input + tokens.output * self._output
        cost = (size - tokens.cached) * self._rate(size, "input_mtok")
        if tokens.cached:
            cost += tokens.cached * self._rate(size, "cache_read_mtok", "input_mtok")
        return cost + tokens.output * self._rate(size, f"output_{output}_mtok", "output_mtok")

    def _rate(self, size: int, name: str, otherwise: str = "") -> float:
        for start, rate in self._rates.get(name) or self._rates.get(otherwise) or ():
            if size > start:
                return rate
        return 0.0


def stated_price(target: Target, settings: Settings) -> Price | None:
    """The one in the setting `prices`."""
    stated = settings.prices.get(target.name, settings.prices.get(target.model))
    if stated is None:
        return None
    if stated.keys() != {"input", "output"}:
        raise FlowmillError("bad-setting", f"the price of {target.name} needs `input` and `output`", _how_to(target))
    return Price({f"{side}_mtok": price for side, price in stated.items()})


def no_price(target: Target) -> FlowmillError:
    return FlowmillError("no-price", f"a budget is set, and no price is known for {target.name}", _how_to(target))


def _how_to(target: Target) -> str:
    example = f"prices: {{{target.name}: {{input: 0.25, output: 2}}}}"
    return f"state it in flowmill.yml, in USD for a million tokens: `{example}`"


def find_price(target: Target, settings: Settings) -> Price | None:
    """Today's price, if one is known. Slow the first time, so call it off the event loop."""
    if stated := stated_price(target, settings):
        return stated
    if target.provider.name == "local":
        return Price({})

    from genai_prices import Usage, calc_price

    try:
        found = calc_price(Usage(), target.model, provider_id=target.provider.prices or target.provider.name)
    except LookupError:
        return None
    return Price(vars(found.model_price))


def _tiers(price: Any) -> Tiers:
    """Highest first. The size of the input picks one rate for the whole call."""
    higher = [(tier.start, float(tier.price) / 1e6) for tier in reversed(getattr(price, "tiers", []))]
    return [*higher, (-1, float(getattr(price, "base", price)) / 1e6)]
