"""Secrets' names, and who uses them. No value ever comes this way."""

from collections import defaultdict
from functools import partial

from nicegui import ui

from flowmill.app.secret_uses import SecretUse
from flowmill.app.views import SecretView
from flowmill.app.wording import counted
from flowmill.console import kit
from flowmill.console.admin.secrets import ask_secret
from flowmill.console.controls import remember
from flowmill.console.frame import Entry, page
from flowmill.console.visit import Visit

MOST_USERS = 4


@page("/secrets", "Secrets", Entry(300, "key"))
async def secrets(visit: Visit, name: str = "") -> None:
    may_edit = visit.actor.has("editor")

    async def show() -> None:
        ops = await visit.ops()
        stored = sorted(await ops.secrets.list(), key=lambda secret: secret["source"] != "vault")
        users: dict[str, list[SecretUse]] = defaultdict(list)
        missing: dict[str, list[SecretUse]] = defaultdict(list)
        for use in await ops.secrets.uses():
            (missing if use["missing"] else users)[use["secret"]].append(use)
        place.clear()
        with place:
            if missing:
                with kit.card(f"{counted(len(missing), 'secret')} not set", flush=True):
                    kit.table(["Name", "Named by", ">"], [missing_row(*each) for each in missing.items()])
            with kit.card("Set" if missing and stored else "", flush=True):
                if stored:
                    rows = [row(secret, users[secret["name"]]) for secret in stored]
                    kit.table(["Name", "Kept in", "Named by", ">"], rows)
                else:
                    advice = "Set a key or a password here, and name it in a workflow as `$NAME`."
                    kit.empty("No secrets yet", advice if may_edit else "An editor can set them.", "key")

    def missing_row(secret: str, uses: list[SecretUse]) -> list[kit.Cell]:
        setting = partial(action, "Set", secret) if may_edit else None
        return [partial(kit.text, "code", secret), partial(_users, uses), setting]

    def row(secret: SecretView, uses: list[SecretUse]) -> list[kit.Cell]:
        def actions() -> None:
            action("Replace", secret["name"])
            if secret["source"] == "vault":
                kit.icon_button("delete", f"Delete {secret['name']}", partial(delete, secret["name"], len(uses)))

        named = partial(kit.text, "code", secret["name"])
        return [named, partial(kit.tag, secret["source"]), partial(_users, uses), actions if may_edit else None]

    def action(verb: str, secret: str) -> None:
        kit.button(verb, lambda: ask_secret(visit, secret, show)).props["aria-label"] = f"{verb} {secret}"

    async def delete(secret: str, users: int) -> None:
        consequence = f"Its value cannot be had back. It is named by {counted(users, 'definition')}."
        if await kit.confirm(f"Delete {secret}?", consequence, "Delete"):
            await (await visit.ops()).secrets.delete(secret)
            await show()

    async def show_for_good() -> None:
        remember(kit.url("secrets"))  # or a reload would ask again
        await show()

    with kit.heading("Secrets", "Values are stored encrypted, masked in runs, and never shown."):
        if may_edit:
            kit.button("Set a secret", lambda: ask_secret(visit, "", show), icon="add", tone="primary")
    place = kit.stack()
    await show()
    if name and may_edit:
        ask_secret(visit, name, show_for_good)


def _users(uses: list[SecretUse]) -> None:
    with kit.line():
        for use in uses[:MOST_USERS]:
            ui.link(use["name"], kit.definition_url(use["kind"], use["name"]))
        if len(uses) > MOST_USERS:
            ui.label(f"and {len(uses) - MOST_USERS:,} more").classes("muted")
