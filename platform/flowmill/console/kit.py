"""The pieces that pages are made of. Whatever text they are given stays text.

Never put users' text into `props()`, `classes()`, `ui.html` or `ui.markdown`. Set `element.props[name]` instead.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal
from urllib.parse import quote, urlencode

import orjson
from markdown_it import MarkdownIt
from nicegui import ui
from nicegui.elements.mixins.text_element import TextElement

from flowmill.app.views import ProblemView
from flowmill.core.jsontext import to_json

Cell = str | int | Callable[[], object] | None
Tone = Literal["primary", "plain", "danger"]

LONGEST_SHOWN = 50_000
_MARKDOWN = MarkdownIt("js-default").disable("image")  # that preset escapes HTML, and refuses javascript: links


def url(*parts: str, **query: object) -> str:
    """A page's address within the console. Parameters that are empty are left out."""
    given = urlencode({key: value for key, value in query.items() if value not in (None, "", False)})
    return "/" + "/".join(quote(part, safe="") for part in parts) + (f"?{given}" if given else "")


def run_url(run_id: str, **query: object) -> str:
    return url("runs", run_id, **query)


def definition_url(kind: str, name: str, **query: object) -> str:
    return url("definitions", kind, name=name, **query)


def launch_url(kind: str, name: str, **query: object) -> str:
    """Of the form that starts a run."""
    return url("evals", name=name) if kind == "eval" else url("runs", "new", kind=kind, name=name, **query)


def sentence(cause: str) -> str:
    return cause[:1].upper() + cause[1:]


def cut(shown: Any, longest: int) -> str:
    """Text as it is and anything else as JSON, up to `longest` characters."""
    whole = shown if isinstance(shown, str) else to_json(shown).decode()
    return whole[:longest] + "…" * (len(whole) > longest)


def text(tag: str, content: str) -> TextElement:
    return TextElement(tag=tag, text=content)


def heading(title: str, detail: str = "", *, above: tuple[str, str] | None = None) -> ui.element:
    """Gives the place for the page's buttons. `above` is the title and address of the page that leads here."""
    with ui.element("header").classes("heading"):
        with ui.element().classes("grow"):
            if above:
                ui.link(*above).classes("above")
            text("h1", title)
            if detail:
                ui.label(detail).classes("muted")
        return ui.element().classes("line")


@contextmanager
def card(title: str = "", *, flush: bool = False) -> Iterator[ui.element]:
    """Gives the place beside its title. A `flush` one has no padding, and suits a table."""
    with ui.element("section").classes("card" + " flush" * flush):
        with ui.element("header") as header:
            text("h2", title).classes("grow")
        header.set_visibility(bool(title))
        yield header


def line() -> ui.element:
    return ui.element().classes("line")


def stack() -> ui.element:
    return ui.element().classes("stack")


def button(
    label: str, on_click: Callable[..., Any] | None = None, *, icon: str = "", tone: Tone = "plain"
) -> ui.button:
    return ui.button(label, on_click=on_click, icon=f"o_{icon}" if icon else None, color=None).classes(tone)


def link_button(label: str, target: str, *, icon: str = "", tone: Tone = "plain") -> ui.link:
    with ui.link(target=target).classes(f"as-button {tone}") as link:
        if icon:
            ui.icon(f"o_{icon}")
        ui.label(label)
    return link


def icon_button(icon: str, label: str, on_click: Callable[..., Any] | None = None) -> ui.button:
    made = ui.button(on_click=on_click, icon=f"o_{icon}", color=None).classes("quiet")
    made.props["aria-label"] = made.props["title"] = label
    return made


def state(name: str) -> ui.label:
    """A run's, a task's or a schedule's. Its colour is the style sheet's `--tone`."""
    made = ui.label(name).classes("state")
    made.props["data-state"] = name
    return made


def tag(content: str) -> ui.label:
    return ui.label(content).classes("tag")


def when(iso: str | None) -> ui.element:
    """In the browser's time zone, and kept up to date."""
    made = ui.element("time-ago")
    made.props["at"] = iso or ""
    return made


def empty(title: str, advice: str, icon: str = "inbox") -> ui.element:
    """Says what to do next. Gives the place for a button that does it."""
    with ui.element().classes("empty"):
        ui.icon(f"o_{icon}")
        text("h2", title)
        markdown(advice)
        return line()


def problem(view: ProblemView) -> None:
    with ui.element().props("role=alert").classes(f"problem {view['severity']}"):
        ui.label(sentence(view["cause"]))
        if view["fix"]:
            ui.label(f"Fix: {view['fix']}")
        place = ":".join(str(part) for part in (view["file"], view["line"], view["column"]) if part)
        ui.label(f"{place}  {view['code']}".strip()).classes("muted small mono")


def markdown(source: str) -> ui.html:
    return ui.html(rendered(source), sanitize=False).classes("prose")


def rendered(source: str) -> str:
    """Markdown as HTML, with no markup, script or image of the writer's own."""
    return str(_MARKDOWN.render(source[:LONGEST_SHOWN]))


def value(shown: Any) -> TextElement:
    """Text as it is, and anything else as JSON. What is very long is cut."""
    whole = shown if isinstance(shown, str) else orjson.dumps(shown, default=str, option=orjson.OPT_INDENT_2).decode()
    rest = f"\n… and {len(whole) - LONGEST_SHOWN:,} more characters" if len(whole) > LONGEST_SHOWN else ""
    return text("pre", whole[:LONGEST_SHOWN] + rest).props("tabindex=0").classes("value")


def facts(pairs: Iterable[tuple[str, Cell]]) -> None:
    """Those with no value are left out."""
    with ui.element("dl").classes("facts"):
        for name, cell in pairs:
            if cell is not None and cell != "":
                with ui.element():
                    text("dt", name)
                    _cell("dd", cell)


def table(columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> ui.element:
    """A cell is text, a number, or a function that makes its content. A column that starts with `>` holds numbers."""
    classes = ["number" if column.startswith(">") else "" for column in columns]
    with ui.element().classes("scrolls") as made, ui.element("table").classes("list"):
        with ui.element("thead"), ui.element("tr"):
            for column, kind in zip(columns, classes, strict=True):
                text("th", column.removeprefix(">")).props("scope=col").classes(kind)
        with ui.element("tbody"):
            for row in rows:
                with ui.element("tr"):
                    for cell, kind in zip(row, classes, strict=True):
                        _cell("td", cell).classes(kind)
    return made


@contextmanager
def dialog(title: str) -> Iterator[ui.dialog]:
    """Open at once, and gone when it closes. Await it for what is passed to its `submit`."""
    with ui.context.client.content, ui.dialog(value=True) as made, ui.element("section").classes("card dialog"):
        made.props["aria-label"] = title
        made.on("hide", made.delete)
        text("h2", title)
        yield made


async def confirm(title: str, consequence: str, action: str) -> bool:
    with dialog(title) as asking:
        ui.label(consequence)
        with line().classes("end"):
            button("Not now", asking.close).props("autofocus")
            button(action, lambda: asking.submit(True), tone="danger")
    return bool(await asking)


def tell(message: str, detail: str = "", *, bad: bool = False) -> None:
    closing = "Close" if bad else False
    ui.notify(message, caption=detail or None, position="bottom-right", close_button=closing, classes="bad" * bad)


def _cell(tag: str, cell: Cell) -> ui.element:
    if not callable(cell):
        return text(tag, "" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell)
    with ui.element(tag) as made:
        cell()
    return made
