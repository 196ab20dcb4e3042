"""How a dataclass describes a piece of YAML. The format's reader fills it in, going by the annotations.

A field `search_limit` is the key `search-limit`, and `search_limit` is accepted too. A field with no default is
required. Annotations may be `str`, `bool`, `int`, `float`, `Any`, a `Literal`, a union, `list[...]`,
`dict[str, ...]`, another `Spec`, or one of the expression types here.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar, dataclass_transform

from flowmill.core.codec import Values
from flowmill.core.definition import Definition, Kind
from flowmill.core.problem import FlowmillError, Position, Problem
from flowmill.expressions.python import Expression, Names

T = TypeVar("T")

Condition = Annotated[Expression, "condition"]
"""An expression that is never read as bare words."""

Flag = Annotated[Expression, "flag"]
"""An expression, where `yes`, `no`, `on` and `off` are booleans too."""

Text = Annotated[Expression, "text"]
"""Any value. Text in it is an expression only if it contains `$.`."""

Duration = Annotated[float, "duration"]
"""Seconds, written as a number or like `5m`."""

Expressions = dict[str, Expression]

Locate = Callable[[Any, str], Position]
"""Where the value of a map's key is written."""


class Reference(NamedTuple):
    """A definition that another one uses."""

    kind: Kind
    name: str
    at: Position
    command: str = ""
    """For a connector, the command that is called."""


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
def spec(cls: type[T]) -> type[T]:
    # Generating `__repr__`, `__eq__` and frozen setters for every spec would show in start-up time.
    return dataclass(kw_only=True, repr=False, eq=False)(cls)


@spec
class Spec:
    aliases: ClassVar[Mapping[str, str]] = {}
    """Other names for keys -> the field's name."""
    inert: ClassVar[tuple[str, ...]] = ()
    """Keys that are accepted and have no effect."""
    closed: ClassVar[bool] = False
    """Whether an unknown key is an error even in a lenient install, because ignoring it could do harm."""

    at: Position = Position("")
    written: Values = field(default_factory=dict)
    """The YAML that this was read from."""

    @classmethod
    def fits(cls, mapping: Values) -> bool:
        """Whether a map is this spec, where a union offers something else too."""
        return True

    def problems(self) -> Iterable[Problem]:
        """Mistakes that the annotations cannot express."""
        return ()

    def problems_at(self, at: Locate) -> Iterable[Problem]:
        """`problems`, for a spec that places each at its own key: `at` takes a map from `written` and a key."""
        return self.problems()


@spec
class Named(Spec):
    """What stands under a root key such as `workflow`."""

    inert: ClassVar[tuple[str, ...]] = ("type", "id", "version", "tags", "category", "metadata")

    name: str
    title: str = ""
    description: str = ""
    definition: Definition = field(init=False)
    """The revision that this was read from."""


def evaluate(expressions: Expressions, value: Any, names: Names) -> Values:
    return {key: expression(value, names) for key, expression in expressions.items()}


def refusal(at: Position, read: Callable[..., object], *arguments: Any) -> list[Problem]:
    """What `read` has against these arguments, placed `at`."""
    try:
        read(*arguments)
    except FlowmillError as error:
        return [replace(error.problem, at=at)]
    return []
