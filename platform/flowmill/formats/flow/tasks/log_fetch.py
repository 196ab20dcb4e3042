"""Reading an execution's log, as a task and in templates."""

from datetime import UTC, datetime

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, NotFound
from flowmill.core.run import LogLine, Run
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import Context, FlowScope, FlowTask, LogLevel, Text, flow_task, spec, template_function
from flowmill.formats.flow.execution import task_id_of, task_run_id
from flowmill.formats.flow.scope import LEVELS, RANKS
from flowmill.formats.flow.tasks.scripts_files import Texts, texts

NAMES = {level: name for name, level in LEVELS.items()}


async def _entries(scope: FlowScope, attempt: Attempt, run: Run, lowest: str) -> list[Values]:
    await attempt.settle()  # the run's last lines may still be on their way to the store
    lines = await scope.services.store.runs.logs(run.id)
    return [_entry(run, line) for line in lines if RANKS[NAMES[line.level]] >= RANKS[lowest]]


def _entry(run: Run, line: LogLine) -> Values:
    return {
        "executionId": run.id,
        "taskId": task_id_of(line.path),
        "taskRunId": task_run_id(run.id, line.path),
        "timestamp": datetime.fromtimestamp(line.time, UTC),
        "level": NAMES[line.level],
        "message": line.message.removeprefix(f"task {line.path!r} failed: "),
    }


@flow_task("core.log.Fetch")
@spec
class Fetch(FlowTask):
    inert = (*FlowTask.inert, "namespace", "flowId")

    execution_id: Text | None = None
    tasks_id: Texts | None = None
    level: LogLevel = "INFO"

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        wanted = await scope.text(self.execution_id) or scope.run.id
        run = scope.run if wanted == scope.run.id else await scope.services.store.runs.get(wanted)
        reaches = scope.services.teams.reaches_run
        if run is None or run.kind != scope.run.kind or not await reaches(run, attempt.walk.plan, scope.run):
            raise NotFound("unknown-run", f"there is no execution {wanted[:60]!r}", "give its whole id", self.at)
        tasks = await texts(self.tasks_id, scope)
        rows = [row for row in await _entries(scope, attempt, run, self.level) if not tasks or row["taskId"] in tasks]
        return {"size": len(rows), "uri": await scope.storage.put_rows("logs.ion", rows)}


@template_function("errorLogs")
async def error_logs(context: Context) -> list[Values]:
    if not isinstance(context, FlowScope) or context.attempt is None:
        raise FlowmillError("unknown-function", "errorLogs() cannot be used here", "use it in a task's property")
    return await _entries(context, context.attempt, context.run, "ERROR")
