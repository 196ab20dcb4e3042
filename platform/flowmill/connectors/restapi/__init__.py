"""Connectors that an OpenAPI document describes. The command `get-teams/{id}` is `GET /teams/{id}`."""

from dataclasses import replace
from typing import Any

from flowmill.access.network import Network
from flowmill.connectors.call import ConnectorCall, attachment_position
from flowmill.connectors.restapi.openapi import read_api
from flowmill.core.caller import Caller
from flowmill.core.definition import Definition
from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.settings import Settings


class RestApi:
    def __init__(self, settings: Settings, network: Network) -> None:
        # Imported here, so that checking a connector does not load aiohttp.
        from flowmill.connectors.restapi.exchange import Exchange
        from flowmill.connectors.restapi.request import build_request

        self._settings = settings
        self._network = network
        self._build = build_request
        self._exchange = Exchange

    @staticmethod
    def check(definition: Definition) -> list[Problem]:
        try:
            api = read_api(definition)
        except FlowmillError as error:
            return [error.problem]
        problems = [*api.broken.values(), *api.doubts]
        if any("://" not in op.server.url and "{" not in op.server.url for op in api.operations.values()):
            fix = f"add `servers: [{{url: https://...}}]` to it, or set servers.{definition.name} in flowmill.yml"
            problems.append(Problem("no-server", "the OpenAPI document gives no full server URL", fix))
        return [replace(problem, at=attachment_position(definition), severity="warning") for problem in problems]

    @staticmethod
    def check_command(definition: Definition, command: str) -> Problem | None:
        api = read_api(definition)
        try:
            api.operation(command)
        except FlowmillError as error:
            return error.problem
        return None

    async def call(self, definition: Definition, call: ConnectorCall, caller: Caller) -> Any:
        request = self._build(read_api(definition), call, caller, self._settings.servers.get(definition.name))
        exchange = self._exchange(request, self._settings, self._network, caller)
        return (await exchange.reply()).value()

    async def close(self) -> None:
        """The connections are the network's."""
