"""Viewing, adding, editing and deleting one document."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nicegui import ui

from flowmill.app.views import CollectionView, DocumentView
from flowmill.console import asking, kit
from flowmill.console.live import Redraw
from flowmill.console.typed_json import as_json, json_in, object_in
from flowmill.console.visit import Visit
from flowmill.core.caller import Progress
from flowmill.core.problem import Conflict


async def show_document(visit: Visit, document_id: str, redraw: Redraw) -> None:
    document = await (await visit.ops()).documents.get(document_id)

    async def delete() -> None:
        if await kit.confirm("Delete this document?", "It cannot be had back.", "Delete"):
            await (await visit.ops()).documents.delete([document_id])
            await redraw()
            dialog.close()

    def edit() -> None:
        _ask_edit(visit, document, redraw)
        dialog.close()

    with kit.dialog(f"A document of {document['name']}") as dialog, kit.stack().classes("roomy"):
        created, updated = partial(kit.when, document["created"]), partial(kit.when, document["updated"])
        kit.facts([("Id", partial(kit.text, "code", document_id)), ("Created", created), ("Updated", updated)])
        kit.text("h3", "Value")
        kit.value(document["value"])
        if document["metadata"]:
            kit.text("h3", "Metadata")
            kit.value(document["metadata"])
        with kit.line().classes("end"):
            if visit.actor.has("editor"):
                kit.button("Delete", delete, icon="delete", tone="danger")
                if len(as_json([document["value"], document["metadata"]])) <= asking.LONGEST_EDITED:
                    kit.button("Edit", edit, icon="edit")
            kit.button("Close", dialog.close).props("autofocus")


def ask_new(visit: Visit, collection: CollectionView | None) -> None:
    async def save() -> None:
        documents = (await visit.ops()).documents
        saved = await documents.save(name.value.strip(), *typed(), embed=bool(embed.value))
        ui.navigate.to(kit.url("documents", collection=saved["name"]))

    with asking.form("Add a document", "Save", save), kit.stack().classes("roomy"):
        name = asking.field("Collection", collection["name"] if collection else "", required=True).props("autofocus")
        typed = _fields('{\n  "text": ""\n}', "")
        embed = ui.checkbox("Embed it, so that it is found by meaning", value=bool(collection and collection["model"]))


def _ask_edit(visit: Visit, document: DocumentView, redraw: Redraw) -> None:
    async def save() -> None:
        documents = (await visit.ops()).documents
        if (await documents.get(document["_id"]))["updated"] != document["updated"]:
            fix = "copy your text, and open the document again"
            raise Conflict("document-changed", "the document has changed since you opened it", fix)
        await documents.update(document["_id"], *typed())
        await redraw()

    with asking.form(f"Edit a document of {document['name']}", "Save", save), kit.stack().classes("roomy"):
        typed = _fields(as_json(document["value"]), as_json(document["metadata"]))


def _fields(value: str, metadata: str) -> Callable[[], tuple[Any, dict[str, Any]]]:
    """Gives what reads them."""
    first, second = asking.text_area("Value, as JSON", value, rows=12), asking.text_area("Metadata", metadata, rows=5)
    return lambda: (json_in(first.value, "the value"), object_in(second.value, "the metadata"))


def ask_reindex(visit: Visit, collection: CollectionView) -> None:
    def advance(now: Progress) -> None:
        done.text = f"{now.done:,} embedded"

    async def reindex() -> None:
        await (await visit.ops()).documents.reindex(collection["name"], model.value.strip(), on_progress=advance)
        ui.navigate.reload()

    with asking.form(f"Re-index {collection['name']}", "Re-index", reindex):
        model = asking.field("Embedding model", collection["model"] or "default", required=True).props("autofocus")
        ui.label("Its documents are sent to this model, which may cost money. If cut short, it goes on from there.")
        done = ui.label().props("role=status").classes("muted")
