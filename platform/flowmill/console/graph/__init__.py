"""The picture of a definition's outline."""

from collections.abc import Callable, Mapping
from typing import Any

from nicegui import ui

from flowmill.app.outline import NodeView
from flowmill.console.graph.layout import drawing


class Graph(ui.element, component="graph.js"):
    """It fills the height that it is given, and scrolls. All paths are nodes' own: see `outline.node_path`."""

    def __init__(self, outline: NodeView | None = None, on_click: Callable[[str], Any] | None = None) -> None:
        super().__init__()
        self.props.update(drawing=None, marks={}, selected=None)
        if outline:
            self.show(outline)
        if on_click:
            self.on("pick", lambda event: on_click(str(event.args)))

    def show(self, outline: NodeView) -> None:
        self._set("drawing", drawing(outline))

    def colour(self, marks: Mapping[str, tuple[str, str]]) -> None:
        """By path, a state and a caption. Other nodes lose theirs."""
        self._set("marks", {path: list(mark) for path, mark in marks.items()})

    def select(self, path: str | None) -> None:
        """And bring it into view."""
        self._set("selected", path)

    def _set(self, name: str, value: object) -> None:
        if self.props[name] != value:
            self.props[name] = value
