"""The register of filters and functions. Templates spell their parameters in camel case."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

SUPPLIED = frozenset({"secret", "kv", "read", "fileSize", "fileURI", "errorLogs", "currentEachOutput"})
"""The functions that the caller of a rendering supplies."""


class Builtin(NamedTuple):
    """`run` is given the rendering's scope if its first parameter is named `scope`."""

    run: Callable[..., Any]
    text: bool = False  # the filter's input is made text first
    nulls: bool = False  # the filter is run on null, instead of passing it on


FILTERS: dict[str, Builtin] = {}
FUNCTIONS: dict[str, Builtin] = {}


def _adder(table: dict[str, Builtin], names: tuple[str, ...], text: bool, nulls: bool) -> Callable[[F], F]:
    def add(run: F) -> F:
        table.update(dict.fromkeys(names, Builtin(run, text, nulls)))
        return run

    return add


def filter_(*names: str, text: bool = False, nulls: bool = False) -> Callable[[F], F]:
    return _adder(FILTERS, names, text, nulls)


def function(*names: str) -> Callable[[F], F]:
    return _adder(FUNCTIONS, names, False, False)


@cache
def load() -> None:
    """Fill the register. Templates that only name variables never need it."""
    for module in ("texts", "lists", "numbers", "dates", "data", "functions"):
        import_module(f"{__package__}.builtins.{module}")
