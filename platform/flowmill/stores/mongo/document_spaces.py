"""Changes to embeddings, within a transaction.

A collection that has any has a head: its space `in_use`, its `next` one, how many `texts` it has, and its last
`sequence` number. Every change of a vector writes the head, so rivals conflict and numbers are committed in order:
an index that has seen one has seen all before it.
"""

from collections.abc import Iterable

from flowmill.core.codec import encode
from flowmill.core.ids import new_id
from flowmill.stores.document_rules import text_digest
from flowmill.stores.documents import Embedding, Space, other_model
from flowmill.stores.mongo.document_rows import DROPPED, SPACES, TEXTS, VECTORS
from flowmill.stores.mongo.keys import Doc, key, plain, text, under
from flowmill.stores.mongo.steps import delete_some
from flowmill.stores.mongo.transaction import Transaction


def space_of(head: Doc, role: str = "in_use") -> Space:
    return Space(name=plain(head["_id"]), **head[role])


def new_space(model: str, vector: bytes) -> Doc:
    return {"id": new_id(), "model": model, "size": len(vector) // 4}


async def head_of(transaction: Transaction, name: str) -> Doc:
    empty = {"_id": text(name), "in_use": None, "next": None, "texts": 0, "sequence": 0}
    return await transaction.get(SPACES, text(name)) or empty


async def load(transaction: Transaction, rows: Iterable[Doc]) -> None:
    """Fetch together what changes to these documents will read."""
    await transaction.load((TEXTS, row["_id"]) for row in rows)


async def attach(transaction: Transaction, number: int, name: str, embedding: Embedding, *, is_new: bool) -> None:
    model, vector, source, selector = embedding
    head = await head_of(transaction, name)
    head = head | {"in_use": head["in_use"] or new_space(model, vector)}
    space = space_of(head)
    if (space.model, space.size) != (model, len(vector) // 4):
        raise other_model(space, model, len(vector) // 4)
    old = None if is_new else await transaction.get(TEXTS, number)
    mark = text_digest(source)
    row = {"_id": number, "name": text(name), "stale": False, "text": encode(source), "selector": text(selector)}
    if old and old["digest"] == mark:
        transaction.put(TEXTS, old | row)
    else:
        # `digest` is that of the vector in use. `moved` is the next space, once that has a vector of the same text.
        transaction.put(TEXTS, row | {"digest": mark, "moved": None})
        set_vector(transaction, head | {"texts": head["texts"] + (not old)}, "in_use", number, mark, vector)


async def outdate(transaction: Transaction, number: int, name: str) -> None:
    """The document's value or name has changed."""
    if not (old := await transaction.get(TEXTS, number)):
        return
    # A write that changes nothing makes no conflict, and this one must conflict with a refresh.
    row = old | {"stale": True, "nonce": new_id()}
    if old["name"] != text(name):
        await _leave(transaction, number, plain(old["name"]))
        head = await head_of(transaction, name)
        transaction.put(SPACES, head | {"texts": head["texts"] + 1})
        row |= {"name": text(name), "digest": None, "moved": None}
    transaction.put(TEXTS, row)


async def detach(transaction: Transaction, number: int, name: str) -> None:
    if await transaction.get(TEXTS, number):
        transaction.delete(TEXTS, number)
        await _leave(transaction, number, name)


def set_vector(transaction: Transaction, head: Doc, role: str, n: int, mark: str | None, vector: bytes | None) -> Doc:
    """Writes the head too, and gives it. No vector tells indexes that the document has gone."""
    space, sequence = head[role]["id"], head["sequence"] + 1
    row = {"_id": key(space, n), "space": space, "number": n, "sequence": sequence, "digest": mark, "vector": vector}
    transaction.put(VECTORS, row)
    transaction.put(SPACES, head := head | {"sequence": sequence})
    return head


async def drop(transaction: Transaction, space: Doc | None) -> None:
    if space and await delete_some(transaction, VECTORS, {"_id": under(space["id"])}):
        transaction.put(DROPPED, {"_id": space["id"]})


async def _leave(transaction: Transaction, number: int, name: str) -> None:
    head = await head_of(transaction, name)
    transaction.put(SPACES, head := head | {"texts": head["texts"] - 1})
    for role in ("in_use", "next"):
        if not head["texts"]:
            await drop(transaction, head[role])
        elif head[role]:
            head = set_vector(transaction, head, role, number, None, None)
    if not head["texts"]:
        transaction.delete(SPACES, head["_id"])
