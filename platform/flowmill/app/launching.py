"""What someone needs to know to start a run."""

from dataclasses import replace
from typing import TypedDict

from flowmill.access.rights import Actor
from flowmill.app.catalog import RUNNABLE
from flowmill.app.mill import Flowmill
from flowmill.app.secret_uses import uses_of
from flowmill.app.views import Json
from flowmill.core.definition import Definition
from flowmill.core.jsontext import jsonable
from flowmill.formats.workflow import references, spec_of
from flowmill.formats.workflow.input_schema import input_schema
from flowmill.formats.workflow.specs import Agent, Workflow


class InputsView(TypedDict):
    kind: str
    name: str
    title: str
    description: str
    schema: Json
    """Of the inputs. A run may take others too."""
    missing_secrets: list[str]
    """Those that it names, or that what it uses does, and that are not set."""


async def inputs_view(mill: Flowmill, actor: Actor, definition: Definition) -> InputsView:
    used = await _with_used(mill, actor, definition)
    uses = uses_of(used, {secret.name for secret in await mill.secrets.names()}, mill.settings.environ)
    return InputsView(
        kind=definition.kind,
        name=definition.name,
        title=str(definition.body.get("title") or ""),
        description=str(definition.body.get("description") or ""),
        schema=jsonable(_schema(mill, definition, used)),
        missing_secrets=sorted({use["secret"] for use in uses if use["missing"]}),
    )


async def schema_of(mill: Flowmill, actor: Actor, definition: Definition) -> Json:
    used = await _with_used(mill, actor, definition) if definition.kind == "agent" else [definition]
    schema: Json = jsonable(_schema(mill, definition, used))
    return schema


def _schema(mill: Flowmill, definition: Definition, used: list[Definition]) -> Json:
    if definition.kind == "flow":
        from flowmill.formats.flow.files import flow_of
        from flowmill.formats.flow.input_schema import input_schema as flow_schema

        return flow_schema(flow_of(definition, mill.settings).inputs)
    runnable = spec_of(definition)
    assert isinstance(runnable, Workflow | Agent)
    if isinstance(runnable, Agent) and not runnable.context_agent:
        # It declares nothing, and hands all that it is given to its first step.
        first = [each[:2] for step in runnable.body()[:1] for each in step.references()]
        others = [each for each in used if each is not definition]
        for step in (each for each in others if (each.kind, each.name) in first):
            return _schema(mill, step, others) | {"required": []}
    return input_schema(runnable)


async def _with_used(mill: Flowmill, actor: Actor, definition: Definition) -> list[Definition]:
    """However deep, as far as the actor sees. A connector or a prompt has the secrets of whatever uses it."""
    used, seen = [definition], {(definition.kind, definition.name)}
    for user in used:  # grows as it is walked
        for kind, name, *_ in references(user) if user.kind in RUNNABLE else ():
            if (kind, name) not in seen and (found := await mill.catalog.find(kind, name)) and actor.reach(found):
                moved = replace(found, body=found.body | {"namespace": user.namespace})
                used.append(found if kind in RUNNABLE else moved)
            seen.add((kind, name))
    return used
