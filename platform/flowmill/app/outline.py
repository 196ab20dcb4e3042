"""The shape of a plan as plain values, for drawing."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Literal, TypedDict

from flowmill.core.definition import Definition
from flowmill.core.plan import Branch, Graph, Loop, Node, Repeat, Sequence
from flowmill.formats.workflow import spec_of
from flowmill.formats.workflow.nodes import Builder
from flowmill.formats.workflow.specs import Runnable, Workflow
from flowmill.tasks.base import Task

if TYPE_CHECKING:
    from flowmill.app.mill import Flowmill

Role = Literal["tasks", "parallel", "case", "errors", "finally", "afterwards"]
_PASSES = re.compile(r"\[\d+\]|\{\d+\}|[@~]\d+|(?<=!)\d+")


class UseView(TypedDict):
    kind: str
    name: str


class BlockView(TypedDict):
    role: Role
    """The nodes of all but a `parallel` block run in order. Of a node's `case` blocks, one runs."""
    label: str
    nodes: list["NodeView"]


class NodeView(TypedDict):
    path: str
    """That of its records, without the numbers of items, rounds, visits and tries."""
    name: str
    type: str
    line: int
    traits: list[Literal["condition", "loop", "repeat", "retry", "jump"]]
    uses: list[UseView]
    after: list[str]
    """The paths of the siblings that lead to it."""
    jumps: list[str]
    """The paths of the siblings that its `next` spells out."""
    blocks: list[BlockView]


def node_path(record_path: str) -> str:
    """The path of the node that a record belongs to: `rows[7]/ask~2` gives `rows/ask`."""
    return _PASSES.sub("", record_path)


def nodes_in(node: NodeView) -> Iterator[NodeView]:
    """At any depth, each before those inside it."""
    for block in node["blocks"]:
        for child in block["nodes"]:
            yield child
            yield from nodes_in(child)


def outline_of(definition: Definition, mill: "Flowmill") -> NodeView:
    """The root, whose path is empty. What cannot be run has no blocks."""
    whole = bare_node("", definition.name, definition.kind, definition.at.line)
    if definition.kind == "flow":
        from flowmill.formats.flow.compiler import compile_flow
        from flowmill.formats.flow.files import flow_of

        root = compile_flow(flow_of(definition, mill.settings), mill.services, 0).root
    elif isinstance(found := spec_of(definition), Runnable):
        build = Builder(1)
        policy = build.policy(found) if isinstance(found, Workflow) else {}
        root = Sequence(name=found.name, task=found, at=found.at, children=build.nodes(found.body()), **policy)
    else:
        return whole
    return {**whole, "blocks": _blocks(root, "")}


def bare_node(path: str, name: str, kind: str, line: int = 0) -> NodeView:
    return NodeView(path=path, name=name, type=kind, line=line, traits=[], uses=[], after=[], jumps=[], blocks=[])


def _node(node: Node, path: str) -> NodeView:
    task, inner = node.task, node.body if isinstance(node, Loop) else node
    if isinstance(task, Task):
        view = bare_node(path, task.name or task.type, task.type or "workflow", node.at.line)
    else:
        view = bare_node(path, node.name.removeprefix("."), task.type.rpartition(".")[2] or "Listener", node.at.line)
    has = {
        "condition": task.condition if isinstance(task, Task) else task.run_if,
        "loop": inner is not node,
        "repeat": isinstance(inner, Repeat),
        "retry": inner.retry,
        "jump": node.next,
    }
    view["traits"] = [trait for trait, given in has.items() if given]  # type: ignore[misc]
    view["uses"] = [UseView(kind=each.kind, name=each.name) for each in task.references()]
    view["blocks"] = _blocks(node, path) if inner is node else _blocks(inner, path) + _blocks(node, path)
    return view


def _blocks(node: Node, path: str) -> list[BlockView]:
    found: list[tuple[Role, str, tuple[Node, ...], str]] = []
    if isinstance(node, Branch):
        found += [("case", "then" if key is True else str(key), nodes, path) for key, nodes in node.cases.items()]
        found.append(("case", "else", node.children, path))
    elif isinstance(node, Sequence):
        found.append(("parallel" if isinstance(node, Graph) else "tasks", "", node.children, path))
    found.append(("errors", "on error", node.errors, f"{path}!"))
    found.append(("finally", "finally", node.cleanup, f"{path}!!"))
    found.append(("afterwards", "afterwards", node.afterwards, f"{path}!!"))
    return [
        BlockView(role=role, label=label, nodes=_linked(nodes, within, node if role == "parallel" else None))
        for role, label, nodes, within in found
        if nodes
    ]


def _linked(nodes: tuple[Node, ...], within: str, graph: Node | None) -> list[NodeView]:
    prefix = f"{within}/" if within else ""
    views = {node.name: _node(node, prefix + node.name) for node in nodes}
    first = {view["name"]: name for name, view in reversed(views.items())}
    leading: Iterable[str] = ()
    for node in nodes:
        view, jump = views[node.name], node.task.next if node.next else None
        view["after"] = [
            prefix + name for name in (graph.needs.get(node.name, ()) if isinstance(graph, Graph) else leading)
        ]
        targets = [] if jump is None else [jump.source] if jump.source in first else jump.spelled_texts
        view["jumps"] = [prefix + first[name] for name in dict.fromkeys(targets) if name in first]
        leading = () if jump and jump.source in (*first, "end") else (node.name,)
    return list(views.values())
