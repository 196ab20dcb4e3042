"""The run that a trigger has heard of, as its templates or expressions see it."""

from flowmill.core.codec import Values
from flowmill.core.run import Record, Run
from flowmill.engine import records
from flowmill.engine.history import INHERITED, QUESTION
from flowmill.formats.flow.execution import TRIGGER, execution_of
from flowmill.formats.flow.files import flow_of
from flowmill.formats.flow.names import execution_names, flow_names, labels_of
from flowmill.formats.flow.services import FlowServices
from flowmill.formats.flow.specs import Flow
from flowmill.formats.flow.triggers_upstream import LABELS
from flowmill.formats.workflow.compiler import NAMESPACE

CHAIN = "triggered by"
"""The key, in what a run inherits, of the definitions that an `after` job has followed or started on the way."""


class UpstreamRun:
    """Its journal is read once, and only if a trigger asks."""

    def __init__(self, run: Run, state: str, services: FlowServices) -> None:
        self.run = run
        namespace, flow_id = run.labels.get(NAMESPACE, "default"), run.name
        if run.kind == "flow":
            namespace, _, flow_id = run.name.partition("/")
        self.variables: Values = {
            "executionId": run.id,
            "namespace": namespace,
            "flowId": flow_id,
            "flowRevision": run.revision,
            "state": state,
        }
        self._services = services
        self._journal: list[Record] = []
        self._execution: Values = {}
        self._chain: set[str] = set()

    async def names(self, listener: Flow) -> Values:
        """For a Flow trigger."""
        if self.run.kind == "flow":
            execution = self._execution or await read_execution(self.run, self._services, await self._records())
            self._execution = execution
            names, outputs = execution_names(listener, self._services, execution), execution.get("outputs")
        else:
            names, outputs = flow_names(listener, self._services), self.run.outputs
        variables = self.variables | ({"outputs": outputs} if outputs else {})
        return names | {"trigger": variables, LABELS: labels_of(self.run)}

    async def pauses_by(self, moment: float) -> int:
        """How many Pause tasks it had reached. To the engine a sleep is a pause too, but not to a flow."""
        asking = (each for each in await self._records() if QUESTION in (each.details or ()))
        return len({(each.path, each.attempt) for each in asking if each.started <= moment})

    async def chain(self) -> set[str]:
        """Its definition, and those of the runs that led to it as callers or through triggers."""
        run: Run | None = None if self._chain else self.run
        while run:
            inherited = await inherited_by(run.id, self._services)
            self._chain.update([run.name, *inherited.get(CHAIN, ())])
            cause = run.parent or (inherited.get(TRIGGER) or {}).get("variables", {}).get("executionId")
            run = await self._services.store.runs.get(cause) if cause else None
        return self._chain

    async def _records(self) -> list[Record]:
        self._journal = self._journal or await journal_of(self.run.id, self._services)
        return self._journal


async def read_execution(run: Run, services: FlowServices, journal: list[Record] | None = None) -> Values:
    """The run as execution JSON. Secrets are not masked."""
    definition = await services.store.definitions.get("flow", run.name, run.version)
    assert definition
    return execution_of(flow_of(definition), run, journal or await journal_of(run.id, services))


async def journal_of(run_id: str, services: FlowServices) -> list[Record]:
    runs = services.store.runs
    return await records.load(runs, services.secrets.redactor, run_id, await runs.entries(run_id))


async def inherited_by(run_id: str, services: FlowServices) -> Values:
    """Under `TRIGGER` it has what started the run, unless somebody did by hand."""
    runs = services.store.runs
    first = await records.load(runs, services.secrets.redactor, run_id, (await runs.ends(run_id))[:1])
    inherited: Values = (first[0].details or {}).get(INHERITED, {}) if first else {}
    return inherited
