"""Controls that are links, so that what they choose lives in the address."""

from collections.abc import Callable, Mapping

from nicegui import ui

from flowmill.console import kit
from flowmill.console.runs.controls import remember, text_filter


def switch(label: str, choices: Mapping[str, str], chosen: str) -> None:
    """`choices` gives the address for each title."""
    with ui.element("nav").classes("switch") as made:
        made.props["aria-label"] = label
        for title, target in choices.items():
            link = ui.link(title, target)
            if title == chosen:
                link.props("aria-current=true")


def pager(first: str | None, following: str | None) -> None:
    if first or following:
        with kit.line().classes("end pager"):
            if first:
                kit.link_button("First page", first)
            if following:
                kit.link_button("Next page", following)


def search(label: str, words: str, address: Callable[[str], str], show: Callable[[str], object]) -> None:
    """A field that narrows a list as it is typed in."""

    def changed() -> None:
        remember(address(field.value or ""))
        show(field.value or "")

    field = text_filter(label, words, changed, kind="search")


def matches(words: str, *texts: str) -> bool:
    whole = " ".join(texts).casefold()
    return all(word in whole for word in words.casefold().split())
