"""The list of definitions, and the page of each."""

from nicegui import ui

from flowmill.app.wording import counted
from flowmill.console import kit
from flowmill.console.definitions.about import about
from flowmill.console.definitions.dependencies import dependencies
from flowmill.console.definitions.editor import Editor
from flowmill.console.definitions.header import ABOVE, header
from flowmill.console.definitions.listing import Filters, Listing
from flowmill.console.definitions.revisions import revisions
from flowmill.console.definitions.shown import Shown, look_up
from flowmill.console.definitions.starters import PURPOSES
from flowmill.console.frame import Entry, page
from flowmill.console.listing import offset_in
from flowmill.console.sharing import sharing_form
from flowmill.console.visit import Visit
from flowmill.core.definition import KINDS
from flowmill.core.problem import NotFound, nearest

MOST_PROBLEMS = 50


@page("/definitions", "Definitions", Entry(100, "account_tree"))
async def definitions(
    visit: Visit, q: str = "", kind: str = "", namespace: str = "", label: str = "", show: str = "", skip: int = 0
) -> None:
    with kit.heading("Definitions", "Workflows, agents and flows, and the parts that they use."):
        if visit.actor.has("editor"):
            _new_menu()
    if problems := await (await visit.ops()).definitions.problems():
        with ui.element("details").classes("file-problems") as details:
            kit.text("summary", f"{counted(len(problems), 'problem')} in the project's files")
            for problem in sorted(problems, key=lambda each: each["severity"])[:MOST_PROBLEMS]:
                kit.problem(problem)
        details.props["open"] = any(problem["severity"] == "error" for problem in problems)
    await Listing(visit, Filters(q, kind, namespace, label, show, skip)).draw()


@page("/definitions/{kind}", "Definition")
async def definition(
    visit: Visit,
    kind: str,
    name: str = "",
    tab: str = "",
    old: int | None = None,
    new: int | None = None,
    line: str = "",
) -> None:
    """Without a name, a new one."""
    if not (known := next((each for each in KINDS if each == kind), None)):
        raise NotFound("unknown-kind", f"{kind[:60]!r} is not a kind of definition", nearest(kind, KINDS))
    if not name:
        visit.actor.require("editor")
        kit.heading(
            f"New {known}", "Give it a name in the text, and save. Ctrl-Space shows what may come next.", above=ABOVE
        )
        Editor(visit, known, None)
        return
    shown, top = await look_up(visit, known, name), kit.stack()
    ui.page_title(f"{name} · Flowmill")

    def draw_top(now: Shown) -> None:
        with top.clear():
            header(visit, now)

    draw_top(shown)
    if shown.detail["in_project"]:
        await _file_errors(visit, shown)
    match _tabs(shown, tab):
        case "about":
            await about(visit, shown)
        case "dependencies":
            await dependencies(visit, shown)
        case "revisions":
            await revisions(visit, shown, old, new)
        case "sharing":
            with kit.card():
                await sharing_form(visit, known, name)
        case _:
            Editor(visit, known, shown, draw_top).open_at(offset_in(line))


def _new_menu() -> None:
    with kit.button("New", icon="add", tone="primary"), ui.menu().props('anchor="bottom right" self="top right"'):
        for kind, purpose in PURPOSES.items():
            with ui.link(target=kit.url("definitions", kind)).props("role=menuitem").classes("starter"):
                ui.label(kind.title())
                ui.label(purpose).classes("muted small")


async def _file_errors(visit: Visit, shown: Shown) -> None:
    problems = await (await visit.ops()).definitions.problems()
    if errors := [each for each in problems if each["severity"] == "error" and each["file"] == shown.detail["file"]]:
        ui.label("The file has errors now. Below is its last text that could be read.").classes("notice")
        kit.problem(errors[0])


def _tabs(shown: Shown, wanted: str) -> str:
    """Gives the one that is open."""
    tabs = {"": "Editor", "about": "About", "dependencies": "Dependencies"}
    if shown.detail["revision"]:
        tabs |= {"revisions": "Revisions", "sharing": "Sharing"}
    wanted = wanted if wanted in tabs else ""
    with ui.element("nav").props('aria-label="Parts of the definition"').classes("definition-tabs"):
        for tab, title in tabs.items():
            ui.link(title, shown.url(tab=tab)).props("aria-current=page" * (tab == wanted))
    return wanted
