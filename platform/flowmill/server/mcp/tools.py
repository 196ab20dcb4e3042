"""An MCP server whose tools are workflows. It works on this machine's operations, or on a client of another's."""

import asyncio
import time
from collections.abc import Collection
from datetime import datetime
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server

from flowmill.app.views import RunDetail
from flowmill.app.wording import problem_text
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError, NotFound, nearest
from flowmill.engine.carrier import RETRY_OF

LOOK_EVERY = 1.0
LONGEST_WAIT = 50.0
"""Seconds. Most clients give a call up after a minute, and a model would then start the run again."""

RESULT = types.Tool(
    name="flowmill_run_result",
    description="Gives the result of a run that another of these tools started, and reported as unfinished.",
    input_schema={"type": "object", "required": ["run"], "properties": {"run": {"type": "string"}}},
)


def mcp_server(ops: Any, only: Collection[str] = ()) -> Server[Any]:
    """`ops` is `Operations` or an `AsyncClient`. With `only`, just those workflows are offered."""

    async def offered(tool: str | None = None) -> list[Any]:
        return [view for view in await ops.tools.list(tool=tool) if not only or view["name"] in only]

    async def list_tools(_: Any, params: Any) -> types.ListToolsResult:
        tools = [
            types.Tool(
                name=view["tool"],
                title=view["title"] or None,
                description=view["description"] or view["title"] or None,
                input_schema=view["schema"] | {"type": "object"},
            )
            for view in await offered()
        ]
        return types.ListToolsResult(tools=[*tools, RESULT] if tools else [])

    async def started(tool: str, arguments: dict[str, Any]) -> str:
        if tool == RESULT.name:
            run = await ops.runs.get(str(arguments.get("run")))
            if only and run["name"] not in only:
                raise NotFound("unknown-run", "no tool of this server started that run")
        elif found := await offered(tool):
            run = await ops.runs.start(found[0]["name"], arguments, kind=found[0]["kind"], wait=False)
        else:
            fix = nearest(tool, [view["tool"] for view in await offered()])
            raise NotFound("unknown-tool", f"there is no tool {tool[:100]!r}", fix)
        return str(run["id"])

    async def call_tool(_: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            return await _outcome(ops, await started(params.name, params.arguments or {}))
        except FlowmillError as error:
            return _result(str(error), is_error=True)

    return Server("flowmill", version=version("flowmill"), on_list_tools=list_tools, on_call_tool=call_tool)


async def _outcome(ops: Any, run_id: str) -> types.CallToolResult:
    ending, why = asyncio.ensure_future(ops.runs.result(run_id)), "is still going"
    deadline = time.monotonic() + LONGEST_WAIT
    try:
        while time.monotonic() < deadline:
            if (await asyncio.wait([ending], timeout=LOOK_EVERY))[0]:
                if not (successor := await _successor(ops, ending.result())):
                    return _ended(ending.result())
                run_id, ending = successor, asyncio.ensure_future(ops.runs.result(successor))
            is_paused = (await ops.runs.get(run_id))["state"] == "paused"
            if is_paused and any(wait["reason"] == "answer" for wait in await ops.runs.waits(run_id)):
                why = "waits for a person's answer"
                break
    finally:
        ending.cancel()
    return _result(f"The run {why}. Do not start it again: later, call {RESULT.name} with the run {run_id}.", run_id)


async def _successor(ops: Any, run: RunDetail) -> str | None:
    """The run that takes a rescheduled one's place."""
    if run["state"] != "retried":
        return None
    since = datetime.fromisoformat(run["created"])
    page = await ops.runs.list(name=run["name"], labels={RETRY_OF: run["id"]}, since=since)
    # The oldest, since a replay of it has its labels.
    return str(page["runs"][-1]["id"]) if page["runs"] else None


def _ended(run: RunDetail) -> types.CallToolResult:
    if run["state"] not in ("success", "warning", "skipped"):
        cause = problem_text(run["error"]) if run["error"] else f"the run ended as {run['state']}"
        return _result(cause, run["id"], is_error=True)
    result = _result(to_json(run["outputs"]).decode(), run["id"])
    result.structured_content = run["outputs"]
    return result


def _result(text: str, run_id: str = "", *, is_error: bool = False) -> types.CallToolResult:
    content = types.TextContent(type="text", text=text)
    return types.CallToolResult(
        content=[content], is_error=is_error, _meta={"flowmill/run": run_id} if run_id else None
    )
