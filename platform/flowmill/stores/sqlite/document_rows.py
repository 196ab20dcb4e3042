"""The tables that hold documents, and a row as a document."""

from flowmill.core.codec import decode
from flowmill.stores.document_rules import document
from flowmill.stores.documents import Document

SCHEMA = [
    # `identity` is a hash of the metadata that is equal for equal metadata. Times are microseconds.
    """CREATE TABLE documents (n INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL,
        identity TEXT NOT NULL, created INTEGER NOT NULL, updated INTEGER NOT NULL,
        metadata BLOB NOT NULL, value BLOB NOT NULL)""",
    "CREATE INDEX documents_by_name ON documents (name)",
    "CREATE INDEX documents_by_identity ON documents (name, identity)",
    # `scope` is a collection, or '' for all. `multiple` says that some document has had several keys in the index.
    """CREATE TABLE document_indexes (id INTEGER PRIMARY KEY, scope TEXT NOT NULL, subject BLOB NOT NULL,
        multiple INTEGER NOT NULL DEFAULT 0, UNIQUE (scope, subject))""",
    "CREATE TABLE document_keys (n INTEGER, ix INTEGER, key BLOB, PRIMARY KEY (n, ix, key)) WITHOUT ROWID",
    "CREATE INDEX document_keys_by_key ON document_keys (ix, key, n)",
    """CREATE TABLE document_texts (n INTEGER PRIMARY KEY, name TEXT NOT NULL, stale INTEGER NOT NULL,
        digest TEXT NOT NULL, selector TEXT NOT NULL, text BLOB NOT NULL)""",
    "CREATE INDEX document_texts_by_name ON document_texts (name)",
    "CREATE INDEX document_texts_stale ON document_texts (name) WHERE stale",
    """CREATE TABLE document_spaces (id TEXT NOT NULL, name TEXT, model TEXT NOT NULL, size INTEGER NOT NULL,
        in_use INTEGER, PRIMARY KEY (name, in_use)) WITHOUT ROWID""",
    # A row with no vector tells indexes that the document has gone.
    """CREATE TABLE document_vectors (sequence INTEGER PRIMARY KEY AUTOINCREMENT, space TEXT NOT NULL,
        n INTEGER NOT NULL, digest TEXT, vector BLOB, UNIQUE (n, space))""",
    "CREATE INDEX document_vectors_by_space ON document_vectors (space)",
    "CREATE INDEX document_vectors_by_digest ON document_vectors (space, digest)",
]

COLUMNS = "d.n, d.id, d.name, d.created, d.updated, d.metadata, d.value"
Row = tuple[int, str, str, int, int, bytes, bytes]


def from_row(row: Row) -> Document:
    _, id_, name, created, updated, metadata, value = row
    return document(id_, name, created, updated, decode(metadata), decode(value))
