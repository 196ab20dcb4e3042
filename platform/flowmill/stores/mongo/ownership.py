"""Who may take a run, and whose turn it is in a lane."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from flowmill.core.run import Run, State
from flowmill.stores.mongo import totals
from flowmill.stores.mongo.database import Database
from flowmill.stores.mongo.keys import Doc, text
from flowmill.stores.mongo.run_docs import IS_UNFINISHED, RUNS, change, is_finished, owned, place_of, run_in
from flowmill.stores.mongo.transaction import Transaction
from flowmill.stores.owners import Owners
from flowmill.stores.totals import shares_of


class Ownership(ABC):
    """What differs between one machine and a cluster. `RunStore` and `Handover` state the rules."""

    def __init__(self, database: Database, owners: Owners) -> None:
        self._database = database
        self._owners = owners
        self.me = owners.me

    @abstractmethod
    def enlist(self) -> str:
        """This process's name, safe to store from now on."""

    @abstractmethod
    async def claim(self, transaction: Transaction, doc: Doc) -> bool: ...

    @abstractmethod
    async def take_turn(self, transaction: Transaction, run: Run, limit: int) -> bool: ...

    @abstractmethod
    async def posted(self, transaction: Transaction, doc: Doc) -> None:
        """The run has been left a letter."""

    @abstractmethod
    def ended(self, transaction: Transaction, doc: Doc) -> None: ...

    @abstractmethod
    async def unowned(self, among: Sequence[str] | None) -> list[Run]: ...


class LocalOwnership(Ownership):
    """Among processes that share a home, and so can tell which of them are alive."""

    def enlist(self) -> str:
        return self._owners.enlist()

    async def claim(self, transaction: Transaction, doc: Doc) -> bool:
        if not is_finished(doc) and self._is_anothers(doc):
            return False
        # Unfinished from this commit on, or a second claimant would take a finished run from under us.
        take(transaction, doc | {"owner": self.enlist()}, State.QUEUED)
        return True

    async def take_turn(self, transaction: Transaction, run: Run, limit: int) -> bool:
        others = await transaction.find(RUNS, holding_turns(run), fields=["owner"])
        if sum(doc.get("owner") == self.me or self._is_anothers(doc) for doc in others) >= limit:
            return False
        transaction.lock("lane", run.lane or "")
        change(transaction, await owned(transaction, run), state=State.RUNNING.value)
        return True

    async def posted(self, transaction: Transaction, doc: Doc) -> None:
        """Its owner looks for mail by itself."""

    def ended(self, transaction: Transaction, doc: Doc) -> None:
        """Those that wait for its turn ask again by themselves."""

    async def unowned(self, among: Sequence[str] | None) -> list[Run]:
        where: Doc = {"state": IS_UNFINISHED, "parent": None}
        if among is not None:
            where["_id"] = {"$in": [text(run_id) for run_id in among]}
        found = await self._database.find(RUNS, where, sort="number")
        busy = {owner for owner, doc in {doc.get("owner"): doc for doc in found}.items() if self._is_anothers(doc)}
        return [run_in(doc) for doc in found if doc.get("owner") not in busy]

    def _is_anothers(self, doc: Doc) -> bool:
        return "owner" in doc and self._owners.is_live_other(doc["owner"])


def holding_turns(run: Run) -> Doc:
    """A filter for the others of its lane that are running or paused."""
    states = [State.RUNNING.value, State.PAUSED.value]
    return {"lane": text(run.lane or ""), "state": {"$in": states}, "_id": {"$ne": text(run.id)}}


async def as_read(transaction: Transaction, run: Run, length: int) -> Doc | None:
    """The run's document, unless it has changed since `run` was read."""
    doc = await transaction.get(*place_of(run.id))
    return doc if doc and (doc["fence"], doc["state"], doc["length"]) == (run.fence, run.state, length) else None


def take(transaction: Transaction, doc: Doc, state: State) -> Doc:
    """Shut out the last owner. If the run had finished, it leaves the totals."""
    totals.add(transaction, shares_of(run_in(doc), -1))
    return change(transaction, doc, fence=doc["fence"] + 1, state=state.value)
