"""Collections, and their documents by filter or by meaning."""

from functools import partial
from typing import Any

from nicegui import ui

from flowmill.app.views import CollectionView, DocumentView, problem_view
from flowmill.app.wording import counted
from flowmill.console import kit, listing
from flowmill.console.data.documents import ask_new, ask_reindex, show_document
from flowmill.console.frame import Entry, page
from flowmill.console.typed_json import object_in
from flowmill.console.visit import Visit
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError

PAGE = 25
GLIMPSE = 240
RANKINGS = {"": "By meaning", "hybrid": "By meaning and words", "rerank": "By both, reranked"}


@page("/documents", "Documents", Entry(201, "description"))
async def documents(
    visit: Visit, collection: str = "", q: str = "", by: str = "", filter: str = "", offset: str = ""
) -> None:
    collections = {each["name"]: each for each in await (await visit.ops()).documents.collections()}
    name = collection or next(iter(collections), "")
    current, may_edit = collections.get(name), visit.actor.has("editor")
    with kit.heading("Documents", "What workflows save, and search by filter or by meaning."):
        if may_edit and current and current["embedded"]:
            kit.button("Re-index", lambda: ask_reindex(visit, current), icon="refresh")
        if may_edit:
            kit.button("Add a document", lambda: ask_new(visit, current), icon="add", tone="primary")
    if not collections:
        advice = "Workflows save them with the `document` task, and some templates bring their own."
        with kit.card(), kit.empty("No documents yet", advice, "description"):
            kit.link_button("See the templates", kit.url("templates"))
        return
    with ui.element().classes("sided"):
        with ui.element("nav").props("aria-label=Collections").classes("card choices"):
            for each in collections.values():
                target = kit.url("documents", collection=each["name"])
                listing.side_link(each["name"], target, is_current=each is current, detail=f"{each['documents']:,}")
        with kit.stack():
            await _collection(visit, name, current, q, by if by in RANKINGS else "", filter, listing.offset_in(offset))


async def _collection(
    visit: Visit, name: str, about: CollectionView | None, q: str, by: str, where: str, offset: int
) -> None:
    address = partial(kit.url, "documents", collection=name)

    async def show() -> None:
        documents = (await visit.ops()).documents
        try:
            filters = object_in(where, "the filter")
            search = partial(documents.search, name, filter=filters, limit=PAGE)
            ranked = partial(search, query=q, hybrid=bool(by), rerank=by == "rerank")
            found = (await (ranked() if q else search(sort=["updated:desc"], offset=offset)))["documents"]
            total = len(found) if q else await documents.count(name, filter=filters)
        except FlowmillError as error:
            with place.clear():
                kit.problem(problem_view(error.problem))
            return
        with place.clear(), kit.card(name, flush=True) as header:
            with header:
                ui.label(_summary(about, total, is_ranked=bool(q))).classes("muted")
            if found:
                kit.table([*[">Score"] * bool(q), "Value", "Metadata", "Updated"], map(row, found)).classes("glimpses")
            else:
                advice = "Only embedded documents are found by meaning." if q else "Try another filter or collection."
                kit.empty("No document matches", advice, "search_off")
            if not q:
                listing.counted_pager(offset, PAGE, total, lambda start: address(filter=where, offset=start))

    def row(document: DocumentView) -> list[kit.Cell]:
        def opener() -> None:
            button = kit.text("button", _glimpse(document["value"])).props("type=button").classes("opener")
            button.on("click", partial(show_document, visit, document["_id"], show), [])

        score = [f"{document.get('score', document.get('similarity_score')):.3f}"] if q else []
        metadata = partial(kit.text, "code", _glimpse(document["metadata"])[:80] if document["metadata"] else "")
        return [*score, opener, metadata, partial(kit.when, document["updated"])]

    def asked() -> str:
        return address(q=meaning.value.strip(), by=ranking.value, filter=matching.value.strip())

    with listing.filters(asked, "Search"):
        meaning = listing.search_field("Search by meaning", q)
        meaning.set_visibility(bool(q or (about and about["embedded"] and visit.actor.has("runner"))))
        ranking = ui.select(RANKINGS, value=by).props("aria-label=Ranking")
        ranking.set_visibility(meaning.visible)
        matching = listing.search_field("Filter", where, '{"metadata.source": "faq"}')
    place = kit.stack()
    if not q:
        await show()
    elif ui.context.client.request.headers.get("sec-fetch-site") not in ("cross-site", "same-site"):
        # It calls a model, which takes a while, and which another site's link is not to pay for.
        with place:
            ui.label("Searching…").props("role=status").classes("muted")
        ui.timer(0, show, once=True)


def _summary(about: CollectionView | None, total: int, *, is_ranked: bool) -> str:
    embedded = f" · {about['embedded']:,} embedded with {about['model']}" if about and about["embedded"] else ""
    return (f"the nearest {total}" if is_ranked else counted(total, "document")) + embedded


def _glimpse(value: Any) -> str:
    is_record = isinstance(value, dict) and value
    whole = " · ".join(f"{key}: {_plain(each)}" for key, each in value.items()) if is_record else _plain(value)
    return kit.cut(whole, GLIMPSE)


def _plain(value: Any) -> str:
    return value if isinstance(value, str) and value.strip() else to_json(value).decode()
