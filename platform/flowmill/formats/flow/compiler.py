"""From a flow to the engine's plan."""

from collections.abc import Awaitable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from flowmill.core.codec import Values
from flowmill.core.ids import derived_id
from flowmill.core.plan import Lane, Loop, Node, Plan, Repeat, Sequence, Step, Work
from flowmill.core.problem import Conflict, FlowmillError, refuse_errors
from flowmill.core.run import Run
from flowmill.engine.attempt import Attempt
from flowmill.engine.outcome import Skip
from flowmill.formats.flow.base import FlowTask
from flowmill.formats.flow.inputs import admit, typed
from flowmill.formats.flow.late import has_late, settled, unsettled
from flowmill.formats.flow.listeners import afterwards
from flowmill.formats.flow.names import flow_names
from flowmill.formats.flow.retry import FlowRetry
from flowmill.formats.flow.scope import TRIGGER, FlowScope, Shared, has_successor
from flowmill.formats.flow.services import FlowServices
from flowmill.formats.flow.specs import Flow
from flowmill.formats.flow.uploads import check_files, project_paths, with_files_stored


@dataclass(frozen=True, slots=True)
class Builder:
    """What a task needs to make its node."""

    flow: Flow
    retry: FlowRetry | None
    """That of the task, else of its nearest ancestor that has one, else of the flow."""
    is_closing: bool = False
    """Whether the task follows the flow's own, so that no SLA holds it back."""
    is_last_resort: bool = False
    """Whether the task is among the flow's `errors`, which wait for the last of its runs to fail."""

    def policy(self, task: FlowTask) -> Values:
        """The fields that every node has. Only a leaf is tried again."""
        return {
            "name": task.id,
            "task": task,
            "at": task.at,
            "on_failure": "warn" if task.allow_failure else "stop",
            "on_warning": "clear" if task.allow_warning else "keep",
            "retry": self.retry.policy() if self.retry and not task.is_container else None,
            "timeout": task.timeout,
            "errors": self.nodes(getattr(task, "errors", ())),
            "cleanup": replace(self, is_closing=True).nodes(getattr(task, "finally_", ())),
        }

    def children(self, task: Any) -> tuple[Node, ...]:
        return self.nodes(task.tasks)

    def nodes(self, tasks: Iterable[FlowTask]) -> tuple[Node, ...]:
        return tuple(self.node(task) for task in tasks if not task.disabled)

    def node(self, task: FlowTask) -> Node:
        retry = task.retry or self.retry
        if not (has_late(retry) or has_late(task if task.is_container else task.timeout)):
            return self._made(task, retry)
        return replace(self._made(unsettled(task), None), late=partial(self._settled, task))

    async def _settled(self, task: FlowTask, scope: FlowScope, path: str) -> Node:
        """The task's node, once the templates among its limits and times have been rendered."""
        retry, context = task.retry or self.retry, scope.at(task, path)
        try:
            retry = retry and await settled(retry, context)
            refuse_errors(list(retry.problems()) if retry else [])
            return self._made(await settled(task, context, None if task.is_container else ["timeout"]), retry)
        except FlowmillError as error:
            return self._made(unsettled(task), None, partial(_raise, error))

    def _made(self, task: FlowTask, retry: FlowRetry | None, instead: Work | None = None) -> Node:
        """`instead` takes the place of its first work."""
        node = task.node(replace(self, retry=retry))
        if isinstance(node, Step):
            return self.leaf(replace(node, work=instead or node.work))
        if isinstance(node, Loop):
            return replace(node, items=self._first(task, instead or node.items))
        assert isinstance(node, Sequence)
        if isinstance(node, Repeat):
            node = replace(node, until=_last(node.until))
        first = instead or node.before
        before = self._first(task, first or _nothing) if first or task.run_if or self.is_last_resort else None
        return replace(node, before=before, after=node.after and _last(node.after))

    def leaf(self, step: Step) -> Step:
        return replace(step, work=self._first(step.task, step.work))

    def _first(self, task: FlowTask, work: Work) -> Work:
        """A node's first work, with what comes before it."""
        assertions = [each for each in self.flow.sla if each.assert_ and not self.is_closing]

        def plain(attempt: Attempt, scope: FlowScope) -> Awaitable[Any]:
            scope.attempt = attempt
            return work(attempt, scope)

        async def guarded(attempt: Attempt, scope: FlowScope) -> Any:
            scope.attempt = attempt
            if self.is_last_resort and has_successor(attempt):
                raise Skip
            for agreement in assertions:
                await agreement.check(attempt, scope)
            # A task that was under way at a crash has passed its condition.
            was_under_way = attempt.earlier and not attempt.earlier.state.finished
            if task.run_if and not was_under_way and not await scope.holds(task.run_if):
                raise Skip
            return await work(attempt, scope)

        return guarded if assertions or task.run_if or self.is_last_resort else plain


def compile_flow(flow: Flow, services: FlowServices, version: int) -> Plan:
    build, names, guard = Builder(flow, flow.retry), flow_names(flow, services), services.secrets.redactor.guard
    has_files = any(each.type == "FILE" for each in flow.inputs)
    limits = [each.duration for each in flow.sla if each.duration is not None and each.behavior != "NONE"]
    closing = replace(build, is_closing=True)
    root = Sequence(
        name=flow.id,
        task=flow,
        at=flow.at,
        children=build.nodes(flow.tasks),
        errors=replace(closing, is_last_resort=True).nodes(flow.errors),
        cleanup=closing.nodes(flow.finally_),
        afterwards=afterwards(flow, replace(closing, retry=None)),
        before=_begin if has_files or flow.sla else None,
        after=_last(_finish) if flow.outputs or flow.sla else None,
        timeout=min(limits if flow.timeout is None else [*limits, flow.timeout], default=None),
    )
    lane = None
    if limit := flow.concurrency:
        excess: Any = limit.behavior.lower()
        lane = Lane(derived_id("flow", flow.name), limit.limit, excess)

    def open_scope(run: Run, inputs: Values, inherited: Values) -> FlowScope:
        trigger = {TRIGGER: inherited[TRIGGER].get("variables") or {}} if inherited.get(TRIGGER) else {}
        return FlowScope(flow, services, run, Shared({**names, "inputs": inputs, **trigger}))

    def admit_run(given: Values) -> Values:
        if flow.disabled:
            raise Conflict("flow-disabled", f"the flow {flow.name!r} is disabled", "remove `disabled: true`", flow.at)
        values = admit(flow.inputs, given, guard)
        check_files(flow.inputs, values, services.settings)
        return values

    revision, queue = flow.definition.revision, flow.worker_group.queue if flow.worker_group else ""
    plan = Plan("flow", flow.name, revision, version, root, open_scope, lambda _: lane, flow.labels, admit=admit_run)
    return replace(plan, queue=queue)


def _last(work: Work) -> Work:
    return lambda attempt, scope: work(attempt, scope.of_container(attempt))


async def _nothing(attempt: Attempt, scope: FlowScope) -> None:
    pass


async def _raise(error: FlowmillError, attempt: Attempt, scope: FlowScope) -> None:
    raise error


async def _begin(attempt: Attempt, scope: FlowScope) -> Values | None:
    """Gives the inputs, if storing files has changed them."""
    scope.attempt, given = attempt, scope.names["inputs"]
    for agreement in scope.flow.sla:
        await agreement.check(attempt, scope)
    if paths := project_paths(scope.flow.inputs, given, scope.services.settings):
        from flowmill.tasks.places import admit_places

        await admit_places(attempt, scope.services, scope.flow.at, paths)
    stored = await with_files_stored(scope.flow.inputs, given, scope)
    return None if stored is given else stored


async def _finish(attempt: Attempt, scope: FlowScope) -> Values:
    for agreement in scope.flow.sla:
        await agreement.check(attempt, scope)
    outputs = {}
    for output in scope.flow.outputs:
        try:
            outputs[output.id] = typed(output.type, await scope.render(output.value))
        except (ValueError, FlowmillError) as error:
            if not output.required:
                outputs[output.id] = None
            elif isinstance(error, FlowmillError):
                raise
            else:
                cause = f"the output {output.id!r} is not a valid {output.type}: {error}"
                raise FlowmillError("bad-output", cause, "correct its `value` or its `type`", output.at) from None
    return outputs
