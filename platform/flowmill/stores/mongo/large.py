"""Values too large for a document. The document holds a token, and the collection `pieces` holds the bytes."""

from collections.abc import Awaitable, Callable

from flowmill.core.ids import new_id
from flowmill.core.problem import Unavailable
from flowmill.stores.mongo.keys import Doc, key, under

PIECES, HOLDERS = "pieces", "piece_holders"
# A document may have seven fields of this size.
PIECE = 2 * 2**20


def cut(collection: str, doc: Doc) -> tuple[Doc, list[tuple[str, Doc]]]:
    """`doc` as it is stored, and what goes with it into other collections. Only top-level bytes are cut."""
    beside: list[tuple[str, Doc]] = []
    for field, value in doc.items():
        if type(value) is bytes and len(value) > PIECE:
            token = new_id()
            doc = {**doc, field: {PIECES: token, "size": len(value)}}
            beside.append((HOLDERS, {"_id": token, "collection": collection, "holder": doc["_id"], "field": field}))
            starts = range(0, len(value), PIECE)
            beside += [(PIECES, {"_id": key(token, at), "bytes": value[at : at + PIECE]}) for at in starts]
            doc["is_cut"] = True
    return doc, beside


async def whole(doc: Doc, find: Callable[..., Awaitable[list[Doc]]]) -> Doc:
    """Undoes `cut`, in place. A projection that wants a large field must include `is_cut`."""
    if doc.pop("is_cut", False):
        for field, value in doc.items():
            if isinstance(value, dict) and PIECES in value:
                pieces = await find(PIECES, {"_id": under(value[PIECES])}, sort="_id")
                doc[field] = b"".join(piece["bytes"] for piece in pieces)
                if len(doc[field]) != value["size"]:
                    raise Unavailable("store-unavailable", "a large value was replaced while it was read", "try again")
    return doc
