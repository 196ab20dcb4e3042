"""Controls whose choices live in the address, so that links and Back work."""

from collections.abc import Callable, Mapping
from typing import Any

from nicegui import ui

from flowmill.console.signing import ROOT


def remember(address: str, *, as_step: bool = False) -> None:
    """Put an address of the console in the browser's bar, without going there. Back undoes a step: see `on_step`."""
    (ui.navigate.history.push if as_step else ui.navigate.history.replace)(ROOT + address)


def on_step(show: Callable[[dict[str, str]], object]) -> None:
    """`show` gets the address's parameters when Back or Forward stays on this page."""
    ui.on("stepped", lambda event: show({str(key): str(value) for key, value in event.args.items()}))


def text_filter(label: str, value: str, changed: Callable[[], Any], *, hint: str = "", kind: str = "text") -> ui.input:
    field = ui.input(value=value, on_change=changed).props(f"debounce=300 type={kind}").classes("filter")
    field.props.update({"aria-label": label, "placeholder": hint or label})
    return field


def choice(label: str, options: Mapping[str, str], value: str, changed: Callable[[], Any]) -> ui.select:
    """A value that is not among the options gives the first."""
    field = ui.select(dict(options), value=value if value in options else next(iter(options)), on_change=changed)
    field.props["aria-label"] = label
    return field.classes("filter")


def switch(label: str, choices: Mapping[str, str], chosen: str) -> None:
    """`choices` gives the address for each title."""
    with ui.element("nav").classes("switch") as made:
        made.props["aria-label"] = label
        for title, target in choices.items():
            link = ui.link(title, target)
            if title == chosen:
                link.props("aria-current=true")


def search(label: str, words: str, address: Callable[[str], str], show: Callable[[str], object]) -> None:
    """A field that narrows a list as it is typed in."""

    def changed() -> None:
        remember(address(field.value or ""))
        show(field.value or "")

    field = text_filter(label, words, changed, kind="search")


def matches(words: str, *texts: str) -> bool:
    whole = " ".join(texts).casefold()
    return all(word in whole for word in words.casefold().split())
