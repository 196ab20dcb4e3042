"""Tasks that run another flow: once, or once for each batch of a file's lines."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar

from flowmill.core.codec import Values
from flowmill.core.plan import Loop, Node, Sequence, Step
from flowmill.core.problem import FlowmillError, NotFound, Problem
from flowmill.core.run import Run, State
from flowmill.engine import records
from flowmill.engine.attempt import Attempt
from flowmill.engine.outcome import Killed
from flowmill.files.splitting import parse_size
from flowmill.formats.flow.base import Context, Dynamic, FlowContainer, FlowScope, FlowTask, Spec, Text, flow_task, spec
from flowmill.formats.flow.execution import execution_of, state_of
from flowmill.formats.flow.labels import label_map
from flowmill.formats.flow.names import CORRELATION, execution_names, labels_of
from flowmill.formats.flow.scope import HIDDEN, TRIGGER
from flowmill.tasks.spec import Reference

if TYPE_CHECKING:
    from flowmill.formats.flow.compiler import Builder
    from flowmill.formats.flow.specs import Flow

BATCHES_AT_ONCE = 256


@spec
class Call(FlowTask):
    namespace: Text
    flow_id: Text
    revision: int | None = None
    inputs: Dynamic | None = None
    labels: Dynamic | None = None
    inherit_labels: bool = False
    wait: bool = True
    transmit_failed: bool = True
    outputs: Dynamic | None = None

    def references(self) -> Iterable[Reference]:
        if all(part and part.is_constant for part in (self.namespace, self.flow_id)):
            yield Reference("flow", f"{self.namespace.tree}/{self.flow_id.tree}", self.flow_id.at or self.at)

    def problems_in(self, flow: "Flow") -> Iterable[Problem]:
        if (self.written.get("namespace"), self.written.get("flowId")) == (flow.namespace, flow.id):
            yield Problem("cycle", f"{self.id!r} calls the flow that it is in", "name another flow", self.at)
        if self.inputs and not isinstance(self.inputs.written, dict):
            yield Problem("wrong-type", "`inputs` must be a map", "write `name: value`", self.inputs.at)

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        name = f"{await scope.text(self.namespace)}/{await scope.text(self.flow_id)}"
        caller = {"executionId": scope.run.id, "namespace": scope.namespace, "flowId": scope.flow.id}
        variables = caller | {"flowRevision": scope.run.revision}
        call: Values = {
            "inputs": await scope.render(self.inputs) or {},
            "inherited": {TRIGGER: {"id": self.id, "type": self.type, "variables": variables}},
            "labels": await self._labels(scope),
            "version": await self._version(name, scope),
        }
        if not self.wait:
            return {"executionId": await attempt.start_run("flow", name, **call)}
        child = await attempt.run_child("flow", name, **call)
        outputs = {"executionId": child.id, "state": state_of(child), "outputs": child.outputs}
        scope.keep(outputs)
        if self.outputs:
            outputs = outputs | {"outputs": await self._rendered_in(child, scope)}
            scope.keep(outputs)
        if self.transmit_failed:
            _pass_up(child, attempt)
        return outputs

    async def _labels(self, scope: FlowScope) -> dict[str, str]:
        own = labels_of(scope.run)
        inherited = {key: value for key, value in own.items() if self.inherit_labels and not key.startswith("system.")}
        return {**inherited, CORRELATION: own[CORRELATION], **label_map(await scope.render(self.labels), self.at)}

    async def _version(self, name: str, scope: FlowScope) -> int | None:
        if self.revision is None:
            return None
        definitions, fits_store = scope.services.store.definitions, 0 < self.revision < 2**63
        if fits_store and (version := await definitions.version_of("flow", name, self.revision)):
            return version
        raise NotFound("unknown-revision", f"the flow {name!r} has no revision {self.revision}", "remove `revision`")

    async def _rendered_in(self, child: Run, scope: FlowScope) -> Any:
        services = scope.services
        runs, flow = services.store.runs, await services.look_up("flow", child.name, child.version)
        journal = await records.load(runs, services.secrets.redactor, child.id, await runs.entries(child.id))
        names = execution_names(flow, services, execution_of(flow, child, journal))
        return await Context(flow, services, names).render(self.outputs)


def _pass_up(child: Run, attempt: Attempt) -> None:
    if child.state is State.WARNING:
        attempt.warn()
    elif child.state is State.CANCELLED and not child.error:
        raise Killed("subflow-killed", f"the run {child.id} of {child.name!r} was killed")
    elif not child.state.ok:
        cause = f"the flow {child.name!r} ended as {state_of(child)}: {child.error and child.error.cause}"
        raise FlowmillError("subflow-failed", cause, f"flowmill runs show {child.id}")


@flow_task("core.flow.Subflow")
@spec
class Subflow(Call):
    pass


@spec
class Batch(Spec):
    bytes: Text | None = None
    partitions: Text | None = None
    rows: Text | None = None
    separator: str = "\n"

    async def cut(self, scope: FlowScope) -> Values:
        """As `Storage.split` takes it."""
        if self.bytes:
            return {"size": parse_size(await scope.text(self.bytes))}
        key, count = ("partitions", self.partitions) if self.partitions else ("rows", self.rows)
        text = (await scope.text(count)).strip() if count else "1"
        if not (text.isdecimal() and int(text)):
            raise FlowmillError("bad-value", f"`{key}` cannot be {text[:60]!r}", "write 1 or more", self.at)
        return {key: int(text)}


@spec
class Part(FlowTask):
    """One of the task runs that a ForEachItem adds."""

    lends_item: ClassVar[bool] = True


@spec
class Batches(Part):
    """Counts how the batches ended."""

    loop: str
    """The name of the hidden loop over them."""

    def ended(self, scope: FlowScope) -> list[Values]:
        return [each for each in scope.shared.batches.get((self.loop, *scope.loop_values), ()) if each]

    def outputs_on_failure(self, scope: FlowScope) -> Values | None:
        states = Counter(each.get("state", "SUCCESS") for each in self.ended(scope))
        return {"numberOfBatches": states.total(), "iterations": dict(states)} if states else None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values | None:
        return self.outputs_on_failure(scope)


@flow_task("core.flow.ForEachItem")
@spec
class ForEachItem(Call, FlowContainer):
    lends_item: ClassVar[bool] = True

    items: Text
    batch: Batch = field(default_factory=Batch)

    def node(self, build: "Builder") -> Node:
        def part(name: str) -> Values:
            task = Part(id=name, type=self.type, at=self.at, written=self.written)
            return {"name": name, "task": task, "at": self.at}

        hidden = HIDDEN + self.id
        batches = Batches(id=f"{self.id}_items", type=self.type, loop=hidden, written=self.written)
        retry = build.retry.policy() if build.retry else None
        body = build.leaf(Step(**part(hidden), work=self.run, retry=retry, on_failure="continue"))

        async def merge(attempt: Attempt, scope: FlowScope) -> Values | None:
            rows = [each["outputs"] for each in batches.ended(scope) if each.get("outputs")]
            return {"subflowOutputs": await scope.storage.put_rows("outputs.ion", rows)} if rows else None

        loop = Loop(**part(hidden), body=body, items=self._batches, concurrency=BATCHES_AT_ONCE)
        children = (
            build.leaf(Step(**part(f"{self.id}_split"), work=self._split)),
            Sequence(name=batches.id, task=batches, at=self.at, children=(loop,), after=batches.run),
            build.leaf(Step(**part(f"{self.id}_merge"), work=merge)),
        )
        return Sequence(**build.policy(self), children=children)

    async def _split(self, attempt: Attempt, scope: FlowScope) -> Values:
        uri, cut = await scope.text(self.items), await self.batch.cut(scope)
        return {"splits": await scope.storage.split(uri, separator=self.batch.separator, **cut)}

    async def _batches(self, attempt: Attempt, scope: FlowScope) -> list[str]:
        splits: list[str] = scope.of_this_item(scope.shared.outputs[f"{self.id}_split"])["splits"]
        return splits
