"""The top of a definition's page: its name, its actions, and why it may not be edited."""

from nicegui import ui

from flowmill.console import asking, kit
from flowmill.console.definitions.shown import Shown
from flowmill.console.visit import Visit

ABOVE = ("Definitions", "/definitions")


def header(visit: Visit, shown: Shown) -> None:
    detail = shown.detail
    revision = f"revision {detail['revision']}" if detail["revision"] else "built in"
    about = " · ".join(filter(None, (detail["title"], shown.kind, revision)))
    with kit.heading(shown.name, about, above=ABOVE):
        if visit.actor.has("editor"):
            kit.button("Copy", lambda: _copy(visit, shown), icon="content_copy")
        if shown.is_archived and visit.actor.has("editor") and shown.is_mine:
            kit.button("Restore", lambda: roll_back(visit, shown, detail["revision"]), icon="unarchive", tone="primary")
        elif shown.may_change(visit):
            kit.button("Archive", lambda: _archive(visit, shown), icon="archive")
        if shown.is_runnable and shown.is_mine and not shown.is_archived and visit.actor.has("runner"):
            kit.link_button("Run", kit.launch_url(shown.kind, shown.name), icon="play_arrow", tone="primary")
    if reason := _why_read_only(shown):
        ui.label(reason).classes("notice calm")


def _why_read_only(shown: Shown) -> str:
    if shown.is_archived:
        return "It is archived, so no new run uses it. Its revisions stay."
    if shown.detail["in_project"]:
        return f"It comes from the project's file {shown.detail['file']}. Change that file, or edit a copy here."
    if shown.is_fixed:
        return "It is built in. Make a copy to change it."
    return "" if shown.is_mine else "Only its owner and their delegates can change it or run it by hand."


async def roll_back(visit: Visit, shown: Shown, revision: int) -> None:
    await (await visit.ops()).definitions.rollback(shown.name, revision, kind=shown.kind)
    ui.navigate.reload()


async def _archive(visit: Visit, shown: Shown) -> None:
    links = await (await visit.ops()).definitions.links(name=shown.name)
    users = [link["name"] for link in links if (link["other_kind"], link["other"]) == (shown.kind, shown.name)]
    used = f" It is used by {', '.join(users[:5])}{' and others' * (len(users) > 5)}." if users else ""
    if await kit.confirm(f"Archive {shown.name}?", f"New runs will not find it. You can restore it.{used}", "Archive"):
        await (await visit.ops()).definitions.archive(shown.name, kind=shown.kind)
        ui.navigate.reload()


def _copy(visit: Visit, shown: Shown) -> None:
    async def make() -> None:
        revision = shown.detail["revision"] if shown.is_archived else None
        result = await (await visit.ops()).definitions.copy(
            shown.name, to.value.strip(), kind=shown.kind, revision=revision
        )
        ui.navigate.to(kit.definition_url(shown.kind, result["definitions"][0]["name"]))

    with asking.form(f"Copy {shown.name}", "Make the copy", make):
        to = asking.field("Name of the copy", f"{shown.name}-copy", required=True).props("autofocus")
