"""Shelves, as documents of one collection."""

from collections.abc import Callable

from pymongo import IndexModel

from flowmill.stores.mongo import keys
from flowmill.stores.mongo.database import Database
from flowmill.stores.mongo.sweeping import sweep
from flowmill.stores.mongo.transaction import ONLY_NUMBER, MongoWrite, Transaction
from flowmill.stores.write import Write

SHELVES = "shelves"
INDEXES = {SHELVES: [IndexModel(["shelf", "number"])]}


class MongoShelf:
    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self._name = name

    async def get(self, key: str) -> bytes | None:
        doc = await self._database.get(SHELVES, keys.key(self._name, key))
        return doc["value"] if doc else None

    async def items(self) -> dict[str, bytes]:
        found = await self._database.find(SHELVES, {"_id": keys.under(self._name)}, sort="_id")
        return {keys.parts_of(doc["_id"])[1]: doc["value"] for doc in found}

    async def first(self, limit: int) -> list[str]:
        found = await self._database.find(SHELVES, {"_id": keys.under(self._name)}, sort="_id", limit=limit)
        return [keys.parts_of(doc["_id"])[1] for doc in found]

    def putting(self, key: str, value: bytes, *, ranked: bool = True) -> Write[None]:
        doc = {"_id": keys.key(self._name, key), "shelf": keys.text(self._name), "value": value}

        async def apply(transaction: Transaction) -> None:
            transaction.put(SHELVES, doc | {"number": await transaction.number() if ranked else 0})

        return MongoWrite(apply)

    def updating(self, key: str, change: Callable[[bytes | None], bytes | None]) -> Write[bytes | None]:
        place = SHELVES, keys.key(self._name, key)

        async def apply(transaction: Transaction) -> bytes | None:
            doc = await transaction.get(*place)
            new = change(old := doc["value"] if doc else None)
            if new is not None and new != old:
                await self.putting(key, new).apply(transaction)
            elif doc and new is not None:
                # What is committed with this may rely on the value, so it has to conflict with a change all the same.
                transaction.put(SHELVES, doc | {"checks": doc.get("checks", 0) + 1})
            elif doc:
                transaction.delete(*place)
            else:
                transaction.hold_absent(*place)
            return new

        return MongoWrite(apply, [place])

    def deleting(self, key: str) -> Write[bool]:
        place = SHELVES, keys.key(self._name, key)

        async def apply(transaction: Transaction) -> bool:
            if was_there := await transaction.get(*place) is not None:
                transaction.delete(*place)
            return was_there

        return MongoWrite(apply, [place])

    def trimming(self, keep: int) -> Write[None]:
        mine = {"shelf": keys.text(self._name)}

        async def apply(transaction: Transaction) -> None:
            older = await transaction.find(SHELVES, mine, sort="-number", limit=1, skip=keep, projection=ONLY_NUMBER)
            if older:
                await transaction.delete_all(SHELVES, mine | {"number": {"$lte": older[0]["number"]}})
                await sweep(transaction)

        return MongoWrite(apply)

    async def put(self, key: str, value: bytes) -> None:
        await self._database.commit(self.putting(key, value))
