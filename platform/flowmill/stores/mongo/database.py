"""Reads of what is committed, and the way to the writer."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pymongo.asynchronous.database import AsyncDatabase
from pymongo.errors import PyMongoError

from flowmill.stores.mongo import large
from flowmill.stores.mongo.connection import unavailable
from flowmill.stores.mongo.keys import Doc
from flowmill.stores.mongo.transaction import IDS_AT_ONCE, Id, cursor_options
from flowmill.stores.mongo.writer import Writer


class Database:
    def __init__(self, raw: AsyncDatabase[Doc], name: str, patience: float) -> None:
        self.raw = raw
        """Use it within `reaching`."""
        self.name = name
        self._writer = Writer(raw, name, patience)
        self.commit = self._writer.commit
        self._wanted: dict[str, list[tuple[Id, asyncio.Future[Doc | None]]]] = {}
        self._fetching: set[asyncio.Task[None]] = set()

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except PyMongoError as error:
            raise unavailable(self.name, error) from None

    async def get(self, collection: str, id_: Id) -> Doc | None:
        """Calls that wait at the same time share a round trip, which begins after each of them, and the document."""
        if collection not in self._wanted:
            self._wanted[collection] = []
            self._fetching.add(task := asyncio.create_task(self._fetch_wanted(collection)))
            task.add_done_callback(self._fetching.discard)
        found: asyncio.Future[Doc | None] = asyncio.get_running_loop().create_future()
        self._wanted[collection].append((id_, found))
        return await found

    async def get_all(self, collection: str, ids: Iterable[Id], fields: Iterable[str] | None = None) -> dict[Id, Doc]:
        """Those that exist."""
        wanted, found = list(dict.fromkeys(ids)), []
        for start in range(0, len(wanted), IDS_AT_ONCE):
            found += await self.find(collection, {"_id": {"$in": wanted[start : start + IDS_AT_ONCE]}}, fields=fields)
        return {doc["_id"]: doc for doc in found}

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
        if limit == 0:  # which to MongoDB is no limit
            return []
        with self.reaching():
            found = await self.raw[collection].find(where, **cursor_options(sort, limit, fields) | options).to_list()
        return [await large.whole(doc, self.find) for doc in found]

    async def scan(self, collection: str, where: Doc, sort: str, **options: Any) -> AsyncGenerator[Doc]:
        """For a reader that may stop early, within `aclosing`."""
        with self.reaching():
            async with self.raw[collection].find(where, **cursor_options(sort, None, None) | options) as cursor:
                async for doc in cursor:
                    yield await large.whole(doc, self.find)

    async def count(self, collection: str, where: Doc) -> int:
        with self.reaching():
            return await self.raw[collection].count_documents(where)

    async def aggregate(self, collection: str, *stages: Doc) -> list[Doc]:
        with self.reaching():
            return await (await self.raw[collection].aggregate(list(stages), batchSize=100_000)).to_list()

    async def close(self) -> None:
        await self._writer.finish()
        await asyncio.gather(*self._fetching)
        await self.raw.client.close()

    async def _fetch_wanted(self, collection: str) -> None:
        try:
            while wanted := self._wanted[collection]:
                self._wanted[collection] = []
                try:
                    docs = await self.get_all(collection, (id_ for id_, _ in wanted))
                except Exception as error:
                    for _, found in wanted:
                        if not found.done():
                            found.set_exception(error)
                    continue
                for id_, found in wanted:
                    if not found.done():
                        found.set_result(docs.get(id_))
        finally:
            del self._wanted[collection]
