"""What stands under the root key `tests`."""

from collections.abc import Callable, Iterable
from dataclasses import field
from datetime import UTC
from typing import Any, ClassVar, Literal

from flowmill.core.codec import Values
from flowmill.core.problem import Position, Problem
from flowmill.formats.times import parse_moment
from flowmill.tasks.spec import Condition, Duration, Locate, Spec, refusal, spec


@spec
class ToolRequest(Spec):
    closed: ClassVar = True

    name: str
    arguments: Any = field(default_factory=dict)


@spec
class Mock(Spec):
    """The outcome of a call, where a plain result does not say enough."""

    closed: ClassVar = True

    returns: Any = None
    error: str | None = None
    tool_calls: list[ToolRequest] = field(default_factory=list)
    code: str = "mock-error"
    when: Any = None
    after: Duration = 0

    @classmethod
    def fits(cls, mapping: Values) -> bool:
        """A result may have an `error` among its keys, too."""
        keys = {str(key).replace("_", "-") for key in mapping}
        is_error = mapping.get("error") is not None and keys <= {"error", "code", "when", "after"}
        return is_error or not keys.isdisjoint(("returns", "tool-calls"))

    def problems(self) -> Iterable[Problem]:
        if self.error is not None and (self.tool_calls or "returns" in self.written):
            yield Problem("bad-mock", "a call that fails gives nothing", "keep `error` or the result", self.at)


@spec
class Fixture(Spec):
    """A file's content, written out."""

    closed: ClassVar = True

    text: str | None = None
    rows: list[Any] | None = None

    def problems(self) -> Iterable[Problem]:
        if (self.text is None) == (self.rows is None):
            yield Problem("bad-fixture", "a file is given by `text` or by `rows`", "write one of them", self.at)


@spec
class StartingDocument(Spec):
    closed: ClassVar = True

    name: str
    value: Any
    metadata: Values | None = None


@spec
class OfferedTool(Spec):
    closed: ClassVar = True

    name: str
    description: str = ""
    schema: Values | None = None


@spec
class EarlierRun(Spec):
    closed: ClassVar = True

    workflow: str = ""
    inputs: Values = field(default_factory=dict)


@spec
class Expectation(Spec):
    """Something that must hold once the run has ended."""

    closed: ClassVar = True

    state: Literal["success", "warning", "skipped", "failed", "cancelled"] | None = None
    error: str | None = None
    outputs: Values | None = None
    keep: Values | None = None
    task: str | None = None
    times: int | None = None
    with_: Any = None
    file: str | None = None
    text: str | None = None
    rows: list[Any] | None = None

    def problems_at(self, at: Locate) -> Iterable[Problem]:
        if all(value is None or value == {} for value in self.written.values()):
            yield Problem("bad-expectation", "this expects nothing", "add `outputs`, `state` or `task`", self.at)
        for key, subject in (("times", "task"), ("with", "task"), ("text", "file"), ("rows", "file")):
            if key in self.written and getattr(self, subject) is None:
                yield Problem("missing-key", f"`{key}` is about a {subject}", f"add `{subject}:`", self.at)


@spec
class Test(Spec):
    """One run of a workflow, agent or flow, offline, and what must come of it."""

    closed: ClassVar = True

    name: str
    description: str = ""
    workflow: str = ""
    inputs: Values = field(default_factory=dict)
    now: str = ""
    keep: Values = field(default_factory=dict)
    secrets: dict[str, str | None] = field(default_factory=dict)
    files: dict[str, str | Fixture | None] = field(default_factory=dict)
    databases: dict[str, str] = field(default_factory=dict)
    documents: list[StartingDocument] = field(default_factory=list)
    embeddings: Literal["words"] | None = None
    scripts: Literal["run"] | None = None
    mcp: dict[str, list[OfferedTool | str]] = field(default_factory=dict)
    before: list[EarlierRun] = field(default_factory=list)
    mocks: dict[str, list[Mock | Any] | Mock | Any] = field(default_factory=dict)
    expect: list[Expectation | Condition] | Expectation | Condition = field(default_factory=list)
    locate: Callable[[Any, Any], Position] = field(init=False)

    @property
    def expectations(self) -> list[Expectation | Condition]:
        return self.expect if isinstance(self.expect, list) else [self.expect]

    def problems_at(self, at: Locate) -> Iterable[Problem]:
        self.locate = at
        if self.now:
            yield from refusal(at(self.written, "now"), parse_moment, self.now, UTC)
        for each in self.expectations:
            if not isinstance(each, Expectation) and ("$" not in each.source or each.secret_name):
                cause = "this does not look at the run, so it could never tell a good one from a bad one"
                yield Problem("bad-expectation", cause, "write an expression such as $['total'] == 3", each.at)
