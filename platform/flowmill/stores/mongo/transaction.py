"""One attempt at a commit. Changes wait in memory, where a write that fails can be undone, and leave in bulk."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, TypeVar

from pymongo import DeleteOne, InsertOne, ReplaceOne, ReturnDocument, UpdateOne, WriteConcern
from pymongo.asynchronous.client_session import AsyncClientSession
from pymongo.asynchronous.collection import AsyncCollection
from pymongo.asynchronous.database import AsyncDatabase

from flowmill.core.ids import new_id
from flowmill.stores.mongo import large
from flowmill.stores.mongo.keys import Doc, key
from flowmill.stores.write import Write

T = TypeVar("T")
Id = str | int
Place = tuple[str, Id]
"""A collection's name, and an `_id`."""
Change = tuple[Literal["insert", "put", "delete", "absent", "increase"], Doc]

META, LOCKS = "meta", "locks"
NUMBERS_AT_ONCE = 4096
IDS_AT_ONCE = 5000
ONLY_NUMBER = {"number": True, "_id": False}
"""A projection that an index covers, so that skipping far reads no documents."""
_ABSENT: Any = object()


class MongoWrite(Write[T]):
    """`reads` are documents that `apply` will `get`. Those of a whole commit are fetched together."""

    __slots__ = ("reads",)

    def __init__(self, apply: Callable[["Transaction"], Awaitable[T]], reads: Iterable[Place] = ()) -> None:
        super().__init__(apply)
        self.reads = list(reads)


def reads_of(*writes: Write[Any]) -> list[Place]:
    return [place for write in writes if isinstance(write, MongoWrite) for place in write.reads]


def cursor_options(sort: str | None, limit: int | None, fields: Iterable[str] | None) -> Doc:
    """`sort` is fields with spaces between, each with a minus if it descends."""
    order = [(field.lstrip("-"), -1 if field[0] == "-" else 1) for field in (sort or "").split()]
    projection = None if fields is None else ["is_cut", *fields]
    # Left alone, the first reply holds 101 documents, and the rest cost another round trip.
    return {"sort": order or None, "limit": limit or 0, "projection": projection, "batch_size": 100_000}


class Transaction:
    """Reads see one snapshot, and all that earlier writes have done. Documents are never changed in place.

    Only writing makes two transactions conflict: to rely on something that is merely read, `lock` a name for it.
    """

    def __init__(self, database: AsyncDatabase[Doc], session: AsyncClientSession, slot: int) -> None:
        self.session = session
        self.slot = slot
        """A small number that other busy processes are unlikely to have, to keep sums apart by."""
        self._database = database
        self._known: defaultdict[str, dict[Id, Doc | None]] = defaultdict(dict)
        self._changes: defaultdict[str, dict[Id, Change]] = defaultdict(dict)
        self._undo: list[tuple[dict[Id, Any], Id, Any]] = []
        self._touched: set[str] = set()
        self._can_undo = True
        self._numbers = range(0)
        self._now: datetime | None = None

    async def get(self, collection: str, id_: Id) -> Doc | None:
        if id_ not in self._known[collection]:
            await self.load([(collection, id_)])
        return self._known[collection][id_]

    async def load(self, places: Iterable[Place]) -> None:
        """Fetch these for `get`, in a round trip for each collection."""
        wanted = defaultdict[str, dict[Id, None]](dict)
        for collection, id_ in places:
            if id_ not in self._known[collection]:
                wanted[collection][id_] = None
        for collection, missing in wanted.items():
            ids = list(missing)
            for start in range(0, len(ids), IDS_AT_ONCE):
                some = ids[start : start + IDS_AT_ONCE]
                found = {doc["_id"]: doc for doc in await self._fetch(collection, {"_id": {"$in": some}})}
                self._known[collection].update(dict.fromkeys(some) | found)

    async def find(
        self,
        collection: str,
        where: Doc,
        *,
        sort: str | None = None,
        limit: int | None = None,
        fields: Iterable[str] | None = None,
        **options: Any,
    ) -> list[Doc]:
        await self._send(collection)
        return await self._fetch(collection, where, sort, limit, fields, **options)

    def insert(self, collection: str, doc: Doc) -> None:
        """Quicker than `put`, for an `_id` that is certainly new."""
        self._change(collection, doc["_id"], "put" if doc["_id"] in self._changes[collection] else "insert", doc)

    def put(self, collection: str, doc: Doc) -> None:
        self._change(collection, doc["_id"], "put", doc)

    def delete(self, collection: str, id_: Id) -> None:
        self._change(collection, id_, "delete", {})

    def hold_absent(self, collection: str, id_: Id) -> None:
        """Conflict with whoever adds this document, which `get` did not find."""
        if id_ not in self._changes[collection]:
            self._change(collection, id_, "absent", {})

    def increase(self, collection: str, id_: Id, amounts: Mapping[str, float], new: Doc) -> None:
        """Add to the fields of a document that no write reads. It starts as `new`."""
        if earlier := self._changes[collection].get(id_):
            amounts = {field: amount + earlier[1]["$inc"][field] for field, amount in amounts.items()}
        self._change(collection, id_, "increase", {"$inc": amounts, "$setOnInsert": new})

    def lock(self, *name: str) -> None:
        """Of the transactions that lock one name at the same time, all but one start again."""
        self.put(LOCKS, {"_id": key(*name), "nonce": new_id()})

    async def delete_all(self, collection: str, where: Doc) -> int:
        return (await (await self.direct(collection)).delete_many(where, session=self.session)).deleted_count

    async def direct(self, collection: str) -> AsyncCollection[Doc]:
        """For any other command, given `session`. If the write then fails, those before it are applied again."""
        await self._send(collection)
        self._can_undo = False
        self._known[collection].clear()
        return self._database[collection]

    async def numbers(self, count: int) -> range:
        """Positive, with gaps, never given twice, and above all those of commits that ended before this one began."""
        if len(self._numbers) < count:
            await self._reserve(max(count, NUMBERS_AT_ONCE))
        taken, self._numbers = self._numbers[:count], self._numbers[count:]
        return taken

    async def number(self) -> int:
        return (await self.numbers(1))[0]

    async def now(self) -> datetime:
        """By the server's clock."""
        return self._now or await self._reserve(NUMBERS_AT_ONCE)

    def begin_write(self) -> None:
        self._undo, self._touched, self._can_undo = [], set(), True

    def undo_write(self) -> bool:
        """False if some of it has reached the server, which has no savepoints."""
        for table, id_, before in reversed(self._undo):
            if before is _ABSENT:
                table.pop(id_, None)
            else:
                table[id_] = before
        return self._can_undo

    async def send_all(self) -> None:
        # Always in one order, so that of two rivals one gets through.
        for collection in sorted(self._changes):
            await self._send(collection)

    def _change(self, collection: str, id_: Id, how: Any, doc: Doc) -> None:
        known, changes = self._known[collection], self._changes[collection]
        self._undo += (known, id_, known.get(id_, _ABSENT)), (changes, id_, changes.get(id_, _ABSENT))
        self._touched.add(collection)
        known[id_], changes[id_] = doc or None, (how, doc)

    async def _send(self, collection: str) -> None:
        if not (changes := self._changes[collection]):
            return
        self._can_undo &= collection not in self._touched
        requests = defaultdict[str, list[Any]](list)
        for id_, (how, doc) in changes.items():
            if how == "delete":
                requests[collection].append(DeleteOne({"_id": id_}))
            elif how == "absent":  # an unordered bulk sends its deletions last
                requests[collection] += ReplaceOne({"_id": id_}, {}, upsert=True), DeleteOne({"_id": id_})
            elif how == "increase":
                requests[collection].append(UpdateOne({"_id": id_}, doc, upsert=True))
            else:
                stored, beside = large.cut(collection, doc)
                request = InsertOne(stored) if how == "insert" else ReplaceOne({"_id": id_}, stored, upsert=True)
                requests[collection].append(request)
                for other, piece in beside:
                    requests[other].append(InsertOne(piece))
        changes.clear()
        for name, some in requests.items():
            await self._asking(self._database[name].bulk_write(some, ordered=False, session=self.session))

    async def _fetch(
        self,
        collection: str,
        where: Doc,
        sort: str | None = None,
        limit: int | None = None,
        fields: Iterable[str] | None = None,
        **options: Any,
    ) -> list[Doc]:
        options = cursor_options(sort, limit, fields) | options
        found = await self._asking(self._database[collection].find(where, session=self.session, **options).to_list())
        return [await large.whole(doc, self._fetch) for doc in found]

    async def _asking(self, command: Awaitable[T]) -> T:
        """A command that fails ends the transaction, whatever its caller makes of the error."""
        could_undo, self._can_undo = self._can_undo, False
        result = await command
        self._can_undo = could_undo
        return result

    async def _reserve(self, count: int) -> datetime:
        # Outside the transaction, so that processes do not conflict over it. Its commit waits for this to be safe too.
        meta = self._database.get_collection(META, write_concern=WriteConcern(w=1))
        change = {"$inc": {"last": count}, "$currentDate": {"now": True}}
        after = ReturnDocument.AFTER
        counter: Any = await meta.find_one_and_update({"_id": "numbers"}, change, upsert=True, return_document=after)
        now: datetime = counter["now"]
        self._numbers, self._now = range(counter["last"] - count + 1, counter["last"] + 1), now
        return now
