"""The namespaces that have an owner, and who they are shared with."""

from functools import partial

from nicegui import ui

from flowmill.app.operations.teams import SharingView
from flowmill.console import asking, kit
from flowmill.console.live import Redraw
from flowmill.console.sharing import sharing_form
from flowmill.console.visit import Visit


def namespaces_card(visit: Visit, namespaces: list[SharingView], users: list[str], redraw: Redraw) -> None:
    def ask_owner() -> None:
        async def save() -> None:
            await (await visit.ops()).teams.share(name.value.strip(), kind="namespace", owner=owner.value)
            await redraw()

        with asking.form("Give a namespace an owner", "Save", save):
            name = asking.field("Namespace", required=True).props("autofocus")
            owner = ui.select(users, label="Owner", value=users[0], with_input=True)
            ui.label("From then on only its members reach it, and its workflows start with empty collections.")

    async def share(name: str) -> None:
        with kit.dialog(f"Share {name}") as dialog:
            await sharing_form(visit, "namespace", name)
            with kit.line().classes("end"):
                kit.button("Close", dialog.close)
        await dialog
        await redraw()

    def row(view: SharingView) -> list[kit.Cell]:
        def actions() -> None:
            kit.button("Share", partial(share, view["name"])).props["aria-label"] = f"Share {view['name']}"

        members = [view["owner"], ", ".join(view["delegates"]), ", ".join(view["shared"])]
        may_share = visit.actor.has("editor") and view["reach"] == "edit"
        return [view["name"], *members, "yes" if view["public"] else "no", actions if may_share else None]

    with kit.card("Namespaces", flush=True) as header:
        if users:
            with header:
                kit.button("Give one an owner", ask_owner, icon="lock")
        if namespaces:
            kit.table(["Namespace", "Owner", "Delegates", "Shared with", "Public", ">"], map(row, namespaces))
        else:
            advice = "An editor who is first to put a definition, secret or key in a namespace owns it."
            kit.empty("No namespace with an owner", advice, "folder_shared")
