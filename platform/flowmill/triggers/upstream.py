"""The run that a Flow trigger has heard of, as its templates see it."""

from flowmill.core.codec import Values
from flowmill.core.run import Record, Run
from flowmill.engine import records
from flowmill.engine.history import INHERITED, QUESTION
from flowmill.formats.flow.execution import TRIGGER, execution_of
from flowmill.formats.flow.files import flow_of
from flowmill.formats.flow.names import execution_names, labels_of
from flowmill.formats.flow.services import FlowServices
from flowmill.formats.flow.specs import Flow
from flowmill.formats.flow.triggers_upstream import LABELS


class UpstreamRun:
    """Its journal is read once, and only if a trigger asks."""

    def __init__(self, run: Run, state: str, services: FlowServices) -> None:
        self.run = run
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
        execution = self._execution or await read_execution(self.run, self._services, await self._records())
        self._execution = execution
        outputs = {"outputs": execution["outputs"]} if execution.get("outputs") else {}
        names = execution_names(listener, self._services, execution)
        return names | {"trigger": self.variables | outputs, LABELS: labels_of(self.run)}

    async def pauses_by(self, moment: float) -> int:
        """How many Pause tasks it had reached. To the engine a sleep is a pause too, but not to a flow."""
        asking = (each for each in await self._records() if QUESTION in (each.details or ()))
        return len({(each.path, each.attempt) for each in asking if each.started <= moment})

    async def chain(self) -> set[str]:
        """Its flow, and those of the runs that led to it as callers or through Flow triggers."""
        run: Run | None = None if self._chain else self.run
        while run:
            self._chain.add(run.name)
            cause = run.parent or (await trigger_of(run.id, self._services)).get("variables", {}).get("executionId")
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


async def trigger_of(run_id: str, services: FlowServices) -> Values:
    """What started the run, as `{id, type, variables}`. Empty if somebody did by hand."""
    runs = services.store.runs
    first = await records.load(runs, services.secrets.redactor, run_id, (await runs.ends(run_id))[:1])
    inherited: Values = (first[0].details or {}).get(INHERITED, {}) if first else {}
    return inherited.get(TRIGGER) or {}
