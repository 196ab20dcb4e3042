"""Upgrading, exporting and uninstalling a template."""

from functools import partial
from typing import Any

from nicegui import ui

from flowmill.app.operations.templates import InstallView, TemplateView
from flowmill.console import asking, kit
from flowmill.console.gallery.preview import show_preview, show_removal
from flowmill.console.gallery.sources import Source, ask_zip, token_field
from flowmill.console.visit import Visit


def upkeep_buttons(visit: Visit, template: TemplateView) -> None:
    async def export() -> None:
        archive = await (await visit.ops()).templates.export(template["name"])
        ui.download.content(archive, f"{template['name']}.zip", "application/zip")

    kit.button("Export", export, icon="download")
    if visit.actor.has("editor"):
        kit.button("Upgrade", partial(_ask_upgrade, visit, template), icon="upgrade")
        kit.button("Uninstall", partial(_ask_uninstall, visit, template), icon="delete", tone="danger")


async def _ask_upgrade(visit: Visit, template: TemplateView) -> None:
    title = f"Upgrade {template['title'] or template['name']}"

    async def look(archive: str | bytes | None = None, **where: str | None) -> None:
        async def upgrade(**choices: Any) -> InstallView:
            given: dict[str, Any] = where | choices
            return await (await visit.ops()).templates.upgrade(template["name"], archive, **given)

        show_preview(visit, title, await upgrade(preview=True), upgrade, "Upgrade")

    async def from_zip(source: Source) -> None:
        await look(source.source)

    async def from_git() -> None:
        await look(branch=branch.value.strip() or None, token=token.value.strip() or None)

    if template["commit"]:
        with asking.form(title, "Fetch", from_git):
            branch = asking.field("Branch or tag", template["branch"] or "").props("autofocus")
            token = token_field()
    elif template["source"] and "/" not in template["source"]:
        await look()
    else:  # it was uploaded, or read from the server's disk, which a browser may not name
        ask_zip(from_zip, title)


def _ask_uninstall(visit: Visit, template: TemplateView) -> None:
    async def uninstall() -> None:
        removal = await (await visit.ops()).templates.uninstall(template["name"], data=bool(data.value))
        with kit.dialog(f"Uninstalled {template['name']}") as told:
            told.props("persistent")
            show_removal(removal, "Now")
            with kit.line().classes("end"):
                kit.link_button("Back to templates", kit.url("templates"), tone="primary").props("autofocus")

    with asking.form(f"Uninstall {template['name']}?", "Uninstall", uninstall, tone="danger"):
        ui.label("Its definitions are archived, but for those that others use. Their revisions and runs stay.")
        data = ui.checkbox("Also delete the documents that it installed")
        data.set_visibility(bool(template["documents"]))
