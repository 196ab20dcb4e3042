"""Workflows as tools for other people's agents."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING

from flowmill.client.calls import Calls, Flavour, Subject, answer, endpoint, get, path

if TYPE_CHECKING:
    from flowmill.app.operations.tools import ToolView


class Tools(Subject[Flavour]):
    @endpoint
    def list(self, *, tool: str | None = None) -> Calls[builtins.list[ToolView]]:
        """The workflows and agents that you may run, each with the JSON Schema of its inputs."""
        return answer(get(path("tools"), {"tool": tool}))
