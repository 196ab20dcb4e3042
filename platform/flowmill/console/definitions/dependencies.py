"""What a definition uses or follows, and what uses or follows it."""

from functools import partial
from typing import NamedTuple

from nicegui import ui

from flowmill.app.outline import BlockView, NodeView, bare_node
from flowmill.console import kit
from flowmill.console.definitions.shown import Shown
from flowmill.console.graph import Graph
from flowmill.console.visit import Visit


class Neighbour(NamedTuple):
    kind: str
    name: str
    relation: str
    comes_first: bool

    @property
    def url(self) -> str:
        return kit.definition_url(self.kind, self.name, tab="dependencies")


async def dependencies(visit: Visit, shown: Shown) -> None:
    definitions, own, found = (await visit.ops()).definitions, (shown.kind, shown.name), []
    for link in await definitions.links(name=shown.name):
        follows = link["how"] == "follows"
        if (link["kind"], link["name"]) == own:
            found.append(Neighbour(link["other_kind"], link["other"], "Runs after" if follows else "Uses", follows))
        elif (link["other_kind"], link["other"]) == own:
            found.append(Neighbour(link["kind"], link["name"], "Followed by" if follows else "Used by", not follows))
    if not found:
        with kit.card():
            kit.empty("It stands alone", "Definitions that it names, and those that name it, are shown here.", "hub")
        return
    known = {(each["kind"], each["name"]) for each in await definitions.list(builtin=True)}
    neighbours = {str(number): each for number, each in enumerate(sorted(found, key=lambda each: not each.comes_first))}
    urls = {path: each.url for path, each in neighbours.items() if (each.kind, each.name) in known}

    def name(path: str) -> object:
        return ui.link(neighbours[path].name, urls[path]) if path in urls else ui.label(neighbours[path].name)

    with kit.card(flush=True):
        graph = Graph(_outline(shown, neighbours), lambda path: ui.navigate.to(urls[path]) if path in urls else None)
        graph.classes("neighbours").select("own")
    with kit.card(flush=True):
        rows = [(each.relation, partial(name, path), each.kind) for path, each in neighbours.items()]
        kit.table(("Relation", "Name", "Kind"), rows)


def _outline(shown: Shown, neighbours: dict[str, Neighbour]) -> NodeView:
    nodes = {path: bare_node(path, each.name, each.kind) for path, each in neighbours.items()}
    first = [path for path, each in neighbours.items() if each.comes_first]
    ordered: list[NodeView] = [nodes.pop(path) for path in first]
    ordered.append({**bare_node("own", shown.name, shown.kind), "after": first})
    ordered += [{**node, "after": ["own"]} for node in nodes.values()]
    return {**bare_node("", "", ""), "blocks": [BlockView(role="parallel", label="", nodes=ordered)]}
