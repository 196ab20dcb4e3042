"""Stands in for an MCP server."""

from collections.abc import Callable
from typing import Any, NamedTuple

from flowmill.connectors.mcp import McpServer, Program
from flowmill.connectors.restapi.message import Request
from flowmill.core.codec import Values
from flowmill.formats.workflow.tests import OfferedTool
from flowmill.testing.mocks import as_text
from flowmill.testing.outside import Outside
from flowmill.testing.places import fits


class Tool(NamedTuple):
    name: str
    description: str
    input_schema: Values


class StandInServer:
    def __init__(self, place: Request | Program, outside: Outside, real: Callable[[Any], McpServer]) -> None:
        self._outside, self._real = outside, real(place)  # it connects only when it is used
        self._where = " ".join(place.command) if isinstance(place, Program) else str(place.url)
        self.name = self._real.name
        for key in () if isinstance(place, Program) else place.keys:
            outside.recording.redactor.guard(key)

    async def tools(self) -> list[Tool]:
        outside, request = self._outside, {"server": self._where}
        for name, given in outside.test.mcp.items():
            if fits(name, request):
                tools = [OfferedTool(name=each) if isinstance(each, str) else each for each in given]
                return [
                    Tool(each.name, each.description, each.schema or {"additionalProperties": True}) for each in tools
                ]

        async def real() -> list[Values]:
            return [Tool(t.name, t.description or "", t.input_schema)._asdict() for t in await self._real.tools()]

        mock = await outside.recorded("lists an MCP server's tools", request, {"mcp": {self._where: ["a_tool"]}}, real)
        return [Tool(**each) for each in await outside.outcome(mock)]

    async def call(self, name: str, arguments: Values) -> str:
        request = {"server": self._where, "tool": name, "arguments": arguments}
        mock = await self._outside.call(
            "calls an MCP server", request, "its result", lambda: self._real.call(name, arguments)
        )
        return as_text(mock.returns)

    async def rest(self) -> None:
        with self._outside.clock.flowing():
            await self._real.rest()
