"""What stands above and below a long list: its filters and its pages, both kept in the address."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nicegui import ui

from flowmill.console import kit


@contextmanager
def filters(address: Callable[[], str], action: str = "Filter") -> Iterator[None]:
    """Enter, or the button, goes to `address()`."""
    with ui.element("form").props("role=search").classes("line sieve") as form:
        form.on("submit.prevent", lambda: ui.navigate.to(address()), [])
        yield
        kit.button(action).props("type=submit")


def search_field(label: str, value: str, example: str = "") -> ui.input:
    made = ui.input(value=value, placeholder=f"{label}, such as {example}" if example else label)
    made.props["aria-label"] = label
    return made.props("type=search autocomplete=off spellcheck=false").classes("grow")


def pager(back: str | None, following: str | None, *, back_label: str = "First page", note: str = "") -> None:
    """For the foot of a flush card."""
    if back or following:
        with kit.line().classes("foot"):
            ui.label(note).classes("muted grow")
            if back:
                kit.link_button(back_label, back)
            if following:
                kit.link_button("Next page", following)


def counted_pager(offset: int, size: int, total: int, address: Callable[[int], str]) -> None:
    pager(
        address(max(min(offset, total) - size, 0)) if offset else None,
        address(offset + size) if offset + size < total else None,
        back_label="Previous page",
        note=f"{min(offset + 1, total):,} to {min(offset + size, total):,} of {total:,}",
    )


def offset_in(typed: str) -> int:
    return int(typed) if typed.isdecimal() and len(typed) < 10 else 0


def side_link(label: str, target: str, *, is_current: bool, detail: str = "") -> None:
    """A line of a list at a page's side."""
    with ui.link(target=target).classes("choice") as link:
        ui.label(label).classes("grow cut").props["title"] = label
        ui.label(detail).classes("muted small")
    if is_current:
        link.props("aria-current=true")
