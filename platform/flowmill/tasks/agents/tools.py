"""From the entries of `tools` to what a model is offered, and from its call to the work."""

import re
from copy import copy
from typing import TYPE_CHECKING, Any, TypedDict

from flowmill.core.codec import Values
from flowmill.core.jsontext import jsonable
from flowmill.core.problem import FlowmillError, NotFound, nearest
from flowmill.engine.attempt import Attempt
from flowmill.tasks.agents.arguments import folded, respelt, without
from flowmill.tasks.agents.specs import ToolUse
from flowmill.tasks.base import Task, TaskScope
from flowmill.tasks.connector import ConnectorTask
from flowmill.tasks.spec import evaluate
from flowmill.tasks.workflow import WorkflowTask

if TYPE_CHECKING:
    from flowmill.connectors.restapi.signature import Signature


class Tool(TypedDict):
    """A plain value, so that a resumed run has the tools that it began with."""

    name: str
    description: str
    parameters: Values
    """Their JSON Schema, as the model sees it."""
    fixed: Values
    hidden: list[str]
    """The names that the model may not give: those that are fixed, and others that would undo them."""
    spread: list[str]
    target: str
    """Its name at its source."""


class Source:
    """One entry of `tools`."""

    def __init__(self, use: ToolUse, scope: TaskScope) -> None:
        self.use, self.scope = use, scope

    async def tools(self, attempt: Attempt) -> list[Tool]:
        raise NotImplementedError

    async def call(self, tool: Tool, inputs: Values, part: Attempt) -> Any:
        raise NotImplementedError

    async def rest(self) -> None:
        """Let go of what is held between calls. Another call may follow."""

    def _fixed(self) -> Values:
        return evaluate(self.use.inputs, self.scope.state, self.scope)

    def _tool(self, target: str, description: str, schema: Values, fixed: Values, *hidden: str) -> Tool:
        schema = jsonable(schema if self.use.schema is None else self.use.schema)
        return Tool(
            name=tool_name(self.use.name or target),
            description=self.use.description or description or target,
            parameters=without(schema, [*fixed, *hidden]),
            fixed=fixed,
            hidden=[*fixed, *hidden],
            spread=[],
            target=target,
        )

    async def _run(self, task: Task, inputs: Values, part: Attempt) -> Any:
        scope = copy(self.scope)
        scope.inputs = inputs
        return await task.run(part, scope)


class WorkflowSource(Source):
    async def tools(self, attempt: Attempt) -> list[Tool]:
        name, walk = self.use.workflow_name, attempt.walk
        plan = await walk.ports.plan("workflow", name, attempt.run.version)
        await walk.ports.warden.admit_call(plan, walk.plan, walk.run)  # before its inputs are shown to anyone
        workflow, fixed = plan.root.task, self._fixed()
        schema = workflow.input_schema()
        known = {*map(folded, schema["properties"]), *map(folded, workflow.inputs)}
        # A misspelt one would leave the input that was meant to the model.
        if stray := [key for key in fixed if folded(key) not in known and key not in workflow.names()]:
            fix = nearest(stray[0], schema["properties"], "declare it among that workflow's `inputs`")
            raise FlowmillError("bad-tool", f"the workflow {name!r} takes no input {stray[0]!r}", fix, self.use.at)
        fixed |= respelt(fixed, schema["properties"])
        read = [source for key in respelt(fixed, workflow.inputs) for source in workflow.sources_of(key)]
        return [self._tool(name, workflow.description or workflow.title, schema, fixed, *read)]

    async def call(self, tool: Tool, inputs: Values, part: Attempt) -> Any:
        outputs = await self._run(WorkflowTask(name=tool["target"], at=self.use.at), inputs, part)
        return {key: value for key, value in outputs.items() if (key, value) != ("workflow-status", "executed")}


class ConnectorSource(Source):
    async def tools(self, attempt: Attempt) -> list[Tool]:
        use = self.use.connector
        assert use
        fixed, name = self._fixed(), f"{use.name}-{use.command}"
        if (signature := self._signature()) is None:
            return [self._tool(name, "", {}, fixed, *use.command_attribute)]
        if signature.body_fields and isinstance(body := fixed.get("body"), dict):
            fixed = body | fixed
        configured = self.scope.variables(use.name).keys() & signature.path
        fixed = respelt(fixed, signature.schema["properties"])
        hidden = [*use.command_attribute, *configured, *signature.credentials]
        tool = self._tool(signature.name or name, signature.description, signature.schema, fixed, *hidden)
        tool["spread"] = signature.spread
        return [tool]

    async def call(self, tool: Tool, inputs: Values, part: Attempt) -> Any:
        assert self.use.connector
        signature = self._signature()
        task = ConnectorTask(name=tool["name"], connector=self.use.connector)
        return await self._run(task, signature.placed(inputs) if signature else inputs, part)

    def _signature(self) -> "Signature | None":
        """None if there is no OpenAPI document to say."""
        from flowmill.connectors.restapi.signature import signature_of

        use = self.use.connector
        assert use
        if self.scope.services.models.serves(use.name, use.command):
            return None
        if (connector := self.scope.definition("connector", use.name)) is None:
            fix = "install the template or file that defines it"
            raise NotFound("unknown-connector", f"there is no connector {use.name!r}", fix, use.at)
        return signature_of(connector.definition, use.command) if connector.filetype == "restapi" else None


def source_of(use: ToolUse, scope: TaskScope) -> Source:
    if use.mcp:
        from flowmill.tasks.agents.mcp import McpSource

        return McpSource(use, scope)
    return (WorkflowSource if use.workflow else ConnectorSource)(use, scope)


def tool_name(name: str) -> str:
    """In the letters that every provider takes."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", name.replace("}", ""))
    return (name if re.match("[A-Za-z_]", name) else f"_{name}")[:64]


def refuse_twins(names: list[str]) -> None:
    if twin := next((name for place, name in enumerate(names) if name in names[:place]), None):
        raise FlowmillError("repeated-tool", f"two tools are named {twin!r}", "give one entry of `tools` a `name`")
