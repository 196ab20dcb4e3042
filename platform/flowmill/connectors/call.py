"""What every kind of connector is given, and the limits that they share."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Protocol

from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.definition import Definition
from flowmill.core.problem import FlowmillError, Position, Problem
from flowmill.core.settings import Settings


@dataclass(slots=True)
class ConnectorCall:
    command: str
    inputs: Values
    attributes: Values
    """The task's `command_attribute`, evaluated."""
    variables: Values
    """This connector's `context-variables`, resolved. A missing secret is None."""
    model: str = ""
    provider: str = ""
    location: str = ""


class Filetype(Protocol):
    """One kind of connector. It is built from the settings and the network, on first use."""

    @staticmethod
    def check(definition: Definition) -> list[Problem]:
        """What is wrong with a definition, found without running any of it."""

    @staticmethod
    def check_command(definition: Definition, command: str) -> Problem | None:
        """The problem, if it is certain that there is no such command."""

    async def call(self, definition: Definition, call: ConnectorCall, caller: Caller) -> Any:
        """The result, as plain values. Cancelling stops the work."""

    async def close(self) -> None: ...


def attachment_position(definition: Definition, line: int = 0, column: int = 0) -> Position:
    """A place in the file that `filename` names."""
    filename = definition.body.get("filename")
    return (
        Position(str(PurePath(definition.at.file).parent / str(filename)), line, column) if filename else definition.at
    )


def check_size(size: int, settings: Settings, *, complete: bool = True) -> None:
    if size > settings.max_result_mb * 2**20:
        amount = f"{'' if complete else 'at least '}{size / 2**20:.1f} MB"
        cause = f"the reply is {amount}, over the limit of {settings.max_result_mb} MB"
        raise FlowmillError("result-too-large", cause, "ask for less, or raise max-result-mb (FLOWMILL_MAX_RESULT_MB)")


def timed_out(settings: Settings) -> FlowmillError:
    cause = f"no result after {settings.connector_timeout:g} s"
    return FlowmillError("connector-timeout", cause, "raise connector-timeout (FLOWMILL_CONNECTOR_TIMEOUT)")
