"""The tools of an MCP server."""

import re
from typing import Any

from flowmill.connectors.mcp import Program
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, nearest
from flowmill.engine.attempt import Attempt
from flowmill.tasks.agents.arguments import folded, respelt
from flowmill.tasks.agents.specs import McpUse, ToolUse
from flowmill.tasks.agents.tools import Source, Tool, tool_name
from flowmill.tasks.base import TaskScope


class McpSource(Source):
    def __init__(self, use: ToolUse, scope: TaskScope) -> None:
        super().__init__(use, scope)
        self._given = given = use.mcp if isinstance(use.mcp, McpUse) else McpUse(url=use.mcp)
        if given.url:
            from flowmill.connectors.restapi.direct import direct_request, login_name, parse_url

            url = parse_url(str(given.url(scope.state, scope)))
            login = scope.variables(login_name(url))
            place: Any = direct_request("POST", url, {}, None, login, "")
        else:
            place = Program(given.command, {key: self._resolved(value) for key, value in given.env.items()})
        self._server = scope.services.connectors.mcp(place)

    async def tools(self, attempt: Attempt) -> list[Tool]:
        offered = {tool.name: tool for tool in await self._server.tools()}
        fixed, tools = self._fixed(), []
        for name in offered if self._given.tools is None else self._given.tools:
            if name not in offered:
                cause = f"{self._server.name} has no tool {name!r}"
                raise FlowmillError("unknown-tool", cause, nearest(name, offered), self.use.at)
            schema = offered[name].input_schema
            declared = schema.get("properties", {})
            own = {key: value for key, value in respelt(fixed, declared).items() if key in declared}
            tool = self._tool(name, offered[name].description or "", schema, own, *fixed)
            tool["name"] = tool_name(f"{self.use.name}_{name}" if self.use.name else name)
            tools.append(tool)
        taken = {folded(key) for tool in tools for key in tool["fixed"]}
        if stray := [key for key in fixed if folded(key) not in taken]:
            cause = f"no tool of {self._server.name} takes the input {stray[0]!r}"
            known = {key for tool in tools for key in tool["parameters"]["properties"]}
            raise FlowmillError("bad-tool", cause, nearest(stray[0], known), self.use.at)
        return tools

    async def call(self, tool: Tool, inputs: Values, part: Attempt) -> Any:
        request = [self._server.name, tool["target"], inputs]
        return await part.once(request, lambda: self._server.call(tool["target"], inputs))

    async def rest(self) -> None:
        await self._server.rest()

    def _resolved(self, value: str) -> str:
        if not re.fullmatch(r"\$[A-Za-z_]\w*", value):
            return value
        if (secret := self.scope.secret(value[1:])) is None:
            raise FlowmillError("missing-secret", f"the secret {value[1:]} is not set", "use `flowmill secrets set`")
        return secret
