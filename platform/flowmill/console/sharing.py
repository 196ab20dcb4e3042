"""Who owns a definition or a namespace, and who else reaches it."""

from typing import Any

from nicegui import ui

from flowmill.app.operations.teams import Shareable, SharingView
from flowmill.console import kit
from flowmill.console.visit import Visit


async def sharing_form(visit: Visit, kind: Shareable, name: str) -> None:
    """Those who may not change it see it greyed out."""
    place = kit.stack().classes("sharing")

    def show(view: SharingView) -> None:
        with place.clear():
            if view["within"]:
                ui.label(f"The members of the namespace {view['within']} reach it too.").classes("muted")
            if not view["owner"]:
                ui.label("It has no owner, so every user reaches it as far as their role goes.")
                ui.label("An admin can give it an owner, who then chooses whom to share it with.").classes("muted")
            if view["owner"] or visit.actor.has("admin"):
                form(view)

    def form(view: SharingView) -> None:
        fields = _fields(view)
        may_edit = visit.actor.has("editor") and view["reach"] == "edit"
        for key, field in fields.items():
            field.set_enabled(visit.actor.has("admin") if key in ("owner", "as_owner") else may_edit)

        async def save() -> None:
            before: dict[str, Any] = {**view, "owner": view["owner"] or ""}
            changes = {key: field.value for key, field in fields.items() if field.value != before[key]}
            show(await (await visit.ops()).teams.share(name, kind=kind, **changes))
            with place:
                kit.tell("Sharing saved.")

        if may_edit:
            with kit.line():
                kit.button("Save sharing", save, tone="primary")

    show(await (await visit.ops()).teams.sharing(name, kind=kind))


def _fields(view: SharingView) -> dict[str, Any]:
    fields: dict[str, Any] = {"owner": ui.input("Owner", value=view["owner"] or "")}
    if view["owner"]:
        fields["delegates"] = _names("Delegates", view["delegates"], "They run, edit and share it as the owner does.")
        fields["shared"] = _names(
            "Shared with", view["shared"], "Users, or a domain as @example.com. They see and call it."
        )
        fields["billing"] = ui.input("Billed to", value=view["billing"])
        fields["billing"].props["hint"] = "caller, owner, or a project's name."
        fields["public"] = ui.checkbox("Show it to all who view the owner's project", value=view["public"])
        fields["as_owner"] = ui.checkbox("Run it with the owner's rights, whoever calls it", value=view["as_owner"])
    return fields


def _names(label: str, names: list[str], hint: str) -> ui.input_chips:
    made = ui.input_chips(label, value=list(names), new_value_mode="add-unique").props("outlined dense")
    made.props["hint"] = f"{hint} Press Enter after each."
    return made
