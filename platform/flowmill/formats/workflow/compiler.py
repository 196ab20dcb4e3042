"""From a workflow, agent or skill to the engine's plan."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal

from flowmill.core.codec import Values
from flowmill.core.definition import Kind
from flowmill.core.ids import derived_id
from flowmill.core.plan import Lane, Loop, Node, Scope, Sequence, Step
from flowmill.core.problem import FlowmillError
from flowmill.core.run import Run
from flowmill.engine.attempt import Attempt
from flowmill.formats.workflow.scope import AgentScope, Setting, WorkflowScope
from flowmill.formats.workflow.specs import Runnable, Workflow
from flowmill.tasks.base import Foreach, Services, Task
from flowmill.tasks.spec import Named

VARIABLES = "context-variables"
# These have a meaning in a record's path.
PATH_MARKS = str.maketrans({mark: f"%{ord(mark):02X}" for mark in "%/[]#"})


def compile_root(runnable: Runnable, concurrency: int) -> Sequence:
    """`concurrency` is what `concurrent: true` means."""
    seen: Counter[str] = Counter()
    children = []
    for task in runnable.steps():
        name = task.name.translate(PATH_MARKS) or task.type
        seen[name] += 1
        children.append(_node(task, name if seen[name] == 1 else f"{name}#{seen[name]}", runnable, concurrency))
    return Sequence(name=runnable.name, task=runnable, at=runnable.at, children=tuple(children))


def scope_opener(
    runnable: Runnable,
    linked: Mapping[tuple[Kind, str], Named],
    services: Services,
    secrets: Mapping[str, str | None],
) -> Callable[[Run, Values, Values], Scope]:
    """`linked` holds the definitions that its tasks use. `secrets` is read as each run starts."""
    own = runnable.settings()
    connectors = {name: found.settings() for (kind, name), found in linked.items() if kind == "connector"}  # type: ignore[attr-defined]

    def open_scope(run: Run, inputs: Values, inherited: Values) -> Scope:
        above = inherited.get(VARIABLES, [])
        if isinstance(runnable, Workflow):
            return WorkflowScope(
                Setting(run, services, linked, secrets, [connectors, *above, own], inherited, {}), inputs
            )
        below = {**inherited, VARIABLES: [*above, own]} if own else inherited
        return AgentScope(Setting(run, services, linked, secrets, [*above, own], below, {}), inputs)

    return open_scope


def thread_lane(inputs: Values) -> Lane | None:
    """Turns of one conversation each read the thread and write it back, so two at once would lose a message."""
    thread = inputs.get("thread_id")
    return Lane(derived_id("thread", str(thread)), for_children=False) if thread else None


def _node(task: Task, name: str, runnable: Runnable, concurrency: int) -> Node:
    on_failure: Literal["stop", "warn", "continue"] = "stop" if isinstance(runnable, Workflow) else "continue"
    if task.continue_on_error:
        on_failure = "warn"
    step = Step(name=name, task=task, at=task.at, on_failure=on_failure, work=task.run)
    if not (foreach := task.foreach):
        return step
    return Loop(
        name=name,
        task=task,
        at=task.at,
        on_failure=on_failure,
        body=step,
        items=partial(_items, foreach),
        concurrency=concurrency if foreach.concurrent is True else foreach.concurrent or 1,
    )


async def _items(foreach: Foreach, attempt: Attempt, scope: WorkflowScope) -> list[Any]:
    items = foreach.value(scope.state, scope)
    if not isinstance(items, list | tuple | None):
        cause = f"`foreach.value` gave a {type(items).__name__}, not a list"
        raise FlowmillError("not-a-list", cause, "put one item in [brackets], or use list(...)", foreach.value.at)
    limit = foreach.limit(scope.state, scope) if foreach.limit else None
    if limit is not None and (type(limit) is not int or limit < 0):
        raise FlowmillError("bad-value", "`foreach.limit` is not a count", "write a whole number", foreach.at)
    return list(items or ())[:limit]
