"""The keys `tools` and `config` of a prompt task."""

from collections.abc import Iterable
from dataclasses import field
from typing import ClassVar

from flowmill.core.codec import Values
from flowmill.core.problem import Problem
from flowmill.tasks.base import ConnectorUse
from flowmill.tasks.schemas import schema_problems
from flowmill.tasks.spec import Expressions, Locate, Reference, Spec, Text, spec

KINDS = ("workflow", "connector", "mcp")
MOST_ROUNDS = MOST_HISTORY = 200


@spec
class ByName(Spec):
    name: str


@spec
class McpUse(Spec):
    """An MCP server: at a URL, or a program that speaks over its standard streams."""

    closed: ClassVar[bool] = True

    url: Text | None = None
    """Of a server that speaks Streamable HTTP."""
    command: list[str] = field(default_factory=list)
    """A program and its arguments, in place of `url`."""
    env: dict[str, str] = field(default_factory=dict)
    """Variables for `command`. A value `$NAME` is the secret of that name."""
    tools: list[str] | None = None
    """Offer only these of the server's tools."""

    def problems(self) -> Iterable[Problem]:
        if bool(self.url) == bool(self.command):
            yield Problem("bad-tool", "`mcp` takes `url` or `command`", "write one of them", self.at)
        elif self.env and self.url:
            fix = "put the server's credentials in `context-variables`, under its scheme and host"
            yield Problem("bad-tool", "`env` is for a `command`", fix, self.at)


@spec
class ToolUse(Spec):
    """Something that the model may call."""

    closed: ClassVar[bool] = True  # a mistyped `approve` or `inputs` would leave the tool to the model
    aliases: ClassVar = {"parameters": "schema"}
    inert: ClassVar = ("type",)

    workflow: str | ByName | None = None
    """The model gives its inputs, and gets its outputs."""
    connector: ConnectorUse | None = None
    """A connector's `name` and `command`."""
    mcp: McpUse | Text | None = None
    name: str = ""
    """What the model calls it. For `mcp`, a prefix for the server's names."""
    description: str = ""
    """For the model, in place of the tool's own."""
    schema: Values | None = None
    """The JSON Schema of the arguments, in place of the tool's own."""
    inputs: Expressions = field(default_factory=dict)
    """Arguments that you set. The model cannot see or change them."""
    approve: bool | Text = False
    """Each call waits for a person: true, or the approvers' names."""

    @classmethod
    def fits(cls, mapping: Values) -> bool:
        return not mapping.keys().isdisjoint(KINDS)

    @property
    def workflow_name(self) -> str:
        return self.workflow.name if isinstance(self.workflow, ByName) else self.workflow or ""

    def references(self) -> Iterable[Reference]:
        if self.workflow:
            yield Reference("workflow", self.workflow_name, self.at)
        if use := self.connector:
            yield Reference("connector", use.name, use.at, use.command)

    def problems_at(self, at: Locate) -> Iterable[Problem]:
        if sum(bool(getattr(self, kind)) for kind in KINDS) != 1:
            fix = "give each its own entry"
            yield Problem("bad-tool", "a tool is one `workflow`, `connector` or `mcp`", fix, self.at)
        if self.connector and not (self.connector.name and self.connector.command):
            yield Problem("missing-key", "`connector` needs `name` and `command`", "add both", self.connector.at)
        if self.mcp and (self.schema is not None or self.description):
            yield Problem("bad-tool", "an MCP server describes its own tools", "remove the key", self.at)
        if self.schema is not None:
            yield from schema_problems(self.schema, self.at)


@spec
class PromptConfig(Spec):
    max_rounds: int = 5
    """Rounds of tool calls, after which the model must answer."""
    budget: float | None = None
    """USD for the task's model calls and those of its tools."""
    thread: Text | None = None
    """The id of a conversation whose earlier turns the model is given. Each caller has their own."""
    history: int = 20
    """Turns of the thread that are loaded and kept."""
    cite: Text | None = None
    """Documents to answer from. The result then has `citations`, and a text answer under `result`."""
    attachments: Text | None = None
    """Pictures and PDFs: a path or URL, or a list of them."""
    attach_from: list[str] | str = field(default_factory=list)
    """Folders and URLs that computed `attachments` may come from, besides uploads and the run's own files."""

    @property
    def is_plain(self) -> bool:
        return self.budget is None and not (self.thread or self.cite or self.attachments)

    def problems(self) -> Iterable[Problem]:
        for key, value, most in (("max-rounds", self.max_rounds, MOST_ROUNDS), ("history", self.history, MOST_HISTORY)):
            if not 1 <= value <= most:
                yield Problem("bad-value", f"`{key}` cannot be {value}", f"write a number from 1 to {most}", self.at)
        if self.budget is not None and not self.budget > 0:
            yield Problem("bad-value", "`budget` leaves nothing to spend", "remove it for no limit", self.at)
