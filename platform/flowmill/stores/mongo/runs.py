"""Runs, their journals and their letters."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from flowmill.core.run import REPEAT_MARKS, FoundLine, LogLine, Run, Sight
from flowmill.stores.mongo import batch_tables, keys, totals
from flowmill.stores.mongo import logs as log_docs
from flowmill.stores.mongo.database import Database
from flowmill.stores.mongo.keys import Doc, given, parts_of, plain, starting, text, under, under_any
from flowmill.stores.mongo.ownership import Ownership, as_read
from flowmill.stores.mongo.run_docs import (
    BY_PARENT,
    IS_UNFINISHED,
    RUNS,
    change,
    changing_fields,
    fixed_fields,
    in_sight,
    is_finished,
    label_fields,
    owned,
    place_of,
    run_in,
    tags_of,
)
from flowmill.stores.mongo.steps import delete_some
from flowmill.stores.mongo.sweeping import sweep
from flowmill.stores.mongo.transaction import ONLY_NUMBER, MongoWrite, Transaction, reads_of
from flowmill.stores.runs import Entry, LogFilter, Noting, RunExists, RunFilter
from flowmill.stores.totals import Dimension, Sums, shares_of
from flowmill.stores.write import Write

T = TypeVar("T")

# The key of each starts with its run's id.
RECORDS, BLOBS, LETTERS = "records", "blobs", "letters"
MOST_EXPIRED, MOST_EXPIRED_RECORDS, MOST_CHILDREN = 200, 20_000, 1000


class MongoRuns:
    def __init__(self, database: Database, ownership: Ownership) -> None:
        self._database = database
        self._ownership = ownership

    def creating(self, run: Run, entries: Sequence[Entry], logs: Sequence[LogLine]) -> Write[None]:
        doc = fixed_fields(run) | changing_fields(run) | {"owner": self._ownership.enlist(), "length": 0}
        lines, shares = log_docs.docs_of(logs), shares_of(run)

        async def apply(transaction: Transaction) -> None:
            if await transaction.get(*place_of(run.id)):
                raise RunExists(run.id)
            await _append(transaction, doc | {"number": await transaction.number()}, entries, lines)
            totals.add(transaction, shares)

        return MongoWrite(apply, [place_of(run.id)])

    def appending(self, run: Run, entries: Sequence[Entry], logs: Sequence[LogLine], *, update: bool) -> Write[None]:
        changing = changing_fields(run) if update else {}
        finished = update and run.state.finished
        lines, shares = log_docs.docs_of(logs), shares_of(run) if finished else ()

        async def apply(transaction: Transaction) -> None:
            doc = await _append(transaction, await owned(transaction, run) | changing, entries, lines)
            if finished:
                if "has_mail" in doc:
                    await transaction.delete_all(LETTERS, {"_id": under(run.id)})
                self._ownership.ended(transaction, change(transaction, doc, has_mail=None))
                totals.add(transaction, shares)

        return MongoWrite(apply, [place_of(run.id)])

    def recording(self, run: Run, write: Write[T], entry: Callable[[T], Entry]) -> Write[T]:
        async def apply(transaction: Transaction) -> T:
            await owned(transaction, run)
            result: T = await write.apply(transaction)
            await _append(transaction, await owned(transaction, run), [entry(result)], ())
            return result

        return MongoWrite(apply, [place_of(run.id), *reads_of(write)])

    def fenced(self, run: Run, write: Write[T]) -> Write[T]:
        async def apply(transaction: Transaction) -> Any:
            change(transaction, await owned(transaction, run))
            return await write.apply(transaction)

        return MongoWrite(apply, [place_of(run.id), *reads_of(write)])

    def labelling(self, run_id: str, labels: Mapping[str, str | None]) -> Write[bool]:
        async def apply(transaction: Transaction) -> bool:
            doc = await transaction.get(*place_of(run_id))
            if doc is None or not is_finished(doc):
                return False
            kept = {name: value for name, value in {**run_in(doc).labels, **labels}.items() if value is not None}
            change(transaction, doc, **label_fields(kept))
            return True

        return MongoWrite(apply, [place_of(run_id)])

    async def claim(self, run: Run, length: int) -> bool:
        async def apply(transaction: Transaction) -> bool:
            doc = await as_read(transaction, run, length)
            return doc is not None and await self._ownership.claim(transaction, doc)

        claimed = await self._database.commit(MongoWrite(apply, [place_of(run.id)]), in_order=False)
        run.fence += claimed
        return claimed

    async def take_turn(self, run: Run, limit: int) -> bool:
        taking = MongoWrite(lambda transaction: self._ownership.take_turn(transaction, run, limit), [place_of(run.id)])
        return await self._database.commit(taking, in_order=False)

    async def get(self, run_id: str) -> Run | None:
        doc = await self._database.get(*place_of(run_id))
        return run_in(doc) if doc else None

    async def matching(self, prefix: str) -> list[str]:
        found = await self._database.find(RUNS, {"_id": starting(prefix)}, sort="_id", limit=5, fields=["_id"])
        return [plain(doc["_id"]) for doc in found]

    async def find(self, where: RunFilter, limit: int, offset: int = 0) -> list[Run]:
        found = await self._database.find(RUNS, await self._terms(where), sort="-number", limit=limit, skip=offset)
        return [run_in(doc) for doc in found]

    async def count(self, where: RunFilter) -> int:
        return await self._database.count(RUNS, await self._terms(where))

    async def totals(
        self, by: Sequence[Dimension], since: float, until: float, sight: Sight | None = None
    ) -> dict[tuple[Any, ...], Sums]:
        return await totals.read(self._database, by, since, until, sight)

    async def unowned(self, among: Sequence[str] | None = None) -> list[Run]:
        return await self._ownership.unowned(among)

    async def entries(self, run_id: str, start: int = 0) -> list[bytes]:
        return await self._bodies({"_id": under(run_id) | {"$gte": keys.key(run_id, start)}})

    async def entries_at(self, run_id: str, places: Sequence[int]) -> list[bytes]:
        ids = [keys.key(run_id, place) for place in sorted(places)]
        found = await self._database.get_all(RECORDS, ids)
        return [found[id_]["body"] for id_ in ids if id_ in found]

    async def outer_entries(self, run_id: str) -> list[bytes]:
        return await self._bodies({"_id": under(run_id), "is_outer": True})

    async def ends(self, run_id: str) -> list[bytes]:
        doc = await self._database.get(*place_of(run_id))
        return await self.entries_at(run_id, list({0, doc["length"] - 1})) if doc else []

    async def blobs(self, run_id: str, digests: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        while missing := [digest for digest in digests if digest not in found]:
            docs = await self._database.get_all(BLOBS, (keys.key(run_id, digest) for digest in missing))
            found |= {parts_of(doc["_id"])[1]: doc["body"] for doc in docs.values()}
            if len(docs) < len(set(missing)):
                run = await self.get(run_id)
                if run is None or run.parent is None:
                    break
                run_id = run.parent
        return found

    async def logs(self, run_id: str, start: int = 0) -> list[LogLine]:
        return await log_docs.of_run(self._database, run_id, start)

    async def search_logs(self, where: LogFilter, limit: int) -> list[FoundLine]:
        return await log_docs.search(self._database, where, limit)

    def expiring(self, before: float, keep: int, noting: Noting | None = None) -> Write[list[str]]:
        async def apply(transaction: Transaction) -> list[str]:
            gone = await _expired(transaction, before, keep)
            family = await _family(transaction, gone)
            if not await batch_tables.expire(transaction, {"$in": list(map(text, family))}):
                await _delete(transaction, family)
                await sweep(transaction)
            if gone and noting:
                await noting(gone).apply(transaction)
            return gone

        return MongoWrite(apply)

    async def post(self, run_id: str, key: str, body: bytes) -> bool:
        letter = keys.key(run_id, key)

        async def apply(transaction: Transaction) -> bool:
            doc = await transaction.get(*place_of(run_id))
            if doc is None or is_finished(doc) or await transaction.get(LETTERS, letter):
                return False
            transaction.insert(LETTERS, {"_id": letter, "body": body})
            await self._ownership.posted(transaction, change(transaction, doc, has_mail=True))
            return True

        return await self._database.commit(MongoWrite(apply, [place_of(run_id), (LETTERS, letter)]), in_order=False)

    async def letter(self, run_id: str, key: str) -> bytes | None:
        doc = await self._database.get(LETTERS, keys.key(run_id, key))
        return doc["body"] if doc else None

    async def mail(self) -> list[tuple[str, str]]:
        runs = await self._database.find(RUNS, {"owner": self._ownership.me, "has_mail": True}, fields=["_id"])
        if not runs:
            return []
        found = await self._database.find(LETTERS, under_any([plain(doc["_id"]) for doc in runs]), fields=["_id"])
        return [(run_id, key) for run_id, key in (parts_of(doc["_id"]) for doc in found)]

    async def _bodies(self, where: Doc) -> list[bytes]:
        return [doc["body"] for doc in await self._database.find(RECORDS, where, sort="_id", fields=["body"])]

    async def _terms(self, where: RunFilter) -> Doc:
        terms = {
            "name": given({"$eq": where.name}) | (starting(where.prefix) if where.prefix else {}) or None,
            "kind": where.kind,
            "state": where.state and where.state.value,
            "parent": {"$eq": None} if where.parent is None and not where.children else where.parent,
            "user": where.user,
            "token": where.token,
            "depth": None if where.token is None else 0,
            "created": given({"$gte": where.since, "$lt": where.until}) or None,
            "tags": {"$all": tags_of(where.labels)} if where.labels else None,
        }
        if where.before is not None:
            last = await self._database.get(*place_of(where.before))
            terms["number"] = {"$lt": last["number"] if last else 0}
        return given(terms) | in_sight(where.sight)


async def _append(transaction: Transaction, run: Doc, entries: Sequence[Entry], lines: Sequence[Doc]) -> Doc:
    """Stores `run` too, and gives it as stored."""
    run_id = plain(run["_id"])
    for place, (path, body, blobs) in enumerate(entries, run["length"]):
        is_outer = not any(mark in path for mark in REPEAT_MARKS)
        transaction.insert(RECORDS, {"_id": keys.key(run_id, place), "is_outer": is_outer, "body": body})
        for digest, blob in (blobs or {}).items():
            transaction.put(BLOBS, {"_id": keys.key(run_id, digest), "body": blob})
    await log_docs.append(transaction, run, lines)
    return change(transaction, run, length=run["length"] + len(entries))


async def _expired(transaction: Transaction, before: float, keep: int) -> list[str]:
    surplus = (
        await transaction.find(RUNS, {}, sort="-number", limit=1, skip=keep, projection=ONLY_NUMBER) if keep else []
    )
    ended = {"parent": None, "state": {"$not": IS_UNFINISHED}}
    gone, records = [], 0
    for doc in await transaction.find(RUNS, ended, sort="number", limit=MOST_EXPIRED, hint=BY_PARENT):
        is_old = doc.get("finished", before) < before or (surplus and doc["number"] <= surplus[0]["number"])
        if is_old and records < MOST_EXPIRED_RECORDS:
            gone.append(plain(doc["_id"]))
            records += doc["length"]
    return gone


async def _family(transaction: Transaction, level: list[str]) -> list[str]:
    """These runs and all below them, children first. If that is too many, only some, with all that are below those."""
    family: list[str] = []
    while level:
        below = {"parent": {"$in": list(map(text, level))}}
        children = await transaction.find(RUNS, below, limit=MOST_CHILDREN + 1, fields=["_id"])
        family = [] if len(children) > MOST_CHILDREN else level + family
        level = [plain(doc["_id"]) for doc in children[:MOST_CHILDREN]]
    return family


async def _delete(transaction: Transaction, run_ids: list[str]) -> None:
    """In order, up to those that hold more than one step takes. They stay, to be found again."""
    for start in range(0, len(run_ids), MOST_EXPIRED):
        some = run_ids[start : start + MOST_EXPIRED]
        listed, keyed = {"$in": [text(run_id) for run_id in some]}, under_any(some)
        for collection, where in ((log_docs.LOGS, {"run": listed}), (RECORDS, keyed), (BLOBS, keyed)):
            if await delete_some(transaction, collection, where):
                return
        await transaction.delete_all(LETTERS, keyed)
        await transaction.delete_all(RUNS, {"_id": listed})
