"""The keys of flows, by namespace."""

from functools import partial

from nicegui import ui

from flowmill.app.operations.kv import KeyView
from flowmill.app.wording import counted
from flowmill.console import kit, listing
from flowmill.console.data.keys import ask_key, show_key
from flowmill.console.frame import Entry, page
from flowmill.console.visit import Visit

PAGE = 50


@page("/kv", "Keys", Entry(202, "data_object"))
async def kv(visit: Visit, namespace: str = "", prefix: str = "", offset: str = "") -> None:
    namespaces = await (await visit.ops()).kv.namespaces()
    namespace = namespace or next(iter(namespaces), "")
    with kit.heading("Keys", "Values that flows keep from one run to the next."):
        if visit.actor.has("editor"):
            kit.button("Set a key", lambda: ask_key(visit, namespace), icon="add", tone="primary")
    if not namespace:
        with kit.card():
            kit.empty("No keys yet", "A flow reads a key of its namespace as `{{ kv('name') }}`.", "data_object")
        return
    with ui.element().classes("sided"):
        with ui.element("nav").props("aria-label=Namespaces").classes("card choices"):
            for each in sorted({*namespaces, namespace}):
                listing.side_link(each, kit.url("kv", namespace=each), is_current=each == namespace)
        with kit.stack():
            await _keys(visit, namespace, prefix, listing.offset_in(offset))


async def _keys(visit: Visit, namespace: str, prefix: str, offset: int) -> None:
    address = partial(kit.url, "kv", namespace=namespace)

    async def show() -> None:
        keys = await (await visit.ops()).kv.list(namespace, prefix)
        with place.clear(), kit.card(namespace, flush=True) as header:
            with header:
                ui.label(counted(len(keys), "key")).classes("muted")
            if shown := keys[offset : offset + PAGE]:
                kit.table(["Key", "Updated", "Expires", ">"], map(row, shown))
            else:
                advice = "Try a shorter start." if prefix else "A flow sets one with the task `core.kv.Set`."
                kit.empty("No keys here", advice, "data_object")
            listing.counted_pager(offset, PAGE, len(keys), lambda start: address(prefix=prefix, offset=start))

    def row(view: KeyView) -> list[kit.Cell]:
        key = view["key"]

        def opener() -> None:
            button = kit.text("button", key).props("type=button").classes("opener mono")
            button.on("click", partial(show_key, visit, namespace, key), [])

        deleting = partial(kit.icon_button, "delete", f"Delete {key}", partial(delete, key))
        expires = partial(kit.when, view["expires"]) if view["expires"] else "never"
        return [opener, partial(kit.when, view["updated"]), expires, deleting if visit.actor.has("editor") else None]

    async def delete(key: str) -> None:
        if await kit.confirm(f"Delete {key}?", "Its value cannot be had back.", "Delete"):
            await (await visit.ops()).kv.delete(namespace, key)
            await show()

    with listing.filters(lambda: address(prefix=start.value)):
        start = listing.search_field("Keys that start with", prefix)
    place = kit.stack()
    await show()
