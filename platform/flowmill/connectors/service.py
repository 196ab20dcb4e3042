"""Hands each connector to the code for its `filetype`."""

from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from flowmill.access.network import Network
from flowmill.connectors.call import ConnectorCall, Filetype
from flowmill.core.caller import Caller
from flowmill.core.definition import Definition
from flowmill.core.problem import FlowmillError, Problem, nearest
from flowmill.core.settings import Settings

if TYPE_CHECKING:
    from flowmill.connectors.mcp import McpServer, Program
    from flowmill.connectors.restapi.message import Handling, Reply, Request
    from flowmill.connectors.scripts.runner import Scripts

# filetype -> its class, in the module of the same name. Each is imported when a connector needs it.
_FILETYPES = {"restapi": "RestApi", "pyscript": "PyScript"}


class Connectors:
    def __init__(self, settings: Settings, network: Network) -> None:
        self._settings = settings
        self._network = network
        self._started: dict[str, Filetype] = {}

    @cached_property
    def scripts(self) -> "Scripts":
        """What runs script tasks."""
        from flowmill.connectors.scripts.runner import Scripts

        return Scripts(self._settings)

    async def call(self, definition: Definition, call: ConnectorCall, caller: Caller) -> Any:
        """The parsed body of the reply, or the script's `data`, as plain values. Errors name connector and command."""
        name = _filetype_name(definition)
        if name not in self._started:
            self._started[name] = _load(name)(self._settings, self._network)
        try:
            return await self._started[name].call(definition, call, caller)
        except FlowmillError as error:
            problem = error.problem
            cause = f"connector {definition.name!r}, command {call.command!r}: {problem.cause}"
            raise FlowmillError(problem.code, cause, problem.fix, problem.at) from None

    async def send(self, request: "Request", caller: Caller, handling: "Handling | None" = None) -> "Reply":
        """A request that no connector describes, under the same guards, limits and retries."""
        from flowmill.connectors.restapi.exchange import Exchange

        return await Exchange(request, self._settings, self._network, caller, handling).reply()

    def mcp(self, place: "Request | Program") -> "McpServer":
        from flowmill.connectors.mcp import McpServer

        return McpServer(place, self._settings, self._network)

    async def close(self) -> None:
        while self._started:
            await self._started.popitem()[1].close()


def check_connector(definition: Definition) -> list[Problem]:
    """What is wrong with a connector. Runs none of its code. Warnings need not stop a template's install."""
    try:
        filetype: type[Filetype] = _load(_filetype_name(definition))
    except FlowmillError as error:
        return [replace(error.problem, severity="warning")]
    return filetype.check(definition)


def check_command(definition: Definition, command: str) -> Problem | None:
    """The problem, if a connector has no such command. A broken connector is for `check_connector` to report."""
    try:
        filetype: type[Filetype] = _load(_filetype_name(definition))
        problem = filetype.check_command(definition, command)
    except FlowmillError:
        return None
    return problem and replace(problem, cause=f"connector {definition.name!r}, command {command!r}: {problem.cause}")


def _filetype_name(definition: Definition) -> str:
    name = str(definition.body.get("filetype") or "")
    if name not in _FILETYPES:
        fault = f"the unknown filetype {name!r}" if name else "no filetype"
        cause = f"connector {definition.name!r} has {fault}"
        raise FlowmillError("unknown-filetype", cause, nearest(name, _FILETYPES), definition.at)
    return name


def _load(name: str) -> Any:
    return getattr(import_module(f"flowmill.connectors.{name}"), _FILETYPES[name])
