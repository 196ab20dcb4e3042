"""Viewing and setting one key."""

from datetime import UTC, datetime
from functools import partial
from typing import get_args

from nicegui import ui

from flowmill.access.redaction import MASK
from flowmill.app.operations.kv import PairView
from flowmill.console import asking, kit
from flowmill.console.typed_json import as_json
from flowmill.console.visit import Visit
from flowmill.formats.flow.kv_types import KvType

AS_BEFORE = "as before"
EXPIRIES = {"": "Never", "PT{}M": "After minutes", "PT{}H": "After hours", "P{}D": "After days"}


async def show_key(visit: Visit, namespace: str, key: str) -> None:
    pair = await (await visit.ops()).kv.get(namespace, key)

    def edit() -> None:
        ask_key(visit, namespace, pair)
        dialog.close()

    with kit.dialog(key) as dialog:
        expires = partial(kit.when, pair["expires"]) if pair["expires"] else "never"
        kit.facts([("Type", pair["type"]), ("Updated", partial(kit.when, pair["updated"])), ("Expires", expires)])
        kit.value(pair["value"])
        with kit.line().classes("end"):
            if visit.actor.has("editor"):
                kit.button("Edit", edit, icon="edit")
            kit.button("Close", dialog.close).props("autofocus")


def ask_key(visit: Visit, namespace: str, pair: PairView | None = None) -> None:
    expires = pair["expires"] if pair else None

    async def save() -> None:
        if expires and expiry.value == AS_BEFORE:
            ttl = f"PT{max(round((datetime.fromisoformat(expires) - datetime.now(UTC)).total_seconds()), 1)}S"
        else:
            ttl = expiry.value.format(int(count.value or 0))
        where = space.value.strip()
        await (await visit.ops()).kv.set(where, key.value, value.value, kind.value, ttl or None)
        ui.navigate.to(kit.url("kv", namespace=where))

    with asking.form("Edit a key" if pair else "Set a key", "Save", save):
        space = asking.field("Namespace", namespace, required=True)
        key = asking.field("Key", pair["key"] if pair else "", required=True)
        kind = ui.select(list(get_args(KvType)), label="Type", value=pair["type"] if pair else "STRING")
        value = asking.text_area("Value", rows=5)
        if pair:
            space.props("readonly")
            key.props("readonly")
            _fill(value, pair)
        (value if pair else key if namespace else space).props("autofocus")
        with kit.line():
            options = EXPIRIES | ({AS_BEFORE: "As before"} if expires else {})
            expiry = ui.select(options, label="Expires", value=AS_BEFORE if expires else "").classes("grow")
            count = ui.number("How many", value=1, min=1, precision=0)
            count.set_visibility(False)
            expiry.on_value_change(lambda: count.set_visibility(expiry.value not in ("", AS_BEFORE)))


def _fill(area: ui.textarea, pair: PairView) -> None:
    """A masked value is not offered, since saving it would put the mask in place of the secret."""
    value = pair["value"]
    written = value if isinstance(value, str) else as_json(value)
    if MASK in written or len(written) > asking.LONGEST_EDITED:
        area.props("required").props["hint"] = "It holds a secret or is very long, so give the whole new value."
    else:
        area.value = written
