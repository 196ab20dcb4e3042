"""Tasks that only render: to a log line, an output, a label or a failure."""

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.engine.attempt import Attempt
from flowmill.expressions.pebble import to_text
from flowmill.formats.flow.base import Dynamic, FlowScope, FlowTask, LogLevel, Text, flow_task, spec
from flowmill.formats.flow.dynamic import unpacked
from flowmill.formats.flow.labels import label_map


@flow_task("core.log.Log")
@spec
class Log(FlowTask):
    message: Dynamic
    level: LogLevel = "INFO"

    async def run(self, attempt: Attempt, scope: FlowScope) -> None:
        message = await scope.render(self.message)
        for line in message if isinstance(message, list) else [message]:
            scope.log(self.level, to_text(line))


@flow_task("core.debug.Echo")
@spec
class Echo(FlowTask):
    format: Text
    level: LogLevel = "INFO"

    async def run(self, attempt: Attempt, scope: FlowScope) -> None:
        scope.log(self.level, await scope.text(self.format))


@flow_task("core.debug.Return")
@spec
class Return(FlowTask):
    format: Text | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        return {"value": await scope.text(self.format)}


@flow_task("core.output.OutputValues")
@spec
class OutputValues(FlowTask):
    values: Dynamic | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        return {"values": await scope.render(self.values) or {}}


@flow_task("core.execution.Fail")
@spec
class Fail(FlowTask):
    condition: Text | None = None
    error_message: Text | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> None:
        if self.condition is None or await scope.holds(self.condition):
            raise FlowmillError("task-failure", await scope.text(self.error_message) or "Task failure")


@flow_task("core.execution.Assert")
@spec
class Assert(FlowTask):
    conditions: list[Text]
    error_message: Text | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> None:
        false = [condition.written for condition in self.conditions if not await scope.holds(condition)]
        scope.metric("success", len(self.conditions) - len(false))
        scope.metric("failed", len(false))
        if false:
            cause = await scope.text(self.error_message) or f"{len(false)} of its conditions did not hold"
            raise FlowmillError("assertion-failed", f"{cause}: {'; '.join(false)}")


@flow_task("core.execution.Labels")
@spec
class Labels(FlowTask):
    labels: Dynamic

    async def run(self, attempt: Attempt, scope: FlowScope) -> None:
        attempt.label(label_map(unpacked(await scope.render(self.labels)), self.labels.at))


@flow_task("core.templating.TemplatedTask")
@spec
class TemplatedTask(FlowTask):
    spec: Text

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values | None:
        from flowmill.formats.flow.files import read_task

        task = read_task(await scope.text(self.spec), self.id, scope)
        if task.is_container or isinstance(task, TemplatedTask):
            raise FlowmillError("not-runnable", f"`spec` cannot be a {task.type}", "give it a task that runs no others")
        return await task.settle_and_run(attempt, scope)
