"""Setting a secret, from any page that finds one missing."""

from nicegui import ui

from flowmill.console import asking, kit
from flowmill.console.live import Redraw
from flowmill.console.visit import Visit


def ask_secret(visit: Visit, name: str, then: Redraw) -> None:
    async def save() -> None:
        await (await visit.ops()).secrets.set(named.value.strip(), value.value.rstrip("\n"))
        kit.tell(f"Set {named.value.strip()}")
        await then()

    with asking.form("Set a secret", "Save", save):
        hint = "A workflow reads it as $NAME. For one namespace: finance.NAME."
        named = asking.field("Name", name, hint=hint, required=True)
        # A password field would drop the line breaks of a key file.
        value = ui.textarea("Value").props("rows=2 required autocomplete=off spellcheck=false input-class=masked")
        value.props["hint"] = "It replaces any value of this name, and is never shown again."
        asking.submits_on_enter(value)
        (value if name else named).props("autofocus")
