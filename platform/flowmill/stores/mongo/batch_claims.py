"""The record that `only-new` keeps. Each write locks its record, so two machines never take the same file."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from flowmill.core.ids import derived_id
from flowmill.stores.batches import Claim
from flowmill.stores.mongo.batch_tables import CLAIMS, JOBS, RESULTS, bequeath
from flowmill.stores.mongo.database import Database
from flowmill.stores.mongo.keys import END, Doc, key, parts_of, plain, text, under
from flowmill.stores.mongo.run_docs import RUNS, is_finished
from flowmill.stores.mongo.transaction import MongoWrite, Transaction
from flowmill.stores.write import Write


class MongoClaims:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def claims(self, record: str) -> list[Claim]:
        return sorted(map(claim_in, await self._database.find(CLAIMS, {"_id": under(record)})))

    async def records(self) -> list[str]:
        names, after = [], ""
        # From each record straight to the next, however many files it has.
        while found := await self._database.find(CLAIMS, {"_id": {"$gt": after}}, sort="_id", limit=1, fields=["_id"]):
            names.append(parts_of(found[0]["_id"])[0])
            after = text(names[-1]) + END
        return sorted(names)

    def claiming(
        self, record: str, job: str, files: Sequence[tuple[str, str]]
    ) -> Write[tuple[list[Claim], dict[str, int]]]:
        ids = list(dict.fromkeys(key(record, *file) for file in files))

        async def apply(transaction: Transaction) -> tuple[list[Claim], dict[str, int]]:
            await self.releasing(record, job, {}).apply(transaction)
            docs = [await transaction.get(CLAIMS, id_) or {"_id": id_, "is_open": True, "body": None} for id_ in ids]
            wanted = [doc for doc in docs if doc["is_open"]]
            holders = await _holders(transaction, wanted)
            taken = [doc | {"job": text(job)} for doc in wanted if doc.get("job") not in holders]
            for doc in taken:
                transaction.put(CLAIMS, doc)
            held = Counter(holders[doc["job"]] for doc in wanted if doc.get("job") in holders)
            return [claim_in(doc) for doc in taken], dict(held)

        return MongoWrite(apply, ((CLAIMS, id_) for id_ in ids))

    def inheriting(self, record: str, job: str, recipe: str) -> Write[bool]:
        async def apply(transaction: Transaction) -> bool:
            transaction.lock("record", record)
            return await _inherit(transaction, job, derived_id(record, recipe))

        return MongoWrite(apply)

    def releasing(self, record: str, job: str, left: Mapping[tuple[str, str], tuple[bool, bytes]]) -> Write[None]:
        news = {key(record, *file): {"is_open": bool(is_open), "body": body} for file, (is_open, body) in left.items()}

        async def apply(transaction: Transaction) -> None:
            transaction.lock("record", record)
            for doc in await transaction.find(CLAIMS, {"job": text(job)}):
                transaction.put(CLAIMS, _without(doc, "job") | news.get(doc["_id"], {}))

        return MongoWrite(apply)

    def reopening(self, record: str, read: Sequence[Claim], bodies: Sequence[bytes]) -> Write[list[Claim]]:
        ids = [key(record, claim.url, claim.version) for claim in read]

        async def apply(transaction: Transaction) -> list[Claim]:
            transaction.lock("record", record)
            docs = [await transaction.get(CLAIMS, id_) for id_ in ids]
            holders, reopened = await _holders(transaction, filter(None, docs)), []
            for claim, doc, body in zip(read, docs, bodies, strict=True):
                if doc and claim.body is not None and doc["body"] == claim.body and doc.get("job") not in holders:
                    transaction.put(CLAIMS, doc | {"is_open": True, "body": body})
                    reopened.append(claim)
            return reopened

        return MongoWrite(apply, ((CLAIMS, id_) for id_ in ids))

    def forgetting(self, record: str, url: str | None = None) -> Write[int]:
        files = {"_id": under(record) if url is None else under(record, url)}

        async def apply(transaction: Transaction) -> int:
            transaction.lock("record", record)
            taken = await transaction.find(CLAIMS, files | {"job": {"$exists": True}}, fields=["job"])
            holders = await _holders(transaction, taken)
            return await transaction.delete_all(CLAIMS, files | {"job": {"$nin": list(holders)}})

        return MongoWrite(apply)

    def reserving(self, url: str, job: str, record: str) -> Write[bool]:
        file = derived_id(url)  # the URL may hold a token

        async def apply(transaction: Transaction) -> bool:
            if doc := await transaction.get(RESULTS, file):
                return plain(doc["job"]) == job
            transaction.put(RESULTS, {"_id": file, "job": text(job), "record": text(record)})
            return True

        return MongoWrite(apply, [(RESULTS, file)])

    async def writers(self, urls: Sequence[str]) -> dict[str, str]:
        files = {url: derived_id(url) for url in urls}
        found = await self._database.get_all(RESULTS, files.values())
        return {url: plain(found[file]["record"]) for url, file in files.items() if file in found}


def claim_in(doc: Doc) -> Claim:
    _, url, version = parts_of(doc["_id"])
    return Claim(url, version, plain(doc["job"]) if "job" in doc else None, doc["is_open"], doc["body"])


def _without(doc: Doc, field: str) -> Doc:
    return {name: value for name, value in doc.items() if name != field}


async def _holders(transaction: Transaction, claims: Iterable[Doc]) -> dict[str, str]:
    return await _unfinished(transaction, {claim["job"] for claim in claims if "job" in claim})


async def _unfinished(transaction: Transaction, jobs: set[str]) -> dict[str, str]:
    """For those of these jobs, by `_id`, whose run has not finished, its id."""
    await transaction.load((JOBS, job) for job in jobs)
    runs = {job: doc["run"] for job in jobs if (doc := await transaction.get(JOBS, job))}
    await transaction.load((RUNS, run) for run in runs.values())
    found = {job: await transaction.get(RUNS, run) for job, run in runs.items()}
    return {job: plain(run["_id"]) for job, run in found.items() if run and not is_finished(run)}


async def _inherit(transaction: Transaction, heir: str, estate: str) -> bool:
    jobs = await transaction.find(JOBS, {"estate": estate})
    unfinished = await _unfinished(transaction, {doc["_id"] for doc in jobs})
    for doc in jobs:
        if doc["_id"] not in unfinished and doc["_id"] != text(heir):
            if await bequeath(transaction, plain(doc["_id"]), heir):
                return True
            transaction.put(JOBS, _without(doc, "estate"))
    if mine := await transaction.get(JOBS, text(heir)):
        transaction.put(JOBS, mine | {"estate": estate})
    return False
