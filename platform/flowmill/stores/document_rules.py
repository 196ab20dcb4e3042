"""What every back end does alike with a document: its shape, when it has changed, and its keys in an index."""

from hashlib import blake2b
from typing import Any

from flowmill.core.codec import Values, decode
from flowmill.core.ids import digest
from flowmill.stores.documents import Document, Sort
from flowmill.stores.filter_keys import EPOCH, LIST, MICROSECOND, NAN, inverted, key
from flowmill.stores.filters import All, Within

Subject = tuple[str, tuple[Any, ...]]
"""What an index holds: ("path", its parts), with a key for each value there; or ("sort", a sort), with one key."""

EVERYTHING = ""
"""The scope of indexes over all documents. Any other scope is a collection's name."""
MOST_INDEXES = 64  # in one scope, since each slows its writes
LONGEST_KEY = 128


def document(id_: str, name: str, created: int, updated: int, metadata: Values, value: Any) -> Document:
    """Times are in microseconds."""
    made = {
        "_id": id_,
        "name": name,
        "value": value,
        "metadata": metadata,
        "created": EPOCH + created * MICROSECOND,
        "updated": EPOCH + updated * MICROSECOND,
    }
    if isinstance(value, dict) and "title" in value:
        made["title"] = value["title"]
    return made


def same(new: bytes, old: bytes) -> bool:
    # The same dict in another order has the same bytes in another order, which is quick to rule out.
    return new == old or (len(new) == len(old) and sum(new) == sum(old) and key(decode(new)) == key(decode(old)))


def shortened(full: bytes) -> bytes:
    """Keeps equality, and order against any key shorter than `LONGEST_KEY`."""
    return full if len(full) <= LONGEST_KEY else full[:LONGEST_KEY] + blake2b(full, digest_size=16).digest()


def first_sort_key(filters: All, sort: Sort) -> bytes:
    """No match sorts before this, provided that no document has several values at the sort's first path."""
    (path, direction), first = sort[0], b""
    for part in filters.parts:
        span = part.span if isinstance(part, Within) and ".".join(part.path) == path else None
        if span and span[0] >= NAN and span[0][:1] != LIST:  # an empty list sorts first, but compares as a list
            edge = span[0] if direction > 0 else inverted(span[1])
            first = max(first, edge[:-1])  # less a byte, since an edge may be a key with one added
    return first


def text_digest(text: str) -> str:
    return digest(text.encode(errors="surrogatepass"))
