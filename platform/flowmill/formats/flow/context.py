"""Renders a flow's templates, inside a run or outside one."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from functools import cache, partial
from importlib import import_module
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, TypeVar

from flowmill.core.problem import FlowmillError
from flowmill.engine.attempt import Attempt
from flowmill.expressions.pebble import Template
from flowmill.formats.flow.dynamic import Dynamic, seconds_of, unpacked
from flowmill.formats.flow.services import FlowServices

if TYPE_CHECKING:
    from flowmill.formats.flow.specs import Flow

F = TypeVar("F", bound=Callable[..., Any])
FALSE = frozenset({"false", "0", "-0", ""})
_functions: dict[str, Callable[..., Any]] = {}
_waiting: set[str] = set()


def template_function(name: str) -> Callable[[F], F]:
    """Register a function for templates. It takes the `Context` first, and may be async."""

    def register(function: F) -> F:
        _functions[name] = function
        if iscoroutinefunction(function):
            _waiting.add(name)
        return function

    return register


@cache
def _registered() -> dict[str, Callable[..., Any]]:
    """A flow may call these and have none of the tasks that stand beside them."""
    for module in ("kv", "log_fetch", "secret", "storage"):
        import_module(f"{__package__}.tasks.{module}")
    return _functions


class Context:
    """Each method takes a property, or None if it was left out, and more names for its templates to see."""

    attempt: Attempt | None = None
    """That of the task at work, if any."""

    def __init__(self, flow: "Flow", services: FlowServices, names: Mapping[str, Any]) -> None:
        self.flow = flow
        self.services = services
        self.names = names

    @property
    def namespace(self) -> str:
        return self.flow.namespace

    async def render(self, value: Dynamic | None, /, **more: Any) -> Any:
        """With every template in it turned to text."""
        return await self._render(value, more, typed=False)

    async def value(self, value: Dynamic | None, /, **more: Any) -> Any:
        """As `render`, but a lone `{{ x }}` keeps its type."""
        return await self._render(value, more, typed=True)

    async def text(self, value: Dynamic | None, /, **more: Any) -> str:
        """For a `Text`. Empty if it was left out."""
        if value and type(value.tree) is Template and not (more or value.calls):
            return value.tree.render(self.names)
        text: str | None = await self._render(value, more, typed=False)
        return text or ""

    async def mapping(self, value: Dynamic | None, /, *, typed: bool = False) -> dict[str, Any]:
        """For a property that must give a map. Empty if it was left out. With `typed`, as `value` renders it."""
        found = unpacked(await self._render(value, {}, typed=typed)) or {}
        if value and not isinstance(found, dict):
            raise FlowmillError("bad-value", "this is not a map", "write `name: value` for each", value.at)
        return dict(found)

    async def holds(self, condition: Dynamic | None, /, **more: Any) -> bool:
        return (await self.text(condition, **more)).strip() not in FALSE

    async def seconds(self, duration: Dynamic | None, /) -> float | None:
        return None if duration is None else seconds_of(await self.render(duration), duration.at)

    async def _render(self, value: Dynamic | None, more: dict[str, Any], *, typed: bool) -> Any:
        if value is None or value.is_constant:
            return value and value.tree
        names: Any = ChainMap(more, self.names) if more else self.names  # type: ignore[arg-type]
        # What `render` is given may call any function.
        known = _registered().keys() if value.calls else set()
        calls = known if value.calls & {"render", "renderOnce"} else value.calls & known
        functions = {name: partial(_functions[name], self) for name in calls}
        waits = not _waiting.isdisjoint(calls)

        async def fill(tree: Any, typed: bool) -> Any:
            if isinstance(tree, Template):
                if waits:
                    return await (tree.value_async if typed else tree.render_async)(names, functions)
                return (tree.value if typed else tree.render)(names, functions)
            if isinstance(tree, dict):
                return {await fill(key, False): await fill(item, typed) for key, item in tree.items()}
            return [await fill(item, typed) for item in tree] if isinstance(tree, list) else tree

        return await fill(value.tree, typed)
