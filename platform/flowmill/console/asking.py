"""Forms in dialogs, and fields that several of them have."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from nicegui import ui

from flowmill.app.views import problem_view
from flowmill.console import kit
from flowmill.core.problem import FlowmillError, Unauthenticated
from flowmill.gallery.listings import problems_in

LONGEST_EDITED = 200_000
"""In characters. A field's text is sent whole, and a message from the browser holds a megabyte."""
MOST_PROBLEMS = 20


@contextmanager
def form(title: str, action: str, act: Callable[[], Awaitable[object]], tone: kit.Tone = "primary") -> Iterator[None]:
    """It closes once `act` has gone well. Otherwise it says why not, and keeps what was typed."""

    async def submit() -> None:
        if not dialog.value or button.props.get("loading"):
            return
        complaints.clear()
        try:
            with busy(button):
                await act()
        except Unauthenticated:
            raise
        except FlowmillError as error:
            with complaints:
                for problem in problems_in(error)[:MOST_PROBLEMS]:
                    kit.problem(problem_view(problem))
        else:
            dialog.close()

    with kit.dialog(title) as dialog, ui.element("form").classes("stack asking").on("submit.prevent", submit, []):
        dialog.props("no-backdrop-dismiss")
        yield
        complaints = kit.stack().classes("complaints")
        with kit.line().classes("end"):
            kit.button("Cancel", dialog.close)
            button = kit.button(action, tone=tone).props("type=submit")


@contextmanager
def busy(button: ui.button) -> Iterator[None]:
    button.props("loading")
    try:
        yield
    finally:
        if not button.is_deleted:
            button.props(remove="loading")


def field(label: str, value: str = "", *, hint: str = "", required: bool = False) -> ui.input:
    made = ui.input(label, value=value).props("autocomplete=off spellcheck=false" + " required" * required)
    if hint:
        made.props["hint"] = hint
    return made


def text_area(label: str, value: str = "", *, rows: int = 8) -> ui.textarea:
    return ui.textarea(label, value=value).props(f"rows={rows} spellcheck=false input-class=mono")


def submits_on_enter(area: ui.textarea) -> ui.textarea:
    """Shift+Enter starts a new line."""
    return area.on("keydown", js_handler="submitOnEnter")


def names_in(typed: str) -> list[str]:
    return typed.replace(",", " ").split()
