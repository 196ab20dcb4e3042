"""The two ends of a run: whether it may start and when, what it reads first, and what it checks and saves last."""

from dataclasses import dataclass

from flowmill.access.redaction import Redactor
from flowmill.core.codec import Values
from flowmill.core.ids import derived_id
from flowmill.core.jsontext import to_json
from flowmill.core.plan import Lane
from flowmill.core.problem import Conflict, FlowmillError, Invalid, Problem
from flowmill.engine.attempt import Attempt
from flowmill.formats.workflow.memory import Kept, count_run
from flowmill.formats.workflow.scope import WorkflowScope
from flowmill.formats.workflow.specs import Concurrency, Runnable, Workflow
from flowmill.tasks.schemas import misfit, properties_of
from flowmill.tasks.spec import evaluate


@dataclass(frozen=True, slots=True)
class BeforeRun:
    """What an expression sees while there is no run."""

    state: Values
    run: Values

    def secret(self, name: str) -> None:
        return None


def admit(workflow: Workflow, redactor: Redactor, inputs: Values) -> Values:
    if not workflow.enabled:
        raise Conflict("workflow-disabled", f"{workflow.name!r} is switched off", "remove its `enabled: false`")
    schema = workflow.schema.inputs
    for key, described in properties_of(schema).items():
        if described.get("format") == "secret" and isinstance(inputs.get(key), str):
            redactor.guard(inputs[key], passing=True)
    if schema and (wrong := misfit(schema, workflow.first_state() | inputs)):
        cause = redactor.mask(f"the inputs do not fit {workflow.name!r}: {wrong}")
        raise Invalid([Problem("bad-input", cause, "give what its `schema.inputs` asks for", workflow.schema.at)])
    return inputs


def lane(workflow: Workflow, inputs: Values) -> Lane:
    given, value = workflow.concurrency or Concurrency(), None
    if given.key:
        state = workflow.first_state() | inputs
        value = given.key(state, BeforeRun(state, {"workflow": workflow.name}))
    return Lane(derived_id("workflow", workflow.name, to_json(value).decode()), given.limit, given.excess)


async def begin(
    runnable: Runnable, redactor: Redactor, is_counted: bool, attempt: Attempt, scope: WorkflowScope
) -> Values:
    """The root's decision. Its `inputs` are evaluated here, so that they see what the store holds."""
    store, start = scope.services.store, dict[str, object]()
    if isinstance(runnable, Workflow):
        admit(runnable, redactor, scope.payload)  # a replay and a batch's row have not been through it
        if runnable.keep:
            start["stamp"], start["kept"] = await Kept(store, redactor, runnable.name).read(runnable.keep)
    if is_counted and attempt.walk.outer is None:
        start["counted"] = await count_run(store, attempt)
    return start | {"inputs": scope.declared_after(start)}


async def finish(workflow: Workflow, redactor: Redactor, attempt: Attempt, scope: WorkflowScope) -> Values:
    """The outputs. They come first, since a run whose outputs fail must keep nothing."""
    outputs = evaluate(workflow.outputs, scope.state, scope.after(None, None))
    if workflow.schema.outputs and (wrong := misfit(workflow.schema.outputs, outputs)):
        cause = f"its outputs do not fit `schema.outputs`: {wrong}"
        raise FlowmillError("bad-output", cause, "correct the outputs or the schema", workflow.schema.at)
    if workflow.keep:
        values = {key: scope.state.get(key) for key in workflow.keep}
        await Kept(scope.services.store, redactor, workflow.name).save(attempt, scope.start["stamp"], values)
    return outputs
