"""Which definitions use, or start after, which others."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Literal, TypedDict

from flowmill.core.definition import Definition
from flowmill.core.problem import FlowmillError
from flowmill.formats.workflow import references, spec_of
from flowmill.formats.workflow.specs import Runnable


class LinkView(TypedDict):
    kind: str
    name: str
    how: Literal["uses", "follows"]
    """It follows a definition whose runs trigger it."""
    other_kind: str
    other: str


def links_of(definitions: Iterable[Definition]) -> list[LinkView]:
    """A name that a template gives is not known, and a definition that no longer reads has no links."""
    links = []
    for each in definitions:
        with suppress(FlowmillError):
            used = {(reference.kind, reference.name) for reference in references(each)}
            ends: dict[Any, set[tuple[Any, str]]] = {"uses": used, "follows": set(_followed(each))}
            for how, others in ends.items():
                links += [
                    LinkView(kind=each.kind, name=each.name, how=how, other_kind=kind, other=name)
                    for kind, name in sorted(others)
                ]
    return links


def _followed(definition: Definition) -> Iterator[tuple[str, str]]:
    found: Any = spec_of(definition)
    if isinstance(found, Runnable):
        yield from (("workflow", name) for job in found.all_jobs() if job.after for name in job.upstream().workflows)
    elif definition.kind == "flow":
        from flowmill.formats.flow.triggers import FlowListener, nested

        for trigger in (each for each in found.triggers if isinstance(each, FlowListener)):
            named: list[Any] = [*nested(trigger.conditions), *getattr(trigger.preconditions, "flows", ())]
            yield from (("flow", f"{each.namespace}/{each.flow_id}") for each in named if getattr(each, "flow_id", ""))
