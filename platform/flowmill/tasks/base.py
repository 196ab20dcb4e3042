"""What all task types share, and the register of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

from flowmill.access.secrets import Secrets
from flowmill.access.teams import Teams
from flowmill.core.codec import Values
from flowmill.core.definition import Kind
from flowmill.core.problem import Problem
from flowmill.core.settings import Settings
from flowmill.engine.attempt import Attempt
from flowmill.expressions.python import Expression, Names
from flowmill.stores.store import Store
from flowmill.tasks.policy import RetrySpec
from flowmill.tasks.spec import Condition, Duration, Expressions, Locate, Reference, Spec, spec

if TYPE_CHECKING:
    from flowmill.access.network import Network
    from flowmill.connectors import Connectors
    from flowmill.connectors.brokers import Brokers
    from flowmill.connectors.messages import Messages
    from flowmill.connectors.sql import Sql
    from flowmill.documents import Documents
    from flowmill.files import Files
    from flowmill.models import ModelChoice, Models

Getter = Callable[..., Any]


class Services(Protocol):
    """Each is imported and built on first use."""

    settings: Settings
    store: Store
    teams: Teams

    @property
    def secrets(self) -> Secrets: ...

    @property
    def network(self) -> "Network": ...

    @property
    def files(self) -> "Files": ...

    async def look_up(self, kind: Kind, name: str, version: int) -> Any:
        """The spec of a definition whose name is known only at run time. Raises `NotFound`."""

    @property
    def models(self) -> "Models": ...

    @property
    def documents(self) -> "Documents": ...

    @property
    def connectors(self) -> "Connectors": ...

    @property
    def brokers(self) -> "Brokers": ...

    @property
    def messages(self) -> "Messages": ...

    @property
    def sql(self) -> "Sql": ...


class TaskScope(Names, Protocol):
    """What a running task sees. `state` already holds its inputs."""

    inputs: Values
    services: Services

    @property
    def inherited(self) -> Values:
        """What the run's children inherit, which includes what a door has granted it."""

    @property
    def shared_folder(self) -> str | None:
        """Inside a group with `shared-folder`, the name of that folder within the run's."""

    def variables(self, connector: str) -> Values:
        """The connector's `context-variables`, with secrets resolved."""

    def definition(self, kind: Kind, name: str) -> Any:
        """The spec of a definition among the task's `references`, as of this run. None if there is none."""

    def child_call(self) -> tuple[Values, Values]:
        """The inputs for a child run, and what it inherits."""


@spec
class ConnectorUse(Spec):
    """A task's `connector` block: whom to call."""

    aliases: ClassVar = {"command_attributes": "command_attribute"}

    name: str = ""
    """A connector that is defined, or a model provider such as `openai`."""
    command: str = ""
    """For an API, a method and a path, such as `get-teams/{id}`. For a script, the name of a function."""
    command_attribute: Expressions = field(default_factory=dict)
    """Values for the `{names}` in the path. A script gets them as `path_attribute`."""
    model: str = ""
    """Such as `gpt-5-mini`, `gemini/gemini-3.5-flash`, `default`, or a name from the setting `models`."""
    provider: str = ""
    """The model's provider, where `name` does not tell."""
    location: str = ""
    """The region, on Vertex AI."""
    profile: str = ""
    """Has no effect."""
    stream: bool = False
    """Pass the reply's text on as it arrives, to whoever follows the run."""
    temperature: float | None = 0
    max_tokens: int | None = None
    """The longest reply, reasoning included. One that is cut off fails the task."""
    cache: bool | None = None
    """Answer a repeated prompt from the store. By default, as the setting `cache-replies` says."""

    def model_choice(self, scope: TaskScope) -> "ModelChoice":
        from flowmill.models import ModelChoice

        variables = scope.variables(self.name)
        return ModelChoice(self.name, self.model, self.provider, self.location, self.profile, variables)


@spec
class Foreach(Spec):
    """Run the task once for each item of a list, or row of a file."""

    value: Expression
    """The list, or a file of rows. Each of the task's `outputs` then comes out as a list."""
    name: str = "item"
    """The state key that holds the item."""
    expr: Expression | None = None
    """Applied to each item first, with `$` as the item."""
    concurrent: bool | int = False
    """Items at once, or true for the setting `foreach-concurrency`."""
    limit: Expression | None = None
    """Take only the first so many items."""
    stop_on_error: bool = False
    """With `continue_on_error`, leave the loop at a failure, and keep the items before it."""
    format: str | None = None
    """Of the file, where its name does not tell."""
    delimiter: str | None = None
    """Between the cells of a CSV."""
    header: bool | None = None
    """Whether a CSV's first line names its columns."""

    def problems(self) -> Iterable[Problem]:
        if self.concurrent is not False and self.concurrent < 1:
            yield Problem("bad-value", "`concurrent` must be at least 1", "write true, false or a number", self.at)


@spec
class Policy(Spec):
    """The keys that a task and a whole workflow both take."""

    retry: RetrySpec | None = None
    timeout: Duration | None = None
    """For each try, waits included."""
    errors: list["Task"] = field(default_factory=list)
    """Tasks that run after the last try has failed. The failure stands."""
    finally_: list["Task"] = field(default_factory=list)
    """Tasks that run last, after a success or a failure."""
    enabled: bool = True
    """With false, a task is skipped, and a workflow refuses runs."""
    labels: dict[str, str] = field(default_factory=dict)
    """Put on the run, to find it by."""

    def policy_problems(self, at: Locate) -> Iterable[Problem]:
        if self.timeout == 0:
            yield Problem("bad-duration", "`timeout` leaves no time", "remove it for none", at(self.written, "timeout"))
        for tasks in filter(None, (self.errors, self.finally_)):
            from flowmill.tasks.siblings import sibling_problems

            yield from sibling_problems(tasks, at)


@spec
class Task(Policy):
    aliases: ClassVar[Mapping[str, str]] = {"when": "condition", "gate": "condition"}

    name: str
    """By default, a `prompt`, `mapping` or `workflow` task uses the definition of this name."""
    type: str = ""
    """One of the types below."""
    title: str = ""
    description: str = ""
    condition: Condition | None = None
    """The task is skipped if this is false."""
    continue_on_error: bool = False
    """After a failure the run goes on without the task's outputs, and ends as `warning`."""
    foreach: Foreach | None = None
    connector: ConnectorUse | None = None
    inputs: Expressions = field(default_factory=dict)
    """Evaluated over the state, then given to the task and merged into the state."""
    outputs: Expressions = field(default_factory=dict)
    """Evaluated with `$` as the task's result, then merged into the state."""
    next: Expression | None = None
    """The name of the task to go to, or `end`. It reads the state after `outputs`."""
    until: Condition | None = None
    """Repeat the task until this is true of the state."""
    interval: Duration = 1.0
    """Between the rounds of `until`."""
    needs: list[str] | str = ""
    """Among tasks that run side by side, those that must have ended first."""

    def needed(self) -> list[str]:
        return self.needs if isinstance(self.needs, list) else [self.needs] if self.needs else []

    def children(self) -> Sequence["Task"]:
        return ()

    def problems_at(self, at: Locate) -> Iterable[Problem]:
        return [*self.problems(), *self.policy_problems(at)]

    async def run(self, attempt: Attempt, scope: TaskScope) -> Any:
        """Do the work. The result, a plain value, is `$` in `outputs`."""
        raise NotImplementedError

    def getter(self, result: Any, scope: TaskScope) -> Getter | None:
        """What `$.get` is in `outputs`, if not the result's own `get`."""
        return None

    def references(self) -> Iterable[Reference]:
        return ()


def with_nested(tasks: Iterable[Task]) -> Iterator[Task]:
    """These tasks, and all within them: the tasks of groups, of `errors` and of `finally`."""
    for each in tasks:
        yield each
        yield from with_nested([*each.children(), *each.errors, *each.finally_])


def falling_back(result: Values, scope: TaskScope) -> Getter:
    """A `$.get` that reads the state where the result lacks the key."""
    state = scope.state
    return lambda key, default=None: result[key] if key in result else state.get(key, default)


T = TypeVar("T", bound=type[Task])
_types: dict[str, type[Task]] = {}


def task(name: str) -> Callable[[T], T]:
    """Register a task type. A plugin names its module under the entry point group `flowmill.tasks`."""

    def register(cls: T) -> T:
        _types[name] = cls
        return cls

    return register


def task_type(name: str) -> type[Task] | None:
    """Imports no more than it must: most runs use few types."""
    if name not in _types and name.isidentifier() and find_spec(f"{__package__}.{name}"):
        import_module(f"{__package__}.{name}")
    return _types.get(name) or task_types().get(name)


def task_types() -> Mapping[str, type[Task]]:
    from importlib.metadata import entry_points
    from pkgutil import iter_modules

    for module in iter_modules(import_module(__package__).__path__):
        import_module(f"{__package__}.{module.name}")
    for plugin in entry_points(group="flowmill.tasks"):
        plugin.load()
    return _types
