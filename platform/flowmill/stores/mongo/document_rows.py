"""The collections that hold documents, and a row as a document.

BSON cannot hold every value, so a row has `value` and `metadata` as bytes. Its `_id` is the document's number. Under
`keys` it has a field for each index that covers it, which is all that MongoDB filters and sorts by.
"""

from pymongo import IndexModel

from flowmill.core.codec import decode
from flowmill.stores.document_rules import document
from flowmill.stores.documents import Document
from flowmill.stores.mongo.keys import Doc, plain

DOCUMENTS, SCOPES = "documents", "document_scopes"
TEXTS, SPACES, VECTORS = "document_texts", "document_spaces", "document_vectors"
DROPPED = "document_spaces_dropped"
"""The ids of spaces that nothing reads any more, and whose vectors are still to be deleted."""
INDEXES = {
    DOCUMENTS: [
        IndexModel("id"),
        IndexModel(["name", "_id"]),
        IndexModel(["same-metadata", "_id"]),
        IndexModel(["same-content", "_id"]),
        IndexModel("keys.$**"),
    ],
    TEXTS: [IndexModel(["name", "_id"]), IndexModel(["stale", "name", "_id"], partialFilterExpression={"stale": True})],
    VECTORS: [IndexModel(["space", "sequence"]), IndexModel(["space", "digest"])],
}
FIELDS = ("id", "name", "created", "updated", "metadata", "value")


def from_row(row: Doc) -> Document:
    metadata, value = decode(row["metadata"]), decode(row["value"])
    return document(row["id"], plain(row["name"]), row["created"], row["updated"], metadata, value)
