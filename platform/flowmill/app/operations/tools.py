"""Workflows as tools for other people's agents."""

import builtins
import re
from typing import TypedDict

from flowmill.access.rights import BATCH_WORKFLOW
from flowmill.app.chat import chat_models
from flowmill.app.launching import schema_of
from flowmill.app.operations import Operations, Subject
from flowmill.app.views import Json
from flowmill.core.definition import Kind
from flowmill.core.ids import derived_id
from flowmill.core.problem import FlowmillError

FIT_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
"""What every model's API takes."""


class ToolView(TypedDict):
    tool: str
    """Its `name`, unless a model could not call it by that."""
    kind: Kind
    name: str
    title: str
    description: str
    schema: Json
    """Of its inputs."""


class ToolOperations(Subject):
    async def list(self, *, tool: str | None = None) -> builtins.list[ToolView]:
        """The workflows and agents that you may run, or the one that is this `tool`. It takes no more than a token."""
        views = []
        for each in await chat_models(Operations(self._mill, self._actor)):
            if each.name == BATCH_WORKFLOW or each.body.get("enabled") is False or tool not in (None, _tool(each.name)):
                continue
            try:
                schema = await schema_of(self._mill, self._actor, each)
            except FlowmillError:
                continue  # it no longer reads, and so could not be run either
            title, about = (str(each.body.get(key) or "") for key in ("title", "description"))
            views.append(
                ToolView(
                    tool=_tool(each.name), kind=each.kind, name=each.name, title=title, description=about, schema=schema
                )
            )
        shown: builtins.list[ToolView] = self._mill.secrets.redactor.masked(views)
        return shown


def _tool(name: str) -> str:
    return name if FIT_NAME.fullmatch(name) else f"{re.sub('[^A-Za-z0-9_-]+', '_', name)[:55]}_{derived_id(name)[:8]}"
