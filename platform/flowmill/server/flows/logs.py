"""An execution's log."""

from typing import Annotated, get_args

from fastapi import Depends, Query
from fastapi.responses import PlainTextResponse

from flowmill.core.codec import Values
from flowmill.formats.flow.base import LogLevel
from flowmill.server.flows.executions import Executions
from flowmill.server.flows.wire import routes
from flowmill.server.protocol import Json

router = routes()


async def chosen_lines(
    run_id: str,
    executions: Executions,
    level: Annotated[LogLevel, Query(alias="minLevel")] = "TRACE",
    task: Annotated[str, Query(alias="taskId")] = "",
    task_run: Annotated[str, Query(alias="taskRunId")] = "",
) -> list[Values]:
    levels = get_args(LogLevel)[get_args(LogLevel).index(level) :]
    return [
        line
        for line in await executions.logs(run_id)
        if line["level"] in levels and task in ("", line.get("taskId")) and task_run in ("", line.get("taskRunId"))
    ]


Lines = Annotated[list[Values], Depends(chosen_lines)]


@router.get("/logs/{run_id}")
async def get(lines: Lines) -> Json:
    return Json(lines)


@router.get("/logs/{run_id}/download")
async def download(lines: Lines) -> PlainTextResponse:
    return PlainTextResponse("".join(f"{line['timestamp']} {line['level']} {line['message']}\n" for line in lines))
