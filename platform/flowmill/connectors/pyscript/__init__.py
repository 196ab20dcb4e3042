"""Connectors that are Python scripts. A command is the name of a function, which runs in a child process."""

import warnings
from typing import Any

from flowmill.access.network import Network
from flowmill.connectors.call import ConnectorCall, attachment_position
from flowmill.connectors.pyscript.script import read_script
from flowmill.core.caller import Caller
from flowmill.core.definition import Definition
from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.settings import Settings


class PyScript:
    def __init__(self, settings: Settings, network: Network) -> None:
        # Imported here, so that checking a connector does not load what runs one.
        from flowmill.connectors.pyscript.pool import Pool

        self._pool = Pool(settings)

    @staticmethod
    def check(definition: Definition) -> list[Problem]:
        try:
            script = read_script(definition)
            with warnings.catch_warnings(action="ignore"):
                compile(script.source, script.filename, "exec", dont_inherit=True)
        except FlowmillError as error:
            return [error.problem]
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            at = attachment_position(definition, getattr(error, "lineno", 0) or 0, getattr(error, "offset", 0) or 0)
            cause = f"the script is not valid Python: {getattr(error, 'msg', error)}"
            return [Problem("script-syntax", cause, "correct it at this place", at)]
        return []

    @staticmethod
    def check_command(definition: Definition, command: str) -> Problem | None:
        """Only running a script shows which functions it has."""
        return None

    async def call(self, definition: Definition, call: ConnectorCall, caller: Caller) -> Any:
        model = {"model_name": call.model, "provider": call.provider, "location": call.location}
        request = {
            "params": {name: value for name, value in model.items() if value} | call.inputs,
            "headers": call.variables,
            "path_attribute": call.attributes,
            "connector_exec": call.command,
        }
        return await self._pool.call(read_script(definition), request, caller)

    async def close(self) -> None:
        await self._pool.close()
