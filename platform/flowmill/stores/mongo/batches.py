"""Batch jobs and their rows."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import aclosing
from typing import TypeVar

from flowmill.stores.batches import PAGE_BYTES, Mark, Spare, StoredJob, StoredRow
from flowmill.stores.mongo import batch_tables as tables
from flowmill.stores.mongo.batch_claims import MongoClaims
from flowmill.stores.mongo.batch_tables import IS_FAILED, JOBS, NOT_FAILED, PARTS, ROWS, SPARES
from flowmill.stores.mongo.keys import Doc, key, parts_of, plain, text, under
from flowmill.stores.mongo.run_docs import BY_PARENT, RUNS, place_of
from flowmill.stores.mongo.steps import delete_some
from flowmill.stores.mongo.transaction import MongoWrite, Transaction, reads_of
from flowmill.stores.write import Write

T = TypeVar("T")
MOST_IDS = 20_000


class MongoBatches(MongoClaims):
    async def state(self, job: str) -> bytes | None:
        doc = await self._database.get(JOBS, text(job))
        return doc["state"] if doc else None

    async def states(self, run_id: str) -> dict[str, bytes]:
        found = await self._database.find(JOBS, {"run": text(run_id)}, sort="number")
        return {plain(doc["_id"]): doc["state"] for doc in found}

    async def in_family(self, run_id: str) -> list[StoredJob]:
        found, level = [], [text(run_id)]
        while level:
            jobs, below = [], []
            for start in range(0, len(level), MOST_IDS):
                among = {"$in": level[start : start + MOST_IDS]}
                jobs += await self._database.find(JOBS, {"run": among})
                below += await self._database.find(RUNS, {"parent": among}, fields=["_id"], hint=BY_PARENT)
            found += sorted(map(_job_in, jobs))
            level = [doc["_id"] for doc in below]
        return found

    async def latest(self, before: int | None, limit: int) -> list[StoredJob]:
        where = {} if before is None else {"number": {"$lt": before}}
        found = await self._database.find(JOBS, where, sort="-number", limit=limit)
        return [_job_in(doc) for doc in found]

    def opening(self, job: str, run_id: str, state: bytes) -> Write[None]:
        async def apply(transaction: Transaction) -> None:
            if await transaction.get(*place_of(run_id)) and not await transaction.get(JOBS, text(job)):
                number = await transaction.number()
                transaction.put(JOBS, {"_id": text(job), "number": number, "run": text(run_id), "state": state})

        return MongoWrite(apply, [place_of(run_id), (JOBS, text(job))])

    def saving(
        self, job: str, state: bytes | None, rows: Sequence[StoredRow] = (), used: Sequence[Spare] = ()
    ) -> Write[None]:
        async def apply(transaction: Transaction) -> None:
            if state is not None and (doc := await transaction.get(JOBS, text(job))):
                transaction.put(JOBS, doc | {"state": state})
            for row in rows:
                _put_row(transaction, job, row)
            for spare in used:
                transaction.delete(SPARES, tables.spare_key(job, spare))

        return MongoWrite(apply, [] if state is None else [(JOBS, text(job))])

    def saving_after(self, job: str, write: Write[T], row: Callable[[T], StoredRow]) -> Write[T]:
        async def apply(transaction: Transaction) -> T:
            result: T = await write.apply(transaction)
            _put_row(transaction, job, row(result))
            return result

        return MongoWrite(apply, reads_of(write))

    async def marks(self, job: str, start: int, stop: int) -> dict[int, Mark]:
        found = await self._database.find(ROWS, _between(job, start, stop), fields=["number", *Mark._fields])
        return {doc["number"]: Mark._make(doc[field] for field in Mark._fields) for doc in found}

    async def rows(self, job: str, start: int, stop: int, limit: int, *, failed: bool = False) -> list[StoredRow]:
        where = _between(job, start, stop) | (IS_FAILED if failed else {})
        rows, size = [], 0
        async with aclosing(self._database.scan(ROWS, where, "_id", limit=limit)) as docs:
            async for doc in docs:
                rows.append(row := StoredRow._make(doc[field] for field in StoredRow._fields))
                if (size := size + len(row.input) + len(row.result)) > PAGE_BYTES:
                    break
        return rows[:limit]

    def clearing(self, job: str) -> Write[bool]:
        return _deleting(job, {}, spares=True)

    def shrinking(self, job: str, *, keep_spares: bool) -> Write[bool]:
        return _deleting(job, NOT_FAILED, spares=not keep_spares)

    def setting_aside(self, job: str) -> Write[bool]:
        return MongoWrite(lambda transaction: tables.set_aside(transaction, job, job))

    def sparing(self, job: str, spares: Sequence[Spare]) -> Write[None]:
        return MongoWrite(lambda transaction: tables.add_spares(transaction, job, spares))

    async def spares(self, job: str, digests: Sequence[str]) -> list[Spare]:
        # No more for one digest than there are rows to take them, however often a file repeats a row.
        wanted, spares = Counter(key(job, digest) for digest in digests), []
        while wanted:
            limit = 2 * wanted.total()
            where = {"wanted_by": {"$in": list(wanted)}}
            found = await self._database.find(SPARES, where, sort="wanted_by number", limit=limit)
            if len(found) < limit:
                last = max(wanted)
            else:  # the last digest may have been cut short, and is then asked for again
                counts = Counter(doc["wanted_by"] for doc in found)
                last = max(each for each in counts if each != found[-1]["wanted_by"] or counts[each] >= wanted[each])
            for doc in found:
                if doc["wanted_by"] <= last and wanted[doc["wanted_by"]]:
                    wanted[doc["wanted_by"]] -= 1
                    spares.append(tables.spare_in(doc))
            wanted = Counter({each: count for each, count in wanted.items() if each > last})
        return spares

    async def has_spares(self, job: str) -> bool:
        return bool(await self._database.find(SPARES, {"_id": under(job)}, limit=1, fields=["_id"]))

    async def parts(self, job: str) -> dict[str, bytes]:
        found = await self._database.find(PARTS, {"_id": under(job)}, sort="number")
        return {parts_of(doc["_id"])[1]: doc["body"] for doc in found}

    def putting_part(self, job: str, token: str, part: bytes | None) -> Write[None]:
        async def apply(transaction: Transaction) -> None:
            if part is None:
                transaction.delete(PARTS, key(job, token))
            else:
                transaction.put(PARTS, {"_id": key(job, token), "number": await transaction.number(), "body": part})

        return MongoWrite(apply)


def _between(job: str, start: int, stop: int) -> Doc:
    return {"_id": {"$gte": key(job, start), "$lt": key(job, min(stop, 2**63))}}


def _put_row(transaction: Transaction, job: str, row: StoredRow) -> None:
    transaction.put(ROWS, {"_id": key(job, row.number), **row._asdict(), "status": int(row.status)})


def _deleting(job: str, rows: Doc, *, spares: bool) -> Write[bool]:
    async def apply(transaction: Transaction) -> bool:
        more = await delete_some(transaction, ROWS, {"_id": under(job)} | rows)
        return more or (spares and await delete_some(transaction, SPARES, {"_id": under(job)}))

    return MongoWrite(apply)


def _job_in(doc: Doc) -> StoredJob:
    return StoredJob(doc["number"], plain(doc["_id"]), plain(doc["run"]), doc["state"])
