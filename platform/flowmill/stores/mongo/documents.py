"""Documents in MongoDB: reads that build the indexes they need, each from one snapshot."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from pymongo.asynchronous.client_session import AsyncClientSession

from flowmill.core.codec import Values
from flowmill.stores.document_rules import Subject
from flowmill.stores.documents import Collection, Document, Put, Sort
from flowmill.stores.filters import parse
from flowmill.stores.mongo import document_writes as writes
from flowmill.stores.mongo.database import Database
from flowmill.stores.mongo.document_embeddings import MongoEmbeddings
from flowmill.stores.mongo.document_indexes import Indexes, indexes_in
from flowmill.stores.mongo.document_query import Query, scope_of
from flowmill.stores.mongo.document_rows import DOCUMENTS, SCOPES, SPACES
from flowmill.stores.mongo.keys import plain, text
from flowmill.stores.mongo.transaction import MongoWrite, Transaction
from flowmill.stores.write import Write

T = TypeVar("T")
Read = Callable[[Query, AsyncClientSession], Awaitable[T]]


class MongoDocuments:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.embeddings = MongoEmbeddings(database)

    async def find(self, filters: Values, sort: Sort = (), limit: int | None = None, offset: int = 0) -> list[Document]:
        return [found for _, found in await self._ask(filters, lambda query, _: query.find(limit, offset), sort)]

    async def count(self, filters: Values) -> int:
        async def read(query: Query, session: AsyncClientSession) -> int:
            if query.is_exact:
                return await self._database.raw[DOCUMENTS].count_documents(query.where, session)
            return sum([1 async for _ in query.matches()])

        return await self._ask(filters, read)

    async def numbers(self, filters: Values, most: int | None = None) -> list[int] | None:
        return await self._ask(filters, lambda query, _: query.numbers(most))

    async def among(self, numbers: Sequence[int], filters: Values, limit: int) -> dict[int, Document]:
        return await self._ask(filters, lambda query, _: query.among(list(numbers), limit))

    async def collections(self) -> list[Collection]:
        stages = {"$sort": {"name": 1}}, {"$group": {"_id": "$name", "size": {"$sum": 1}}}, {"$sort": {"_id": 1}}
        groups = await self._database.aggregate(DOCUMENTS, *stages)
        heads = await self._database.find(SPACES, {})
        embedded = {head["_id"]: (head["texts"], head["in_use"] and head["in_use"]["model"]) for head in heads}
        return [Collection(plain(each["_id"]), each["size"], *embedded.get(each["_id"], (0, None))) for each in groups]

    def putting(self, puts: Sequence[Put]) -> Write[list[Document]]:
        return writes.putting(puts)

    def deleting(self, filters: Values) -> Write[list[Document]]:
        return writes.deleting(parse(filters))

    async def _ask(self, filters: Values, read: Read[T], sort: Sort = ()) -> T:
        parsed = parse(filters)
        scope = scope_of(parsed)
        while True:
            with self._database.reaching():
                async with self._database.raw.client.start_session(snapshot=True) as session:
                    find = partial(self._database.find, session=session)
                    query = Query(find, [], parsed, sort)
                    if query.needs_indexes:
                        stored = await find(SCOPES, {"_id": text(scope)})
                        query = Query(find, indexes_in(stored[0] if stored else None), parsed, sort)
                    if not (wanted := await query.wanted()):
                        return await read(query, session)
            while await self._database.commit(MongoWrite(partial(_build, scope, wanted)), in_order=False):
                pass


async def _build(scope: str, subjects: list[Subject], transaction: Transaction) -> bool:
    return await (await Indexes.of(transaction, scope)).build(subjects)
