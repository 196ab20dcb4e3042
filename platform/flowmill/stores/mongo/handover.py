"""Runs that pass between the processes of a cluster. Times are the server's, since the machines' clocks differ."""

from collections.abc import Sequence
from datetime import timedelta

from pymongo import IndexModel

from flowmill.core.codec import decode, encode
from flowmill.core.run import Run, State
from flowmill.stores.handover import Ticket
from flowmill.stores.mongo.database import Database
from flowmill.stores.mongo.keys import Doc, key, parts_of, plain, text, under_any
from flowmill.stores.mongo.ownership import Ownership, as_read, holding_turns, take
from flowmill.stores.mongo.run_docs import BY_UNTOLD, RUNS, change, is_finished, owned, place_of
from flowmill.stores.mongo.transaction import IDS_AT_ONCE, MongoWrite, Transaction
from flowmill.stores.write import Write

NEWS = "news"
INDEXES = {NEWS: [IndexModel("time", expireAfterSeconds=600)]}
NOT_DUE = {"is_due": None, "untold_since": None}


class ClusterOwnership(Ownership):
    def enlist(self) -> str:
        return self.me

    async def claim(self, transaction: Transaction, doc: Doc) -> bool:
        if not is_finished(doc) and ("owner" in doc or "lease" in doc):
            return False
        await _make_due(transaction, take(transaction, doc | {"owner": None}, State.QUEUED))
        return True

    async def take_turn(self, transaction: Transaction, run: Run, limit: int) -> bool:
        doc = await owned(transaction, run)
        older = {"lane": doc.get("lane", ""), "state": State.QUEUED.value, "number": {"$lt": doc["number"]}}
        # One that left a worker without asking sleeps until it is due, and holds up nobody.
        waiting: list[Doc] = [{"has_asked": True}, {"lease": None}, {"owner": {"$exists": True}}]
        ahead = [holding_turns(run), *(older | each for each in waiting)]
        has_turn = len(await transaction.find(RUNS, {"$or": ahead}, limit=limit, fields=["_id"])) < limit
        if has_turn or "has_asked" not in doc:
            transaction.lock("lane", run.lane or "")
            fields = {"state": State.RUNNING.value, "has_asked": None} if has_turn else {"has_asked": True}
            change(transaction, doc, **fields)
        return has_turn

    async def posted(self, transaction: Transaction, doc: Doc) -> None:
        await _make_due(transaction, doc)

    def ended(self, transaction: Transaction, doc: Doc) -> None:
        change(transaction, doc, has_asked=None, **NOT_DUE)
        # Or a run that asks just now might neither get this turn, nor be seen by `next_in_lane` afterwards.
        if "lane" in doc:
            transaction.lock("lane", plain(doc["lane"]))

    async def unowned(self, among: Sequence[str] | None) -> list[Run]:
        return []


class MongoHandover:
    def __init__(self, database: Database, me: str) -> None:
        self._database = database
        self._me = me

    def releasing(self, run: Run, ticket: Ticket) -> Write[None]:
        fields = {"owner": None, "ticket": encode(list(ticket))}

        async def apply(transaction: Transaction) -> None:
            await _make_due(transaction, await owned(transaction, run) | fields)

        return MongoWrite(apply, [place_of(run.id)])

    async def ticket(self, run_id: str) -> Ticket | None:
        return _ticket(await self._database.get(*place_of(run_id)) or {})

    async def seize(self, run: Run, length: int, lease: float) -> bool:
        async def apply(transaction: Transaction) -> bool:
            doc = await as_read(transaction, run, length)
            if doc is None or doc.get("lease", lease) > lease:
                return False
            state = State.QUEUED if run.state.finished else run.state
            take(transaction, doc | NOT_DUE | {"owner": self._me, "lease": lease}, state)
            return True

        seized = await self._database.commit(MongoWrite(apply, [place_of(run.id)]), in_order=False)
        run.fence += seized
        return seized

    async def park(self, run: Run) -> bool:
        async def apply(transaction: Transaction) -> bool:
            return "is_due" in change(transaction, await owned(transaction, run), owner=None, fence=run.fence + 1)

        return await self._database.commit(MongoWrite(apply, [place_of(run.id)]))

    async def nudge(self, run_id: str) -> Ticket | None:
        async def apply(transaction: Transaction) -> Ticket | None:
            doc = await transaction.get(*place_of(run_id))
            if doc is None or is_finished(doc) or ("owner" in doc and "is_due" in doc):
                return None
            await _make_due(transaction, doc)
            return None if "owner" in doc else _ticket(doc)

        return await self._database.commit(MongoWrite(apply, [place_of(run_id)]), in_order=False)

    async def untold(self, seconds: float, limit: int) -> dict[str, Ticket]:
        long_due = {"$lte": ["$untold_since", {"$subtract": ["$$NOW", seconds * 1000]}]}
        where = {"untold_since": {"$exists": True}, "owner": None, "ticket": {"$exists": True}, "$expr": long_due}
        found = await self._database.find(RUNS, where, sort="untold_since", limit=limit, hint=BY_UNTOLD)
        return {plain(doc["_id"]): ticket for doc in found if (ticket := _ticket(doc))}

    async def told(self, run_ids: Sequence[str], seconds: float) -> None:
        places = [place_of(run_id) for run_id in run_ids]

        async def apply(transaction: Transaction) -> None:
            latest = await transaction.now() - timedelta(seconds=seconds)
            for place in places:
                if (doc := await transaction.get(*place)) and "untold_since" in doc and doc["untold_since"] <= latest:
                    change(transaction, doc, untold_since=None)

        if places:
            await self._database.commit(MongoWrite(apply, places), in_order=False)

    async def states(self, run_ids: Sequence[str]) -> dict[str, State]:
        found = await self._database.get_all(RUNS, map(text, run_ids), ["state"])
        return {plain(doc["_id"]): State(doc["state"]) for doc in found.values()}

    async def next_in_lane(self, lane: str) -> str | None:
        where = {"lane": text(lane), "state": State.QUEUED.value, "has_asked": True}
        found = await self._database.find(RUNS, where, sort="number", limit=1, fields=["_id"])
        return plain(found[0]["_id"]) if found else None

    def announcing(self, channel: str, news: bytes) -> Write[None]:
        async def apply(transaction: Transaction) -> None:
            place = key(channel, await transaction.number())
            transaction.insert(NEWS, {"_id": place, "time": await transaction.now(), "news": news})

        return MongoWrite(apply)

    async def news(self, channels: Sequence[str]) -> list[tuple[str, bytes]]:
        if not channels:
            return []
        found = await self._database.find(NEWS, under_any(list(channels)), sort="_id", limit=IDS_AT_ONCE)
        if found:
            with self._database.reaching():
                await self._database.raw[NEWS].delete_many({"_id": {"$in": [doc["_id"] for doc in found]}})
        return [(parts_of(doc["_id"])[0], doc["news"]) for doc in found]


async def _make_due(transaction: Transaction, doc: Doc) -> None:
    change(transaction, doc, is_due=True, untold_since=doc.get("untold_since") or await transaction.now())


def _ticket(doc: Doc) -> Ticket | None:
    return Ticket(*decode(doc["ticket"])) if "ticket" in doc else None
