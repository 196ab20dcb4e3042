"""From a workflow, agent or skill to the engine's plan."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from flowmill.access.redaction import Redactor
from flowmill.core.codec import Values
from flowmill.core.definition import Kind
from flowmill.core.ids import derived_id
from flowmill.core.namespaces import lineage
from flowmill.core.plan import VARIABLES, Lane, Plan, Scope, Sequence
from flowmill.core.run import Run
from flowmill.formats.workflow.agent_scope import AgentScope
from flowmill.formats.workflow.nodes import Builder
from flowmill.formats.workflow.scope import Setting, WorkflowScope
from flowmill.formats.workflow.specs import Runnable, Workflow
from flowmill.tasks.base import Services
from flowmill.tasks.spec import Named

NAMESPACE = "namespace"
READS_COUNT = r"""\$\.run(?!(?:\[|\.get\()\\*['"]+(?!number|previous)\w)"""
"""Counting a run takes a commit, so it is done only where the count may be read."""

Linked = Mapping[tuple[Kind, str], Named]


def compile_plan(
    runnable: Runnable,
    version: int,
    linked: Linked,
    services: Services,
    secrets: Mapping[str, str | None],
    redactor: Redactor,
) -> Plan:
    """`linked` holds the definitions that its tasks use. `secrets` is read as each run starts."""
    definition, builder = runnable.definition, Builder(services.settings.foreach_concurrency)
    children = builder.nodes(runnable.body(), "stop" if isinstance(runnable, Workflow) else "continue")
    root = Sequence(name=runnable.name, task=runnable, at=runnable.at, children=children)
    texts = [repr(each.written) for each in (runnable, *linked.values())]
    is_counted = any("$.run" in text and re.search(READS_COUNT, text) for text in texts)
    if is_counted or (isinstance(runnable, Workflow) and runnable.has_ends()):
        from flowmill.formats.workflow.ends import begin

        root = replace(root, before=partial(begin, runnable, redactor, is_counted))
    opener = _scope_opener(runnable, linked, services, secrets)
    plan = Plan(definition.kind, runnable.name, definition.revision, version, root, opener, thread_lane)
    plan = replace(plan, queue=runnable.queue, labels={NAMESPACE: runnable.namespace} if runnable.namespace else {})
    if isinstance(runnable, Workflow):
        runnable.context = _namespace_context(runnable.namespace, services.settings.namespaces) | runnable.context
        root, labels = replace(root, **builder.policy(runnable)), {**runnable.labels, **plan.labels}
        plan = _with_ends(replace(plan, root=root, labels=labels), runnable, redactor)
    return _shortened(plan, services.settings.short_seconds) if runnable.process_class == "short" else plan


def thread_lane(inputs: Values) -> Lane | None:
    """Turns of one conversation each read the thread and write it back, so two at once would lose a message."""
    thread = inputs.get("thread_id")
    return Lane(derived_id("thread", str(thread)), for_children=False) if thread else None


def _shortened(plan: Plan, seconds: float) -> Plan:
    return replace(plan, root=replace(plan.root, timeout=min(plan.root.timeout or seconds, seconds)), is_short=True)


def _with_ends(plan: Plan, workflow: Workflow, redactor: Redactor) -> Plan:
    if not (workflow.has_ends() or workflow.concurrency):
        return plan
    from flowmill.formats.workflow import ends

    if workflow.keep or workflow.concurrency:
        plan = replace(plan, lane=partial(ends.lane, workflow))
    if not workflow.has_ends():
        return plan
    root = replace(plan.root, after=partial(ends.finish, workflow, redactor))
    return replace(plan, root=root, admit=partial(ends.admit, workflow, redactor))


def _namespace_context(namespace: str, namespaces: Mapping[str, Mapping[str, Mapping[str, object]]]) -> Values:
    """`shop.eu` has the context of `shop` too, under its own."""
    context: Values = {}
    for each in reversed(lineage(namespace)):
        context |= namespaces.get(each, {}).get("context") or {}
    return context


def _scope_opener(
    runnable: Runnable, linked: Linked, services: Services, secrets: Mapping[str, str | None]
) -> Callable[[Run, Values, Values], Scope]:
    own = runnable.settings()
    connectors = {name: found.settings() for (kind, name), found in linked.items() if kind == "connector"}  # type: ignore[attr-defined]

    def open_scope(run: Run, inputs: Values, inherited: Values) -> Scope:
        above = inherited.get(VARIABLES, [])
        shared = run, runnable, inputs, services, linked, secrets
        if isinstance(runnable, Workflow):
            return WorkflowScope(Setting(*shared, [connectors, *above, own], inherited, {}), inputs)
        below = {**inherited, VARIABLES: [*above, own]} if own else inherited
        return AgentScope(Setting(*shared, [*above, own], below, {}), inputs)

    return open_scope
