"""What the types of a flow share, and the register of them.

A type is a `@spec` class. Its field `error_message` is the property `errorMessage`, and `from_` is `from`. Besides
what any spec takes, a field may be `Text`, `Dynamic` or `Duration`, which hold templates, or a subclass of `Typed`,
which is picked by its `type`.

    @flow_task("core.debug.Return")
    @spec
    class Return(FlowTask):
        format: Text | None = None

        async def run(self, attempt: Attempt, scope: FlowScope) -> Values | None:
            return {"value": await scope.text(self.format)}
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

from flowmill.core.codec import Values
from flowmill.core.plan import Node, Step
from flowmill.core.problem import Problem
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.context import Context, template_function
from flowmill.formats.flow.dynamic import Duration, Dynamic, Seconds, Text
from flowmill.formats.flow.late import has_late, settled
from flowmill.formats.flow.retry import FlowRetry
from flowmill.formats.flow.scope import FlowScope
from flowmill.tasks.spec import Reference, Spec, spec

if TYPE_CHECKING:
    from flowmill.formats.flow.compiler import Builder
    from flowmill.formats.flow.specs import Flow

__all__ = [
    "Context", "Duration", "Dynamic", "FlowScope", "FlowTask", "FlowTrigger", "LogLevel", "Seconds", "Spec", "Text",
    "Typed", "flow_task", "flow_type", "flow_types", "spec", "template_function",
]  # fmt: skip

LogLevel = Literal["TRACE", "DEBUG", "INFO", "WARN", "ERROR"]


@spec
class Typed(Spec):
    """Something with a `type`. Each direct subclass is a family, such as tasks, triggers or conditions."""

    noun: ClassVar[str] = "plugin"

    type: str


@spec
class FlowTask(Typed):
    noun: ClassVar[str] = "task"
    inert: ClassVar[tuple[str, ...]] = ("workerGroup", "logToFile", "version")
    is_container: ClassVar[bool] = False
    lends_item: ClassVar[bool] = False
    """Whether a container's children have its `taskrun.value`."""

    id: str
    description: str = ""
    disabled: bool = False
    timeout: Seconds | None = None
    retry: FlowRetry | None = None
    allow_failure: bool = False
    allow_warning: bool = False
    log_level: LogLevel | None = None
    run_if: Text | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values | None:
        """Do the work and give the outputs. To fail with outputs, call `scope.keep` and then raise."""
        raise NotImplementedError

    async def settle_and_run(self, attempt: Attempt, scope: FlowScope) -> Values | None:
        """`run`, once the templates among its numbers, booleans and choices have been rendered."""
        return await (await settled(self, scope)).run(attempt, scope)

    def node(self, build: "Builder") -> Node:
        """A container gives its own, such as `Sequence(**build.policy(self), children=build.children(self))`.

        Its outputs are what its `after` gives, or else `outputs_while_running`.
        """
        return Step(**build.policy(self), work=self.settle_and_run if has_late(self) else self.run)

    def outputs_while_running(self, decision: Any) -> Values | None:
        """The outputs of a container as its children see them, from what its `before` gave."""
        return None

    def outputs_on_failure(self, scope: FlowScope) -> Values | None:
        """Unless it has called `scope.keep`."""
        return None

    def references(self) -> Iterable[Reference]:
        return ()

    def problems_in(self, flow: "Flow") -> Iterable[Problem]:
        """Mistakes that show only beside the rest of the flow."""
        return ()

    def subtasks(self) -> Iterator["FlowTask"]:
        """The tasks directly inside it, apart from `errors` and `finally`."""
        yield from getattr(self, "tasks", ())


@spec
class FlowContainer(FlowTask):
    """A task that runs others."""

    is_container: ClassVar[bool] = True

    errors: list[FlowTask] = field(default_factory=list)
    finally_: list[FlowTask] = field(default_factory=list)


@spec
class FlowTrigger(Typed):
    noun: ClassVar[str] = "trigger"

    id: str
    description: str = ""
    disabled: bool = False


T = TypeVar("T", bound=type[Typed])
_types: dict[str, Any] = {}
COMMONEST = ("simple", "groups", "branches", "loops", "waits", "steering", "subflows", "triggers")


def flow_type(*names: str) -> Callable[[T], T]:
    """Register a type under what follows `io.kestra.plugin.` and `ai.mymagic.plugin.`, such as `core.log.Log`."""

    def register(cls: T) -> T:
        _types.update(dict.fromkeys(names, cls))
        return cls

    return register


flow_task = flow_type


def flow_type_named(name: str) -> type[Typed] | None:
    """Imports the likeliest modules first, and no more than it must: all of them take longer than a small run."""
    words = name.lower().split(".")

    def rank(module: str) -> int:
        own = module.rpartition(".")[2]
        return 0 if own.rpartition("_")[2] in words else 1 if own in COMMONEST else 2

    for module in () if name in _types else sorted(_modules(), key=rank):
        import_module(module)
        if name in _types:
            break
    return _types.get(name)


def flow_types() -> Mapping[str, type[Typed]]:
    for module in _modules():
        import_module(module)
    return _types


@cache
def _modules() -> list[str]:
    """Those in `tasks/`, and those named `triggers*`."""
    return [
        f"{package}.{module.name}"
        for package, prefix in ((f"{__package__}.tasks", ""), (str(__package__), "triggers"))
        for module in iter_modules(import_module(package).__path__)
        if module.name.startswith(prefix)
    ]
