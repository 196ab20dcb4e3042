"""A batch's options, evaluated and checked."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Position, Problem
from flowmill.files.rows.formats import MODULES, is_format

MOST_AT_ONCE = 4096
WORK = ("prompt", "workflow", "embed")


@dataclass(frozen=True, slots=True)
class Options:
    """The keys of `BatchConfig`, evaluated."""

    source: str | list[Any]
    to: str = ""
    prompt: str | Values | None = None
    workflow: str | None = None
    embed: bool = False
    columns: dict[str, str] | None = None
    model: str = ""
    max_tokens: int | None = None
    only_new: bool | str = False
    mode: Literal["direct", "provider", "auto"] = "direct"
    budget: float | None = None
    concurrency: int | None = None
    limit: int | None = None
    estimate: bool = False
    format: str | None = None
    delimiter: str | None = None
    header: bool | None = None


def _is_count(value: Any, most: float = math.inf) -> bool:
    return type(value) is int and 1 <= value <= most


def _is(*kinds: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, kinds)


RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "source": (lambda value: isinstance(value, str | list) and value != "", "a list of rows, or a path or URL"),
    "to": (_is(str), "a path or URL"),
    "prompt": (_is(str, dict), "a prompt's name"),
    "workflow": (_is(str), "a workflow's name"),
    "embed": (_is(bool), "true or false"),
    "columns": (
        lambda value: isinstance(value, dict) and all(isinstance(name, str) for name in (*value, *value.values())),
        "a map from each input's name to a column's",
    ),
    "model": (_is(str), "a model's name"),
    "max_tokens": (_is_count, "a whole number from 1"),
    "only_new": (_is(bool, str), "true, false or a name"),
    "mode": (("direct", "provider", "auto").__contains__, "direct, provider or auto"),
    "budget": (lambda value: type(value) in (int, float) and 0 < value < math.inf, "an amount in USD, such as 2.5"),
    "concurrency": (lambda value: _is_count(value, MOST_AT_ONCE), f"a whole number from 1 to {MOST_AT_ONCE}"),
    "limit": (_is_count, "a whole number from 1"),
    "estimate": (_is(bool), "true or false"),
    "format": (lambda value: value == "" or is_format(value), f"one of {', '.join(MODULES)}"),
    "delimiter": (lambda value: isinstance(value, str) and len(value) == 1, "one character"),
    "header": (_is(bool), "true or false"),
}
SWITCHES = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}


def read_options(given: Values, at: Position | None = None) -> Options:
    """From values by field name. None stands for the default."""
    values = _tidy(given)
    for problem in (*_wrong_values({"source": None, **values}, at), *_wrong_work(values, at)):
        raise FlowmillError(problem.code, problem.cause, problem.fix, at)
    return Options(**values)


def literal_problems(written: Values, at: Position) -> Iterator[Problem]:
    """What can be told from the file alone."""
    given = {"source" if key == "from" else key.replace("-", "_"): value for key, value in written.items()}
    literal = _tidy({key: value for key, value in given.items() if key in RULES and "$." not in str(value)})
    yield from _wrong_values(literal, at)
    if not any("$." in str(given.get(key)) for key in WORK):
        yield from _wrong_work(literal, at)


def _tidy(given: Values) -> Values:
    values = {key: list(value) if isinstance(value, tuple) else value for key, value in given.items()}
    for key in ("embed", "only_new", "estimate", "header"):
        if isinstance(word := values.get(key), str):
            values[key] = SWITCHES.get(word.lower(), word)
    return {key: value for key, value in values.items() if value is not None}


def _wrong_values(values: Values, at: Position | None) -> Iterator[Problem]:
    for key, value in values.items():
        fits, wanted = RULES[key]
        if not fits(value):
            name = "from" if key == "source" else key.replace("_", "-")
            yield Problem("bad-value", f"the batch's `{name}` cannot be {repr(value)[:60]}", f"give {wanted}", at)


def _wrong_work(values: Values, at: Position | None) -> Iterator[Problem]:
    if sum(bool(values.get(key)) for key in WORK) != 1:
        yield Problem("bad-value", "a batch takes one of `prompt`, `workflow` and `embed`", "give exactly one", at)
    elif values.get("mode") == "provider" and not values.get("prompt"):
        yield Problem("bad-value", "a provider's batch API takes only prompts", "write `mode: direct`", at)
