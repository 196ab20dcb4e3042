"""Tasks that steer from outside: end another run's pause, or switch a trigger."""

from collections.abc import Mapping
from typing import Any

from flowmill.access.roster import Reach
from flowmill.core.codec import Values
from flowmill.core.problem import Conflict, Denied, NotFound, nearest
from flowmill.core.run import Run, State
from flowmill.engine import records
from flowmill.engine.attempt import Attempt
from flowmill.engine.history import QUESTION, History
from flowmill.formats.flow.base import Dynamic, FlowScope, FlowTask, Text, flow_task, spec
from flowmill.formats.flow.inputs import admit
from flowmill.formats.flow.services import FlowServices
from flowmill.tasks.outsiders import outsider_of


async def pause_key(run: Run, given: Mapping[str, Any], services: FlowServices, *, by_editor: bool) -> str:
    """The key under which `given` ends the first Pause that the run waits in. Raises unless it fits `onResume`."""
    runs, redactor = services.store.runs, services.secrets.redactor
    journal = [] if run.state.finished else await records.load(runs, redactor, run.id, await runs.entries(run.id))
    for past in History(journal).tasks.values():
        question = (past.record.details or {}).get(QUESTION)
        if question and past.record.state is State.PAUSED and await runs.letter(run.id, question["key"]) is None:
            await check_resume(run, question, given, services, by_editor=by_editor)
            return str(question["key"])
    raise Conflict("not-paused", f"run {run.id} is not waiting in a Pause", f"flowmill runs show {run.id}")


async def check_resume(
    run: Run, question: Values, given: Mapping[str, Any], services: FlowServices, *, by_editor: bool
) -> None:
    """Raises unless `given` fits the `onResume` of the Pause that asks."""
    from flowmill.formats.flow.files import flow_of
    from flowmill.formats.flow.uploads import project_paths

    definition = await services.store.definitions.get("flow", run.name, run.version)
    assert definition
    pause: Any = next(task for task in flow_of(definition).all_tasks() if task.id == question["task"])
    values = admit(pause.on_resume, given, services.secrets.redactor.guard)
    if not by_editor and project_paths(pause.on_resume, values, services.settings):
        raise Denied("place-not-allowed", "only an editor may name a file of the project", "send the file")


@spec
class Steering(FlowTask):
    namespace: Text | None = None
    flow_id: Text | None = None

    async def flow_name(self, scope: FlowScope) -> str:
        """By default the task's own flow."""
        return (
            f"{await scope.text(self.namespace) or scope.namespace}/{await scope.text(self.flow_id) or scope.flow.id}"
        )


@flow_task("core.execution.Resume")
@spec
class Resume(Steering):
    execution_id: Text | None = None
    inputs: Dynamic | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values | None:
        run_id, given = (
            await scope.text(self.execution_id) or scope.run.id,
            await scope.mapping(self.inputs, typed=True),
        )
        run = await scope.services.store.runs.get(run_id)
        reaches = scope.services.teams.reaches_run
        if run is None or run.kind != "flow" or not await reaches(run, attempt.walk.plan, scope.run, Reach.EDIT):
            raise NotFound("unknown-run", f"there is no execution {run_id[:60]!r}", "check `executionId`")
        # The id is often an input, and whoever gives that must not reach further than the flow's author meant.
        is_named, name = self.namespace or self.flow_id, await self.flow_name(scope)
        if not (run.name == name if is_named else run.name.startswith(f"{scope.namespace}/")):
            cause = f"the execution {run.id} belongs to another {'flow' if is_named else 'namespace'}"
            raise Denied("other-flow", cause, "name its `namespace` and `flowId`")

        async def find() -> str:
            by_editor = not await outsider_of(attempt, scope.services)
            return await pause_key(run, given, scope.services, by_editor=by_editor)

        # With the key recorded, a second attempt cannot end a second pause.
        await attempt.walk.ports.inbox.post(run.id, await attempt.once(["resume", run.id], find), given)
        return None


@flow_task("core.trigger.Toggle")
@spec
class Toggle(Steering):
    trigger: Text
    enabled: bool = False

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values | None:
        services = scope.services
        name, trigger = await self.flow_name(scope), await scope.text(self.trigger)
        await services.teams.require_edit("flow", name, attempt.walk.plan, scope.run)
        definition = await services.store.definitions.get("flow", name)
        known = [str(each["id"]) for each in (definition and definition.body.get("triggers")) or ()]
        if trigger not in known:
            fix = nearest(trigger, known, "" if known else "check `namespace` and `flowId`")
            raise NotFound("unknown-trigger", f"the flow {name[:200]!r} has no trigger {trigger[:60]!r}", fix)
        await services.ledger.toggle(name, trigger, enabled=self.enabled)
        return None
