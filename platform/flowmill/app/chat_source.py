"""Works out, before a run, which prompt's reply will be its answer.

The definition is rehearsed: each prompt replies with a marker, the real expressions are evaluated, and whatever only
a real run could tell is unknown. A marker that comes out as the answer, unchanged, names the source.
"""

import string
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from flowmill.app.catalog import Catalog
from flowmill.app.chat_answer import pick_answer
from flowmill.app.chat_text import Field
from flowmill.app.chat_values import UNKNOWN, Opaque, Partial, Unknowable, View, settled
from flowmill.core.codec import Values
from flowmill.core.definition import Kind
from flowmill.core.plan import Node, Plan, Step
from flowmill.core.problem import FlowmillError
from flowmill.formats.workflow import spec_of
from flowmill.formats.workflow.specs import Agent, Workflow
from flowmill.tasks.base import Getter, Task
from flowmill.tasks.expression import ExpressionTask
from flowmill.tasks.mapping import MappingTask
from flowmill.tasks.prompt import PromptTask
from flowmill.tasks.workflow import WorkflowTask

LONG = 50_000
"""A marker this long shows an expression that cuts text short."""
MOST_CALLS = 200

Found = dict[tuple[Kind, str], Any]


class Source(NamedTuple):
    task: tuple[str, str]
    """The name of the run, and the prompt task's path in it."""
    field: Field
    """Where the answer is in a JSON reply. Empty if the whole reply is the answer."""
    trimmed: bool = False


async def find_source(catalog: Catalog, plan: Plan) -> Source | None:
    """None unless it is certain that, if the prompt runs and all goes well, its text is the answer."""
    found: Found = {(plan.kind, plan.name): plan}
    plans = [plan]
    for each in plans:
        for kind, name, *_ in each.root.task.references():
            if (kind, name) in found:
                continue
            if kind in ("workflow", "agent"):
                with suppress(FlowmillError):  # the run will say what is wrong, if it gets that far
                    found[kind, name] = await catalog.plan(kind, name, plan.version)
                    plans.append(found[kind, name])
            elif kind in ("prompt", "mapping") and (definition := await catalog.find(kind, name, plan.version)):
                found[kind, name] = spec_of(definition)
    # Whatever an expression looks for in a text, or takes out of it, is written in a definition. One marker holds all
    # of that and the other none, so an expression that depends on the text cannot pass both through.
    specs = [each.root.task if isinstance(each, Plan) else each for each in found.values()]
    everything = string.printable + "".join({spec.definition.source for spec in specs})
    short, long = (Rehearsal(found, filler).source(plan) for filler in ("", everything.ljust(LONG, ".")))
    return short if short == long else None


def _is_steered(task: Task) -> bool:
    """Whether it runs tasks in an order, or on a state, that the rehearsal does not follow."""
    return bool(
        task.next
        or task.until
        or task.errors
        or task.finally_
        or task.children()
        or (isinstance(task, WorkflowTask) and task.config.written)
    )


@dataclass(frozen=True, slots=True)
class Marker:
    source: Source
    number: int
    conditions: frozenset[str]
    """Those that held, if its prompt ran."""


class Rehearsal:
    def __init__(self, found: Found, filler: str) -> None:
        self._found = found
        self._filler = filler
        self._markers: dict[str, Marker] = {}
        self._calls: Counter[str] = Counter()
        self._stack: list[Plan] = []
        self._conditions: frozenset[str] = frozenset()

    def source(self, plan: Plan) -> Source | None:
        try:
            outputs = self._run(plan, None)
            answer = pick_answer(outputs)
        except Unknowable:
            return None
        marker = self._markers.get(answer) if isinstance(answer, str) else None
        # The events of two runs of one workflow look alike.
        return marker.source if marker and self._calls[marker.source.task[0]] == 1 else None

    def _run(self, plan: Plan, given: Values | None) -> Partial:
        """The outputs. `given` is None for the user's own inputs."""
        self._calls[plan.name] += 1
        if any(plan is above for above in self._stack) or self._calls.total() > MOST_CALLS:
            raise Unknowable
        runnable = plan.root.task
        declared = runnable.inputs if isinstance(runnable, Workflow) else runnable.context_agent
        unknown: dict[str, Any] = {}
        if isinstance(runnable, Workflow):
            # Such a run may say things twice, or take back what it has said.
            if runnable.retry or runnable.schema.outputs:
                raise Unknowable
            unknown = dict.fromkeys([*runnable.first_state(), *runnable.keep], UNKNOWN)
        if given is not None:
            given = {**given, **unknown}
        if given is None:
            state = Partial(dict.fromkeys(("messages", *declared, *unknown), UNKNOWN))
        else:
            state = Partial(given).plus(View(Partial(given)).declared(declared))
        if isinstance(runnable, Agent):
            state = Partial(runnable.first_state()).plus(state)
        self._stack.append(plan)
        for node in plan.root.children:
            state = self._step(plan, node, state)
        self._stack.pop()
        if isinstance(runnable, Workflow):
            return View(state).evaluate(runnable.outputs, state)
        written = {key for step in runnable.body() for key in step.outputs}
        said = {"messages", *declared} - written if given is None else ()
        return Partial({key: value for key, value in state.items() if key not in said})

    def _step(self, plan: Plan, node: Node, state: Partial) -> Partial:
        task: Task = node.task
        if not task.enabled:
            return state
        if _is_steered(task):
            raise Unknowable
        inputs = View(state).evaluate(task.inputs, state)
        is_agent = isinstance(plan.root.task, Agent)
        seen = state if is_agent else state.plus(inputs)
        runs = settled(lambda: task.condition is None or bool(task.condition(seen, View(seen))))
        if runs is False:
            return seen
        before, outer = len(self._markers), self._conditions
        if task.condition:
            self._conditions = outer | {task.condition.source}
        result, get = self._result(plan, node, seen, state.plus(inputs) if is_agent else inputs)
        outputs = View(seen).evaluate(task.outputs, result, get)
        self._conditions = outer
        if not isinstance(node, Step) or task.retry:
            return seen.plus(dict.fromkeys(task.outputs, UNKNOWN))
        if runs is True and not task.continue_on_error:
            return seen.plus(outputs)

        def is_implied(marker: Marker) -> bool:
            """Whether this task ran, given that the marker's prompt did."""
            same_condition = task.condition is not None and task.condition.source in marker.conditions
            return marker.number >= before or (same_condition and not task.continue_on_error)

        return seen.plus(
            {
                key: value if value == dict.get(seen, key) or any(map(is_implied, self._within(value))) else UNKNOWN
                for key, value in outputs.items()
            }
        )

    def _result(self, plan: Plan, node: Node, state: Partial, inputs: Partial) -> tuple[Any, Getter | None]:
        """`$` and `$.get` in the task's outputs."""
        task, view = node.task, View(state)
        result: Any = Opaque()
        if isinstance(task, PromptTask):
            return self._reply((plan.name, node.name), task)
        if isinstance(task, WorkflowTask) and (child := self._found.get(task.target()[:2])):
            result = self._run(child, inputs)
        elif isinstance(task, MappingTask):
            mapping = self._found.get(("mapping", task.config.mapping or task.name))
            result = view.evaluate(mapping.outputs, state) if mapping else inputs
        elif isinstance(task, ExpressionTask):
            result = {}
        return result, None if isinstance(result, Opaque) else task.getter(result, view)

    def _reply(self, where: tuple[str, str], task: PromptTask) -> tuple[Any, Getter | None]:
        prompt = self._found.get(("prompt", (task.prompt or task).name))
        if prompt and prompt.schema is not None:
            sample = self._sample(where, (), prompt.schema)
            return Opaque() if sample is UNKNOWN else sample, None
        text = self._mark(Source(where, ()))
        envelope = task.getter(text, View(Partial()))  # type: ignore[arg-type]
        assert envelope
        # Any other key is looked up in the reply, read as JSON.
        return text, lambda key, default=None: envelope(key) or self._mark(Source(where, (key,)))

    def _sample(self, where: tuple[str, str], field: Field, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return UNKNOWN
        if isinstance(properties := schema.get("properties"), dict):
            return Partial({key: self._sample(where, (*field, key), each) for key, each in properties.items()})
        if field and "items" in schema:
            return [self._sample(where, (*field, 0), schema["items"]), UNKNOWN]
        is_text = schema.get("type") in ("string", ["string", "null"]) and "enum" not in schema
        return self._mark(Source(where, field)) if field and is_text else UNKNOWN

    def _mark(self, source: Source) -> str:
        number = len(self._markers)
        text = f" \n Reply {number}{self._filler}. \n "
        self._markers[text] = Marker(source, number, self._conditions)
        self._markers[text.strip()] = Marker(source._replace(trimmed=True), number, self._conditions)
        return text

    def _within(self, value: Any) -> Iterable[Marker]:
        if isinstance(value, str) and value in self._markers:
            yield self._markers[value]
        elif type(value) in (dict, list, Partial):
            for item in value.values() if isinstance(value, dict) else value:
                yield from self._within(item)
