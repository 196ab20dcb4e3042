"""Where each node and arrow of an outline goes: top to bottom, with containers around their children."""

from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import Any

from flowmill.app.outline import BlockView, NodeView

WIDTH, HEIGHT = 192, 46
ACROSS, DOWN = 16, 26
PADDING, LABEL = 12, 24
LANE, MOST_LANES = 12, 6
"""A go-to, and an arrow that passes a row, each take a lane."""
MOST_ABREAST = 3
"""Of parallel tasks that no arrows join."""

Point = tuple[float, float]


@dataclass
class Piece:
    """What lies in it is placed from its own corner, until `drawing` adds the corners up."""

    width: float
    height: float
    box: dict[str, Any] | None = None
    x: float = 0
    y: float = 0
    parts: list["Piece"] = field(default_factory=list)
    arrows: list[tuple[str, list[Point]]] = field(default_factory=list)

    @property
    def middle(self) -> float:
        return self.x + self.width / 2


def drawing(outline: NodeView) -> dict[str, Any]:
    """Its `boxes` are nodes and labelled regions, each before those inside it."""
    whole = _inside(outline)
    boxes: list[dict[str, Any]] = []
    arrows: list[dict[str, str]] = []

    def add(piece: Piece, left: float, top: float) -> None:
        x, y = left + piece.x, top + piece.y
        if piece.box:
            boxes.append({**piece.box, "x": round(x), "y": round(y), "width": piece.width, "height": piece.height})
        for kind, points in piece.arrows:
            arrows.append({"kind": kind, "d": _path(kind, [(round(x + dx), round(y + dy)) for dx, dy in points])})
        for part in piece.parts:
            add(part, x, y)

    add(whole, 0, 0)
    return {"width": whole.width, "height": whole.height, "boxes": boxes, "arrows": arrows}


def _path(kind: str, points: list[Point]) -> str:
    (x, y), *rest = points
    steps = [f"M{x} {y}"]
    for to_x, to_y in rest:
        half = (y + to_y) / 2
        steps.append(f"L{to_x} {to_y}" if kind == "jump" else f"C{x} {half} {to_x} {half} {to_x} {to_y}")
        x, y = to_x, to_y
    return "".join(steps)


def _node(node: NodeView) -> Piece:
    used = ", ".join(each["name"] for each in node["uses"] if each["name"] != node["name"])
    detail = " · ".join(filter(None, (node["type"], used)))
    box = {"path": node["path"], "name": node["name"], "detail": detail, "traits": node["traits"]}
    if not node["blocks"]:
        return Piece(WIDTH, HEIGHT, box)
    return _framed(_inside(node), box | {"holds": True}, HEIGHT + 4)


def _framed(content: Piece, box: dict[str, Any], header: float) -> Piece:
    content.x, content.y = PADDING, header
    return Piece(content.width + 2 * PADDING, content.height + header + PADDING, box, parts=[content])


def _inside(node: NodeView) -> Piece:
    cases = [_block(block) for block in node["blocks"] if block["role"] == "case"]
    others = [[_block(block)] for block in node["blocks"] if block["role"] != "case"]
    return _rows([*_wrapped(cases), *others], ACROSS)


def _block(block: BlockView) -> Piece:
    nodes = block["nodes"]
    pieces = {node["path"]: _node(node) for node in nodes}
    if block["role"] != "parallel":
        made = _sequence(nodes, pieces)
    elif any(node["after"] for node in nodes):
        made = _layered(nodes, pieces)
    else:
        made = _rows(_wrapped(list(pieces.values())), ACROSS)
    return (
        _framed(made, {"label": block["label"], "role": block["role"]}, LABEL)
        if block["role"] not in ("tasks", "parallel")
        else made
    )


def _wrapped(pieces: list[Piece]) -> list[list[Piece]]:
    return [pieces[start : start + MOST_ABREAST] for start in range(0, len(pieces), MOST_ABREAST)]


def _rows(rows: list[list[Piece]], gap: float) -> Piece:
    """Each is centred."""
    widths = [sum(piece.width + ACROSS for piece in row) - ACROSS for row in rows]
    whole = Piece(max(widths, default=0), 0)
    for row, width in zip(rows, widths, strict=True):
        x, y = (whole.width - width) / 2, whole.height + gap * bool(whole.parts)
        for piece in row:
            piece.x, piece.y = x, y
            x += piece.width + ACROSS
        whole.height = y + max(piece.height for piece in row)
        whole.parts += row
    return whole


def _sequence(nodes: list[NodeView], pieces: dict[str, Piece]) -> Piece:
    whole = _rows([[piece] for piece in pieces.values()], DOWN)
    jumps = [(pieces[node["path"]], pieces[target]) for node in nodes for target in node["jumps"]]
    gutter = LANE * (min(len(jumps), MOST_LANES) + 1) if jumps else 0
    for piece in whole.parts:
        piece.x += gutter
    for node in nodes:
        end = pieces[node["path"]]
        for start in (pieces[path] for path in node["after"]):
            whole.arrows.append(("next", [(start.middle, start.y + start.height), (end.middle, end.y)]))
    for number, (start, end) in enumerate(sorted(jumps, key=lambda pair: abs(pair[0].y - pair[1].y))):
        lane, leaves, lands = gutter + whole.width + LANE * (number % MOST_LANES + 2), start.y + 31, end.y + 15
        points = [(start.x + start.width, leaves), (lane, leaves), (lane, lands), (end.x + end.width, lands)]
        whole.arrows.append(("jump", points))
    whole.width += 2 * gutter
    return whole


def _layered(nodes: list[NodeView], pieces: dict[str, Piece]) -> Piece:
    """A node lies one row below the last that it needs. Arrows from one node share a lane through the rows between."""
    depth: dict[str, int] = {}
    rows: list[list[Piece]] = []
    trails: dict[str, list[Piece]] = {}
    above: dict[int, list[Piece]] = {}
    for node in nodes:
        path = node["path"]
        row = depth[path] = max((depth[need] + 1 for need in node["after"]), default=0)
        rows += [[] for _ in range(row + 1 - len(rows))]
        for need in node["after"]:
            trail = trails[need]
            for passed in range(depth[need] + len(trail), row):
                rows[passed].append(lane := Piece(0, 0))
                above[id(lane)] = [trail[-1]]
                trail.append(lane)
        above[id(pieces[path])] = [trails[need][row - depth[need] - 1] for need in node["after"]]
        rows[row].append(pieces[path])
        trails[path] = [pieces[path]]
    places: dict[int, float] = {}
    for each in rows:  # under those that lead to it, so that few arrows cross
        each.sort(key=lambda piece: fmean([places[id(start)] for start in above[id(piece)]] or [0]))
        places.update((id(piece), index) for index, piece in enumerate(each))
    whole = _rows(rows, DOWN + 14)
    for upper, lower in pairwise(rows):
        floor = upper[0].y + max(piece.height for piece in upper)
        for end in lower:
            for start in above[id(end)]:
                points = [
                    (start.middle, start.y + start.height),
                    (start.middle, floor),
                    (end.middle, end.y - 7),
                    (end.middle, end.y),
                ]
                whole.arrows.append(("next" if end.box else "passing", points))
    return whole
