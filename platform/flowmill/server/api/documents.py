"""Routes for documents."""

from typing import Any, TypedDict

from pydantic import Field

from flowmill.app.operations.documents import DocumentPage
from flowmill.app.views import CollectionView, DocumentView
from flowmill.documents.sync.mirror import Synced
from flowmill.server.api.routing import LARGEST, Deleted, Fields, subject
from flowmill.server.protocol import Ops

router = subject("documents")


class Counted(TypedDict):
    count: int


class Selection(Fields):
    name: str | None = None
    """The collection."""
    filter: dict[str, Any] | None = None
    """A MongoDB filter, such as `{"metadata.source": "faq"}`."""


class Search(Selection):
    sort: list[str] = Field(default_factory=list, max_length=20)
    """Each is `FIELD` or `FIELD:desc`."""
    query: str | None = None
    """Rank by nearness in meaning to this. It calls a model, and so takes the role runner."""
    hybrid: bool = False
    """Let the query's words count as well as its meaning."""
    rerank: bool = False
    """Have the server's `rerank-model` order the best matches."""
    limit: int = Field(10, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=LARGEST)


class Removal(Selection):
    ids: list[str] = Field(default_factory=list, max_length=1000)


class Content(Fields):
    value: Any
    metadata: dict[str, Any] | None = None


class NewDocument(Content):
    name: str
    upsert: bool = False
    """Replace the document with this name and metadata, if there is one."""
    embed: bool = False
    """Let it be found by meaning."""


class Sync(Fields):
    source: str
    """A bucket's URL, or a folder or glob in the server's project."""
    chunk_size: int | None = None


class Reindex(Fields):
    model: str
    """Such as `openai/text-embedding-3-small`, or `default`."""


@router.get("/collections")
async def list_collections(ops: Ops) -> list[CollectionView]:
    """All documents of one name are a collection."""
    return await ops.documents.collections()


@router.post("/collections/{name:path}/reindex")
async def reindex_collection(ops: Ops, name: str, body: Reindex) -> CollectionView:
    """Embeds it again with another model, and answers when that is done."""
    return await ops.documents.reindex(name, body.model)


@router.post("/collections/{name:path}/sync")
async def sync_collection(ops: Ops, name: str, body: Sync) -> Synced:
    """Mirrors Markdown, HTML, text and PDF files as embedded chunks, and answers when that is done."""
    return await ops.documents.sync(body.source, name, chunk_size=body.chunk_size)


@router.post("/documents/search")
async def search_documents(ops: Ops, body: Search) -> DocumentPage:
    """By filter, by meaning, or both. For the next page, pass `next` as `offset`."""
    return await ops.documents.search(**dict(body))


@router.post("/documents/count")
async def count_documents(ops: Ops, body: Selection) -> Counted:
    return Counted(count=await ops.documents.count(**dict(body)))


@router.post("/documents/delete")
async def delete_documents(ops: Ops, body: Removal) -> Deleted:
    """Those that match all that is given, which must be something."""
    return Deleted(deleted=await ops.documents.delete(**dict(body)))


@router.post("/documents")
async def save_document(ops: Ops, body: NewDocument) -> DocumentView:
    return await ops.documents.save(**dict(body))


@router.get("/documents/{document_id}")
async def get_document(ops: Ops, document_id: str) -> DocumentView:
    return await ops.documents.get(document_id)


@router.put("/documents/{document_id}")
async def update_document(ops: Ops, document_id: str, body: Content) -> DocumentView:
    """Replaces the value, and the metadata if it is given."""
    return await ops.documents.update(document_id, **dict(body))


@router.delete("/documents/{document_id}", status_code=204)
async def delete_document(ops: Ops, document_id: str) -> None:
    await ops.documents.delete([document_id])
