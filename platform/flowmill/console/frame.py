"""What surrounds every page: the menu, the theme, and the showing of errors."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

from nicegui import ui

from flowmill.access.rights import Role
from flowmill.app.views import problem_view
from flowmill.console import kit
from flowmill.console.signing import SIGN_OUT, STATIC
from flowmill.console.visit import Visit, operations_for
from flowmill.core.problem import FlowmillError, Unauthenticated

Build = TypeVar("Build", bound=Callable[..., Awaitable[None]])

THEME = "flowmill-theme"
"""A cookie, which `base.js` sets."""
SESSION_CHECK_SECONDS = 5
"""A page that is left open ends this soon after its session does."""


class Entry(NamedTuple):
    """A page's line in the menu. A new hundred in `order` starts a new group."""

    order: int
    icon: str
    role: Role = "viewer"


_menu: list[tuple[Entry, str, str]] = []


def page(path: str, title: str, menu: Entry | None = None) -> Callable[[Build], Build]:
    """Register a function of a `Visit` and of the path's and query's parameters."""

    def register(build: Build) -> Build:
        if menu:
            _menu.append((menu, path, title))
        ui.page(path, title=f"{title} · Flowmill", response_timeout=60)(framed(build, title, path))
        return build

    return register


def framed(build: Callable[..., Awaitable[None]], title: str, path: str = "") -> Callable[..., Awaitable[None]]:
    async def show(**parameters: Any) -> None:
        request = ui.context.client.request
        visit = Visit(request, (await operations_for(request)).actor)
        ui.dark_mode({"dark": True, "light": False}.get(request.cookies.get(THEME, "")))
        ui.on_exception(_complain)
        visit.every(SESSION_CHECK_SECONDS, visit.ops)
        # Quasar's page is a `main` that holds the menu too.
        ui.context.client.content.parent_slot.parent.props("role=none")  # type: ignore[union-attr]
        _sidebar(visit, path)
        with ui.element().props("id=main role=main tabindex=-1").classes("page") as main:
            try:
                await build(visit, **parameters)
            except FlowmillError as error:
                main.clear()
                kit.heading(title)
                kit.problem(problem_view(error.problem))

    _, *parameters = inspect.signature(build).parameters.values()
    show.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return show


def _sidebar(visit: Visit, path: str) -> None:
    ui.html('<a class="skip" href="#main">Skip to the page</a>', sanitize=False)
    with ui.element("nav").props("aria-label=Main").classes("sidebar"):
        with ui.link(target="/").classes("brand"):
            ui.html((STATIC / "logo.svg").read_text(), sanitize=False)
            ui.label("Flowmill")
        group = 0
        for entry, target, title in sorted(each for each in _menu if visit.actor.has(each[0].role)):
            with ui.link(target=target).classes("entry" + " first" * (entry.order // 100 != group)) as link:
                ui.icon(f"o_{entry.icon}")
                ui.label(title)
            if path == target or path.startswith(f"{target}/"):
                link.props("aria-current=page")
            group = entry.order // 100
        _footer(visit)


def _footer(visit: Visit) -> None:
    with ui.element().classes("who"):
        with ui.element().classes("grow"):
            ui.label(visit.actor.origin.user).classes("cut")
            ui.label(visit.actor.role).classes("muted small")
        kit.icon_button("contrast", "Switch theme").on("click", js_handler="() => switchTheme()")
        with ui.element("form").props(f"method=post action={SIGN_OUT}"):
            kit.icon_button("logout", "Sign out").props("type=submit")


def _complain(error: Exception) -> None:
    if isinstance(error, Unauthenticated):
        ui.navigate.reload()
    elif isinstance(error, FlowmillError):
        kit.tell(kit.sentence(error.problem.cause), error.problem.fix, bad=True)
    else:
        kit.tell("Something went wrong.", "The server's log has the details", bad=True)
