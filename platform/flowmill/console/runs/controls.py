"""Filters that live in the address, and parts that are redrawn only when what they show has changed."""

from collections.abc import Callable, Mapping
from typing import Any

from nicegui import ui

from flowmill.console.signing import ROOT


class Part(ui.element):
    """It takes no box of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.classes("part")
        self._shown: object = self

    def show(self, draw: Callable[..., object], *data: object) -> None:
        if (draw, data) != self._shown:
            self._shown = draw, data
            with self.clear():
                draw(*data)


def remember(address: str) -> None:
    """Put an address of the console in the browser's bar, without going there."""
    ui.navigate.history.replace(ROOT + address)


def text_filter(label: str, value: str, changed: Callable[[], Any], *, hint: str = "", kind: str = "text") -> ui.input:
    field = ui.input(value=value, on_change=changed).props(f"debounce=300 type={kind}").classes("filter")
    field.props.update({"aria-label": label, "placeholder": hint or label})
    return field


def choice(label: str, options: Mapping[str, str], value: str, changed: Callable[[], Any]) -> ui.select:
    """A value that is not among the options gives the first."""
    field = ui.select(dict(options), value=value if value in options else next(iter(options)), on_change=changed)
    field.props["aria-label"] = label
    return field.classes("filter")
