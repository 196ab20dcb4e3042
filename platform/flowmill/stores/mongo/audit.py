"""The audit log."""

from pymongo import IndexModel

from flowmill.core.codec import decode, encode
from flowmill.stores.audit import Deed, DeedFilter
from flowmill.stores.mongo.database import Database
from flowmill.stores.mongo.keys import Doc, given, starting, text
from flowmill.stores.mongo.transaction import MongoWrite, Transaction
from flowmill.stores.write import Write

AUDIT = "audit"
INDEXES = {AUDIT: [IndexModel("number"), IndexModel(["user", "number"]), IndexModel(["subject", "number"])]}
MOST_EXPIRED = 50_000
"""In one commit. The rest go with the next."""


class MongoAudit:
    def __init__(self, database: Database) -> None:
        self._database = database

    def noting(self, deed: Deed) -> Write[None]:
        sought = given({"_id": deed.id, "user": deed.user, "action": deed.action, "subject": deed.subject})
        doc: Doc = sought | {"time": deed.time, "deed": encode(list(deed))}

        async def apply(transaction: Transaction) -> None:
            old = await transaction.get(AUDIT, doc["_id"])
            transaction.put(AUDIT, doc | {"number": old["number"] if old else await transaction.number()})

        return MongoWrite(apply, [(AUDIT, doc["_id"])])

    async def find(self, where: DeedFilter, limit: int) -> list[Deed]:
        action = starting(where.action) if where.action else None
        terms = given({"user": where.user, "subject": where.subject, "action": action})
        if where.before is not None:
            last = await self._database.get(AUDIT, text(where.before))
            terms["number"] = {"$lt": last["number"] if last else 0}
        found = await self._database.find(AUDIT, terms, sort="-number", limit=limit)
        return [Deed(*decode(doc["deed"])) for doc in found]

    def expiring(self, before: float) -> Write[None]:
        async def apply(transaction: Transaction) -> None:
            kept = await transaction.find(AUDIT, {"time": {"$gte": before}}, sort="number", limit=1)
            old = {"number": {"$lt": kept[0]["number"]}} if kept else {}
            if rest := await transaction.find(AUDIT, old, sort="number", limit=1, skip=MOST_EXPIRED):
                old = {"number": {"$lt": rest[0]["number"]}}
            await transaction.delete_all(AUDIT, old)

        return MongoWrite(apply)
