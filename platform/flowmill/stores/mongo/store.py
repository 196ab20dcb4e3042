"""Opens the database, and puts the parts together."""

from asyncio import Future
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, TypeVar

from flowmill.core.problem import Unavailable
from flowmill.core.settings import Settings
from flowmill.stores.documents import DocumentStore
from flowmill.stores.home import create_home
from flowmill.stores.mongo import formats
from flowmill.stores.mongo.audit import MongoAudit
from flowmill.stores.mongo.batches import MongoBatches
from flowmill.stores.mongo.connection import RoundTrips, check_server, database_at, name_of, transaction_lifetime
from flowmill.stores.mongo.database import Database
from flowmill.stores.mongo.definitions import MongoDefinitions
from flowmill.stores.mongo.handover import ClusterOwnership, MongoHandover
from flowmill.stores.mongo.ownership import LocalOwnership, Ownership
from flowmill.stores.mongo.runs import MongoRuns
from flowmill.stores.mongo.shelf import MongoShelf
from flowmill.stores.mongo.transaction import MongoWrite, Transaction, reads_of
from flowmill.stores.owners import Owners
from flowmill.stores.transfer import Transfer
from flowmill.stores.write import Steps, Write

T = TypeVar("T")


class MongoStore:
    def __init__(self, settings: Settings) -> None:
        self._round_trips = RoundTrips()
        raw = database_at(settings.store, self._round_trips)
        self._database = database = Database(raw, name_of(settings.store), settings.store_patience)
        self._owners = Owners(settings.home / "owners")
        ownership: Ownership = (ClusterOwnership if settings.temporal else LocalOwnership)(database, self._owners)
        self.handover = MongoHandover(database, self._owners.me) if settings.temporal else None
        self.definitions = MongoDefinitions(database)
        self.runs = MongoRuns(database, ownership)
        self.batches = MongoBatches(database)
        self.audit = MongoAudit(database)

    @classmethod
    async def open(cls, settings: Settings) -> Self:
        try:
            create_home(settings.home)
        except OSError as error:
            fix = "check the folder's permissions, or set FLOWMILL_HOME to another"
            raise Unavailable("store-unavailable", f"the home {settings.home} cannot be made: {error}", fix) from None
        store = cls(settings)
        database = store._database
        try:
            with database.reaching():
                await check_server(database.raw, database.name)
                await formats.upgrade(database.raw, database.name)
        except BaseException:
            await store.close()
            raise
        return store

    @cached_property
    def documents(self) -> DocumentStore:
        from flowmill.stores.mongo.documents import MongoDocuments

        return MongoDocuments(self._database)

    @property
    def round_trips(self) -> int:
        """Commands sent to the server since the store was opened."""
        return self._round_trips.count

    async def transaction_lifetime(self) -> float | None:
        with self._database.reaching():
            return await transaction_lifetime(self._database.raw)

    def shelf(self, name: str) -> MongoShelf:
        return MongoShelf(self._database, name)

    def transfer(self) -> Transfer:
        from flowmill.stores.mongo.transfer import MongoTransfer

        return MongoTransfer(self._database)

    def commit(self, write: Write[T], at_once: bool = False) -> Future[T]:
        return self._database.commit(write)

    def hasten(self) -> bool:
        return False

    def together(self, *writes: Write[Any]) -> Write[list[Any]]:
        async def apply(transaction: Transaction) -> list[Any]:
            return [await write.apply(transaction) for write in writes]

        return MongoWrite(apply, reads_of(*writes))

    def composing(self, steps: Callable[[], Steps[T]], *, slow: bool = False) -> Write[T]:
        async def apply(transaction: Transaction) -> Any:
            going, result = steps(), None
            while True:
                try:
                    write = going.send(result)
                except StopIteration as end:
                    return end.value
                await transaction.load(reads_of(write))
                result = await write.apply(transaction)

        return MongoWrite(apply)

    async def close(self) -> None:
        await self._database.close()
        self._owners.leave()
