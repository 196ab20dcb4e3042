"""Embeddings: the text that each document is embedded by, and its vector in each space."""

from collections.abc import Sequence

from flowmill.core.codec import decode, encode
from flowmill.stores.document_rules import text_digest
from flowmill.stores.documents import Change, Embedding, Source, Space
from flowmill.stores.mongo.database import Database
from flowmill.stores.mongo.document_rows import DOCUMENTS, DROPPED, SPACES, TEXTS, VECTORS
from flowmill.stores.mongo.document_spaces import attach, drop, head_of, new_space, set_vector, space_of
from flowmill.stores.mongo.keys import Doc, key, plain, text
from flowmill.stores.mongo.transaction import IDS_AT_ONCE, MongoWrite, Transaction
from flowmill.stores.write import Write


class MongoEmbeddings:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def spaces(self, names: Sequence[str] | None) -> list[Space]:
        if names is None:  # as an index does to remove what has gone, first of all at the end of a reindex
            await self._delete_dropped()
        heads = await self._database.find(SPACES, _named("_id", names), sort="_id")
        return [space_of(head) for head in heads if head["in_use"]]

    async def known(self, space: Space, texts: Sequence[str]) -> dict[str, bytes]:
        by_mark = {text_digest(each): each for each in texts}
        marks, found = list(by_mark), []
        for start in range(0, len(marks), IDS_AT_ONCE):
            where = {"space": space.id, "digest": {"$in": marks[start : start + IDS_AT_ONCE]}}
            one_each = {"_id": "$digest", "vector": {"$first": "$vector"}}
            found += await self._database.aggregate(VECTORS, {"$match": where}, {"$group": one_each})
        return {by_mark[row["_id"]]: row["vector"] for row in found}

    async def texts(self, numbers: Sequence[int]) -> dict[int, str]:
        rows = await self._database.get_all(TEXTS, numbers, ["text"])
        return {int(number): decode(row["text"]) for number, row in rows.items()}

    async def head(self, space: Space) -> int:
        last = await self._database.find(VECTORS, {"space": space.id}, sort="-sequence", limit=1, fields=["sequence"])
        return int(last[0]["sequence"]) if last else 0

    async def changes(self, space: Space, after: int, limit: int) -> list[Change]:
        where = {"space": space.id, "sequence": {"$gt": after}}
        rows = await self._database.find(VECTORS, where, sort="sequence", limit=limit)
        return [Change(row["sequence"], row["number"], row["vector"]) for row in rows]

    async def current(self, space: Space, numbers: Sequence[int], position: int) -> set[int]:
        # Texts first: one that is refreshed in between then shows as a later change.
        texts = await self._database.get_all(TEXTS, numbers, ["stale"])
        fresh = [key(space.id, number) for number, row in texts.items() if not row["stale"]]
        vectors = await self._database.get_all(VECTORS, fresh, ["number", "sequence"])
        return {row["number"] for row in vectors.values() if row["sequence"] <= position}

    async def stale(self, names: Sequence[str] | None, after: int, limit: int) -> list[Source]:
        return await self._sources({"stale": True} | _named("name", names), after, limit, hint="stale_1_name_1__id_1")

    def refreshing(self, fresh: Sequence[tuple[Source, Embedding]]) -> Write[None]:
        async def apply(transaction: Transaction) -> None:
            for source, embedding in fresh:
                held, row = await transaction.get(TEXTS, source.number), await transaction.get(DOCUMENTS, source.number)
                is_stale = held and held["stale"] and held["name"] == text(source.name)
                if row and is_stale and encode(decode(row["value"])) == encode(source.value):
                    await attach(transaction, source.number, source.name, embedding, is_new=False)

        return MongoWrite(apply, [(where, source.number) for source, _ in fresh for where in (TEXTS, DOCUMENTS)])

    async def unmoved(self, name: str, model: str, after: int, limit: int) -> list[Source]:
        space = _next(await self._database.get(SPACES, text(name)), model)
        return await self._sources(_unmoved(name, space), after, limit)

    async def moved(self, name: str, model: str) -> int:
        space = _next(await self._database.get(SPACES, text(name)), model)
        return await self._database.count(VECTORS, {"space": space, "digest": {"$gt": ""}}) if space else 0

    def moving(self, name: str, model: str, vectors: Sequence[tuple[Source, bytes]]) -> Write[None]:
        async def apply(transaction: Transaction) -> None:
            head = await head_of(transaction, name)
            for source, vector in vectors:
                held = await transaction.get(TEXTS, source.number)
                if not held or held["name"] != text(name):
                    continue
                if not _next(head, model) or head["next"]["size"] != len(vector) // 4:
                    await drop(transaction, head["next"])
                    head = head | {"next": new_space(model, vector)}
                head = set_vector(transaction, head, "next", source.number, text_digest(source.text), vector)
                is_same = decode(held["text"]) == source.text
                transaction.put(TEXTS, held | {"moved": head["next"]["id"] if is_same else None})

        return MongoWrite(apply, [(TEXTS, source.number) for source, _ in vectors])

    def switching(self, name: str, model: str) -> Write[bool]:
        async def apply(transaction: Transaction) -> bool:
            head = await head_of(transaction, name)
            if await transaction.find(TEXTS, _unmoved(name, _next(head, model)), limit=1, fields=["_id"]):
                return False
            if head["texts"]:
                await drop(transaction, head["in_use"])
                transaction.put(SPACES, head | {"in_use": head["next"], "next": None})
            return True

        return MongoWrite(apply)

    async def _delete_dropped(self) -> None:
        """Outside a transaction, which could not hold a large collection's vectors."""
        for space in await self._database.find(DROPPED, {}):
            with self._database.reaching():
                await self._database.raw[VECTORS].delete_many({"space": space["_id"]})
                await self._database.raw[DROPPED].delete_one(space)

    async def _sources(self, where: Doc, after: int, limit: int, **options: str) -> list[Source]:
        where = where | {"_id": {"$gt": after}}
        texts = await self._database.find(TEXTS, where, sort="_id", limit=limit, fields=None, **options)
        rows = await self._database.get_all(DOCUMENTS, [each["_id"] for each in texts], ["value"])
        return [
            Source(n, plain(each["name"]), decode(rows[n]["value"]), decode(each["text"]), plain(each["selector"]))
            for each in texts
            if (n := each["_id"]) in rows
        ]


def _named(field: str, names: Sequence[str] | None) -> Doc:
    return {} if names is None else {field: {"$in": [text(name) for name in names]}}


def _next(head: Doc | None, model: str) -> str | None:
    """The id of the next space, if that is this model's."""
    return head["next"]["id"] if head and head["next"] and head["next"]["model"] == model else None


def _unmoved(name: str, space: str | None) -> Doc:
    return {"name": text(name)} | ({"moved": {"$ne": space}} if space else {})
