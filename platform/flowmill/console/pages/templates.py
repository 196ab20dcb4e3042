"""The gallery, and each installed template with its next steps."""

from collections import Counter
from functools import partial

from nicegui import ui

from flowmill.app.conversation import partners
from flowmill.app.operations.templates import NameView, TemplateView
from flowmill.app.views import DefinitionView
from flowmill.console import kit
from flowmill.console.admin.secrets import ask_secret
from flowmill.console.frame import Entry, page
from flowmill.console.gallery.offers import show_offers
from flowmill.console.gallery.preview import show_preview, template_url
from flowmill.console.gallery.sources import Source, ask_repository, ask_zip
from flowmill.console.gallery.upkeep import upkeep_buttons
from flowmill.console.visit import Visit

RUNNABLE = ("agent", "workflow", "flow")


@page("/templates", "Templates", Entry(203, "widgets"))
async def templates(visit: Visit) -> None:
    async def browse(source: Source) -> None:
        offers = await (await visit.ops()).templates.offers(source.source, branch=source.branch, token=source.token)
        if len(offers) > 1:
            fetched.clear()
            with fetched:
                show_offers(visit, offers, source)
        else:
            install = partial(source.install, visit, None)
            show_preview(visit, (offers and offers[0]["title"]) or source.title, await install(preview=True), install)

    ops = await visit.ops()
    installed, built_in = await ops.templates.list(), await ops.templates.offers()
    with kit.heading("Templates", "Workflows, prompts and documents that are ready to run, and yours to change."):
        if visit.actor.has("editor"):
            kit.button("From git", lambda: ask_repository(browse), icon="cloud_download")
            kit.button("Upload a zip", lambda: ask_zip(browse), icon="upload")
    fetched = kit.stack().classes("fetched")
    if installed:
        with kit.card("Installed", flush=True):
            kit.table(["Template", "Version", "From", ">Definitions", "Installed"], map(_row, installed))
    show_offers(visit, built_in)


def _row(template: TemplateView) -> list[kit.Cell]:
    link = partial(ui.link, template["title"] or template["name"], template_url(template["name"]))
    when = partial(kit.when, template["installed"])
    return [link, template["version"], _origin(template), len(template["definitions"]), when]


def _origin(template: TemplateView) -> str:
    source = template["source"] or "an upload"
    return "built in" if template["source"] and not template["commit"] and "/" not in source else source


@page("/templates/{name}", "Template")
async def template(visit: Visit, name: str) -> None:
    ops = await visit.ops()
    found = await ops.templates.get(name)
    with kit.heading(found["title"] or name, found["description"], above=("Templates", kit.url("templates"))):
        upkeep_buttons(visit, found)
    with kit.card():
        kit.facts(
            [
                ("Version", found["version"]),
                ("From", _origin(found)),
                ("Folder", found["path"]),
                ("Branch", found["branch"]),
                ("Commit", (found["commit"] or "")[:12]),
                ("Installed", partial(kit.when, found["installed"])),
            ]
        )
    await _missing_secrets(visit, found["definitions"])
    ours = {(each["kind"], each["name"]) for each in found["definitions"]}
    current = [each for each in await ops.definitions.list() if (each["kind"], each["name"]) in ours]
    talkers = await partners(ops)
    if runnable := [each for each in current if each["kind"] in RUNNABLE]:
        with kit.card("Try it", flush=True):
            rows = [[*_named(each), partial(_starts, visit, each, talkers)] for each in runnable]
            kit.table(["Name", "Kind", "Title", ">"], rows)
    with ui.element().classes("columns"):
        if parts := [each for each in current if each["kind"] not in RUNNABLE]:
            with kit.card("Its parts", flush=True):
                kit.table(["Name", "Kind", "Title"], map(_named, parts))
        if counts := Counter(found["documents"]):
            with kit.card("Its documents", flush=True):
                links = {each: partial(ui.link, each, kit.url("documents", collection=each)) for each in counts}
                kit.table(["Collection", ">Documents"], [(links[each], count) for each, count in counts.items()])


async def _missing_secrets(visit: Visit, definitions: list[NameView]) -> None:
    def setting(name: str) -> None:
        if visit.actor.has("editor"):
            kit.button("Set", lambda: ask_secret(visit, name, show), tone="primary").props["aria-label"] = f"Set {name}"

    async def show() -> None:
        uses = await (await visit.ops()).secrets.uses()
        ours = (use for use in uses if use["missing"] and NameView(kind=use["kind"], name=use["name"]) in definitions)
        missing = dict.fromkeys(use["secret"] for use in ours)
        place.clear()
        place.set_visibility(bool(missing))
        with place, kit.card("First set its secrets", flush=True):
            kit.table(["Name", ">"], [(partial(kit.text, "code", each), partial(setting, each)) for each in missing])

    place = kit.stack()
    await show()


def _named(definition: DefinitionView) -> list[kit.Cell]:
    kind, name = definition["kind"], definition["name"]
    return [partial(ui.link, name, kit.definition_url(kind, name)), kind, definition["title"]]


def _starts(visit: Visit, definition: DefinitionView, talkers: dict[str, bool]) -> None:
    kind, name = definition["kind"], definition["name"]
    if talkers.get(name):
        kit.link_button("Chat", kit.url("chat", model=name), icon="forum").props["aria-label"] = f"Chat with {name}"
    if visit.actor.may_run(name):
        kit.link_button("Run", kit.launch_url(kind, name), icon="play_arrow").props["aria-label"] = f"Run {name}"
