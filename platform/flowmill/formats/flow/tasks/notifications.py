"""What the types for Slack and for mail share."""

from typing import Any

from flowmill.connectors.messages import Message
from flowmill.core.codec import Values
from flowmill.core.problem import NotFound
from flowmill.core.run import ROOT, State
from flowmill.engine import records
from flowmill.engine.attempt import Attempt
from flowmill.expressions.authored import own
from flowmill.formats.flow.base import Dynamic, FlowScope, FlowTask, Text, spec
from flowmill.formats.flow.places import marked


@spec
class Notification(FlowTask):
    escape: bool = True

    async def message(self, message_id: str, scope: FlowScope) -> tuple[Message, Values]:
        """With the `smtp` entry to send it by, if any."""
        raise NotImplementedError

    async def run(self, attempt: Attempt, scope: FlowScope) -> None:
        async def call() -> Values:
            message, smtp = await self.message(attempt.idempotency_key, scope)
            return await scope.services.messages.send(message, lambda name: smtp if name == "smtp" else {}, attempt)

        await attempt.once(attempt.idempotency_key, call)

    async def content(self, value: Dynamic | None, scope: FlowScope) -> Any:
        """Marked, unless its values are not to be escaped."""
        return await marked(value, scope) if self.escape else own(await scope.render(value))


@spec
class ExecutionReport(Notification):
    execution_id: Text | None = None
    custom_message: Text | None = None
    custom_fields: Dynamic | None = None

    async def report(self, scope: FlowScope) -> tuple[str, str]:
        """A headline and a marked text about an execution, by default this one."""
        from flowmill.formats.flow.execution import state_of, task_id_of

        wanted, runs = await scope.text(self.execution_id) or scope.run.id, scope.services.store.runs
        run = scope.run if wanted == scope.run.id else await runs.get(wanted)
        assert scope.attempt
        reaches = scope.services.teams.reaches_run
        if run is None or run.kind != "flow" or not await reaches(run, scope.attempt.walk.plan, scope.run):
            raise NotFound("unknown-run", f"there is no execution {wanted[:60]!r}", "give its whole id", self.at)
        redactor = scope.services.secrets.redactor
        journal = await records.load(runs, redactor, run.id, await runs.entries(run.id), whole=False)
        last = {record.path: record for record in journal if record.path != ROOT}
        failed = next((record for record in last.values() if record.state is State.FAILED and record.error), None)
        namespace, _, flow = run.name.partition("/")
        fields = {"Namespace": namespace, "Flow": flow, "Execution": run.id, "State": state_of(run)}
        if failed and failed.error:
            fields |= {"Failed task": task_id_of(failed.path), "Error": redactor.mask(failed.error.cause)[:1000]}
        more = await self.content(self.custom_fields, scope)
        fields |= (more if isinstance(more, dict) else {}) | {"To look at it": f"flowmill runs show {run.id}"}
        lines = [await self.content(self.custom_message, scope), *(f"{name}: {text}" for name, text in fields.items())]
        # In `errors` the execution is still running, though its failure is the news.
        news = "has a failed task" if failed and not run.state.finished else f"is {state_of(run)}"
        return f"{namespace}.{flow} {news}", "\n".join(filter(None, lines))
