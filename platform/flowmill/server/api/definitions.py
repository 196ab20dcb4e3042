"""Routes for definitions. A name may hold slashes, so a GET has nothing after it."""

from pydantic import Field

from flowmill.app.launching import InputsView
from flowmill.app.links import LinkView
from flowmill.app.operations.definitions import DiffView, SaveResult
from flowmill.app.operations.tools import ToolView
from flowmill.app.outline import NodeView
from flowmill.app.views import DefinitionDetail, DefinitionView, ProblemView
from flowmill.core.definition import Kind
from flowmill.server.api.routing import LARGEST, Fields, Number, subject
from flowmill.server.protocol import Ops

router = subject("definitions")


class Source(Fields):
    source: str
    """YAML, as in a file."""


class Draft(Source):
    attachment: str | None = None
    """A connector's script or OpenAPI document. Left out, the stored one is kept."""


class Save(Draft):
    base_revision: int | None = Field(None, ge=0, le=LARGEST)
    """Save only if this is still the last revision. With 0, only if the name is free."""
    only: str | None = None
    """Where the source defines several names, the one to save: `name` or `kind:name`."""


class Rollback(Fields):
    revision: int = Field(ge=0, le=LARGEST)
    kind: Kind | None = None


class Copy(Fields):
    to: str = Field(min_length=1, max_length=200)
    kind: Kind | None = None
    revision: int | None = Field(None, ge=0, le=LARGEST)


@router.get("/definitions")
async def list_definitions(ops: Ops, kind: Kind | None = None, builtin: bool = False) -> list[DefinitionView]:
    """By kind and name. `builtin` adds those that come with Flowmill."""
    return await ops.definitions.list(kind=kind, builtin=builtin)


@router.post("/definitions")
async def save_definitions(ops: Ops, body: Save) -> SaveResult:
    """Stores all that the source defines, or nothing. A Python connector takes the `run-code` right."""
    return await ops.definitions.save(**dict(body))


@router.post("/definitions/validate")
async def validate_definitions(ops: Ops, body: Draft) -> list[ProblemView]:
    """What saving would find wrong. Stores nothing."""
    return await ops.definitions.validate(**dict(body))


@router.get("/definitions/{name:path}")
async def get_definition(ops: Ops, name: str, kind: Kind | None = None, revision: Number = None) -> DefinitionDetail:
    """`kind` is needed only where several kinds have the name."""
    return await ops.definitions.get(name, kind=kind, revision=revision)


@router.delete("/definitions/{name:path}", status_code=204)
async def archive_definition(ops: Ops, name: str, kind: Kind | None = None) -> None:
    """Hides it from new runs. Its revisions stay, and a rollback brings it back."""
    await ops.definitions.archive(name, kind=kind)


@router.post("/definitions/{name:path}/rollback")
async def roll_back_definition(ops: Ops, name: str, body: Rollback) -> SaveResult:
    """Stores an earlier revision as a new one."""
    return await ops.definitions.rollback(name, **dict(body))


@router.post("/definitions/{name:path}/copy")
async def copy_definition(ops: Ops, name: str, body: Copy) -> SaveResult:
    """A name that is taken is a 409."""
    return await ops.definitions.copy(name, **dict(body))


@router.get("/revisions/{name:path}")
async def list_revisions(ops: Ops, name: str, kind: Kind | None = None) -> list[DefinitionView]:
    """Oldest first."""
    return await ops.definitions.revisions(name, kind=kind)


@router.get("/diff/{name:path}")
async def compare_revisions(
    ops: Ops, name: str, kind: Kind | None = None, old: Number = None, new: Number = None
) -> DiffView:
    """A unified diff. By default `new` is the last revision, and `old` the one before `new`."""
    return await ops.definitions.diff(name, kind=kind, old=old, new=new)


@router.get("/outline/{name:path}")
async def get_outline(ops: Ops, name: str, kind: Kind | None = None, revision: Number = None) -> NodeView:
    """Its tasks as a tree, with what leads to each."""
    return await ops.definitions.outline(name, kind=kind, revision=revision)


@router.post("/outline")
async def outline_source(ops: Ops, body: Source) -> list[NodeView]:
    """The outline of each definition that can be read from the source. Stores nothing."""
    return await ops.definitions.outline_source(body.source)


@router.get("/inputs/{name:path}")
async def get_inputs(ops: Ops, name: str, kind: Kind | None = None) -> InputsView:
    """What a run of it takes, as a JSON Schema, and the secrets that it would lack."""
    return await ops.definitions.inputs(name, kind=kind)


@router.get("/archive")
async def list_archived(ops: Ops, kind: Kind | None = None) -> list[DefinitionView]:
    """The last revision of each name that is archived."""
    return await ops.definitions.archived(kind=kind)


@router.get("/links")
async def list_links(ops: Ops, name: str | None = None) -> list[LinkView]:
    """Which definitions use or follow which. With `name`, only the links that have it at one end."""
    return await ops.definitions.links(name=name)


@router.get("/problems")
async def list_problems(ops: Ops) -> list[ProblemView]:
    """What is wrong with the project's files."""
    return await ops.definitions.problems()


@router.get("/tools")
async def list_tools(ops: Ops, tool: str | None = None) -> list[ToolView]:
    """The workflows and agents that you may run, each with the JSON Schema of its inputs, as `/mcp` offers them."""
    return await ops.tools.list(tool=tool)
