"""The state of one rendering: its names, its spending, and the calls that it has made."""

from collections import ChainMap
from collections.abc import Awaitable, Callable, Mapping
from itertools import islice
from typing import Any

from flowmill.core.problem import FlowmillError, nearest
from flowmill.expressions.pebble.values import kind_of, to_text
from flowmill.expressions.python.limits import Meter, check_text, too_much

MAX_CALL_DEPTH = 50

Functions = Mapping[str, Callable[..., Any]]


class Missing(Exception):
    """Holds the path as typed, the container and the key. Cheap to raise, because `??` usually catches it."""

    def explained(self) -> FlowmillError:
        path, container, key = self.args
        fix = "give a fallback with ??"
        if not isinstance(container, Mapping):
            size = f" of {len(container)} items" if isinstance(container, list | tuple) else ""
            return FlowmillError(
                "missing-variable", f"{path} is missing: its parent is {kind_of(container)}{size}", fix
            )
        keys = [known for known in islice(container, 1000) if isinstance(known, str)]
        if hyphenated := next((known for known in keys if known.startswith(f"{key}-")), None):
            fix = f"'-' subtracts, so write [{hyphenated!r}]"
        elif keys:
            fix = f"{nearest(str(key), keys)}, or {fix}"
        return FlowmillError("missing-variable", f"{path} is missing", fix)


class Pending(Exception):
    """A supplied function gave something to await, so the rendering stops here and is made again later."""

    def __init__(self, result: Awaitable[Any]) -> None:
        self.result = result


class Locals(ChainMap[str, Any]):
    """Names made by `set`, `for` and macros, in front of the context, which is the last map and never written."""


class Scope(Meter):
    """Defaults are class attributes, so a new scope costs next to nothing."""

    names: Mapping[str, Any]
    supplied: Functions
    depth = 0
    shares = False
    """Whether the template has built a list or map, whose parts may repeat and be vast when written out."""
    answers: list[Any] | None = None
    """In an async rendering, the result of each call to `once`, in order."""
    asked = 0
    relay: Callable[[Callable[[], Any]], Any] | None = None
    """Makes the calls, when the rendering is on a thread of its own."""

    def bounded(self, value: Any) -> Any:
        """`value`, once it is known that a walk over all of it will end."""
        return self.checked(value) if self.shares else value

    def text(self, value: Any) -> str:
        return value if type(value) is str else to_text(self.bounded(value))

    def joined(self, pieces: list[str], separator: str = "") -> str:
        size = sum(map(len, pieces)) + len(separator) * len(pieces)
        check_text(size)
        self.spend(size)
        return separator.join(pieces)

    def frame(self, names: dict[str, Any]) -> Locals:
        """The present names, with `names` in front."""
        outer: Any = self.names
        return Locals(names, *outer.maps) if type(outer) is Locals else Locals(names, outer)

    def sealed(self) -> Locals:
        """The present names, which `set` can hide but not change."""
        outer: Any = self.names
        return Locals({}, outer)

    def assign(self, name: str, value: Any) -> None:
        if not isinstance(self.names, Locals):
            self.names = self.frame({})
        frames = self.names.maps
        next((frame for frame in frames[:-1] if name in frame), frames[0])[name] = value

    def enter(self, body: Callable[["Scope"], str], names: Mapping[str, Any]) -> str:
        """Run a macro, a block or a nested template."""
        if self.depth >= MAX_CALL_DEPTH:
            too_much(f"macros, blocks and render() are nested more than {MAX_CALL_DEPTH} deep")
        self.step(32)
        outer, self.names = self.names, names
        self.depth += 1
        try:
            return body(self)
        finally:
            self.names = outer
            self.depth -= 1

    def once(self, call: Callable[[], Any]) -> Any:
        """Make a call that may wait or vary. When the rendering is made again, it gets the same answer."""
        if self.answers is not None and self.asked < len(self.answers):
            result = self.answers[self.asked]
        else:
            result = self.relay(call) if self.relay else call()
            if hasattr(result, "__await__"):
                raise Pending(result)
            if self.answers is not None:
                self.answers.append(result)
        self.asked += 1
        return result


Node = Callable[[Scope], Any]
Body = Callable[[Scope], str]
