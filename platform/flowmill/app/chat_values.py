"""Values that are only partly known, for evaluating a definition's expressions without running it."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from flowmill.core.problem import FlowmillError
from flowmill.formats.workflow.specs import Inputs, Parameter
from flowmill.tasks.base import Getter
from flowmill.tasks.spec import Expressions

UNKNOWN: Any = object()


class Unknowable(BaseException):
    """Something was read that only a real run has. No `Exception`, so that expressions pass it on as it is."""


class Partial(dict[str, Any]):
    """Reading a key whose value is `UNKNOWN` raises `Unknowable`."""

    def __getitem__(self, key: str) -> Any:
        if (value := super().__getitem__(key)) is UNKNOWN:
            raise Unknowable
        return value

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def plus(self, values: Mapping[str, Any]) -> "Partial":
        return Partial({**self, **values})


class Opaque(dict[str, Any]):
    """A result of which nothing is known, not even its keys."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise Unknowable

    get = keys = values = items = __getitem__ = __contains__ = __iter__ = __len__ = __eq__ = __ne__ = _refuse


class View:
    """What expressions see besides `$`."""

    def __init__(self, state: Partial) -> None:
        self.state = state

    @property
    def run(self) -> NoReturn:
        raise Unknowable

    def secret(self, name: str) -> NoReturn:
        raise Unknowable

    def evaluate(self, expressions: Expressions, value: Any, get: Getter | None = None) -> Partial:
        return Partial({key: settled(each, value, self, get) for key, each in expressions.items()})

    def declared(self, inputs: Inputs) -> Partial:
        return Partial(
            {
                key: settled(self.state.get, key, each.default)
                if isinstance(each, Parameter)
                else settled(each, self.state, self)
                for key, each in inputs.items()
            }
        )


def settled(evaluate: Callable[..., Any], *arguments: Any) -> Any:
    """The result, or `UNKNOWN`."""
    try:
        result = evaluate(*arguments)
    except (Unknowable, FlowmillError):
        return UNKNOWN
    return UNKNOWN if isinstance(result, Opaque) else result
