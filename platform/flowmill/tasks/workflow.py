"""The `workflow` task: another workflow as a child run."""

from collections.abc import Iterable
from dataclasses import field, replace
from typing import Any, Literal

from flowmill.access.rights import BATCH_WORKFLOW
from flowmill.core.problem import FlowmillError, NotFound, Problem
from flowmill.core.run import Run, State
from flowmill.engine.attempt import Attempt
from flowmill.tasks.base import Task, TaskScope, task
from flowmill.tasks.spec import Reference, Spec, Text, spec


@spec
class WorkflowUse(Spec):
    name: str


@spec
class WorkflowConfig(Spec):
    revision: Text | None = None
    """Run this revision of it."""
    wait: bool = True
    """With false, the run goes its own way, and the result is its `run-id`."""
    inherit: list[Literal["state", "labels"]] | Literal["state", "labels"] | None = None
    """What the child gets of this run, besides the task's `inputs`."""

    def inherits(self, what: str) -> bool:
        return what in self.inherit if isinstance(self.inherit, list) else what == self.inherit


@task("workflow")
@spec
class WorkflowTask(Task):
    """Run the workflow `workflow.name`, or else the one of the task's name, with the task's inputs.

    Example:
        type: workflow
        name: summarise
        workflow: {name: summarise-article}
        inputs: {article: "$.get('text')"}
        outputs: {summary: "$.get('summary')"}
    """

    workflow: WorkflowUse | None = None
    """The workflow to run, if it is not the one of the task's name."""
    config: WorkflowConfig = field(default_factory=WorkflowConfig)

    def target(self) -> Reference:
        return Reference("workflow", (self.workflow or self).name, self.at)

    def references(self) -> Iterable[Reference]:
        yield self.target()

    async def run(self, attempt: Attempt, scope: TaskScope) -> Any:
        kind, name, *_ = self.target()
        config, (inputs, inherited) = self.config, scope.child_call()
        if config.inherits("state"):
            inputs = {**scope.state, **inputs}
        labels = _handed_down(attempt.run.labels) if config.inherits("labels") else None
        version = await self._version(attempt, scope) if config.revision else None
        if not config.wait:
            return {"run-id": await attempt.start_run(kind, name, inputs, inherited, labels=labels, version=version)}
        child = await attempt.run_child(kind, name, inputs, inherited, labels=labels, version=version)
        error = error_for_caller(child)
        if child.state is State.WARNING:
            attempt.warn(error)
        elif error:
            raise FlowmillError(error.code, error.cause, error.fix, error.at)
        if not child.state.ok:
            raise FlowmillError("child-cancelled", f"its run {child.id} was cancelled")
        return child.outputs

    async def _version(self, attempt: Attempt, scope: TaskScope) -> int | None:
        """Of the catalog, at which the child had the revision asked for."""
        assert self.config.revision
        (kind, name, *_), definitions = self.target(), scope.services.store.definitions
        revision = self.config.revision(scope.state, scope)
        usual = await definitions.get(kind, name, attempt.run.version)
        if revision is None or (usual and str(usual.revision) == str(revision)):
            return None
        is_number = str(revision).isdecimal() and len(str(revision)) < 10
        if is_number and (version := await definitions.version_of(kind, name, int(revision))):
            return version
        cause = f"{name!r} has no revision {revision!r:.40}"
        raise NotFound("unknown-revision", cause, "`flowmill definitions` lists revisions", self.config.revision.at)


def error_for_caller(run: Run) -> Problem | None:
    """Nobody wrote the file and task of the built-in batch workflow, so an error does not point there."""
    if run.name != BATCH_WORKFLOW or not (error := run.error):
        return run.error
    at = None if error.at and error.at.file.endswith(f"{BATCH_WORKFLOW}.yml") else error.at
    return replace(error, cause=error.cause.removeprefix("task 'batch' failed: "), at=at)


def _handed_down(labels: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in labels.items() if key != "namespace" and not key.startswith("system.")}
