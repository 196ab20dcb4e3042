"""Indexes that nobody declares: each is built when a query first needs it, and kept up by every write after.

Each is a field under `keys` in the rows of its scope, so that MongoDB's one wildcard index serves them all.
"""

from collections.abc import Iterable
from typing import NamedTuple

from pymongo import UpdateOne

from flowmill.core.codec import decode, encode
from flowmill.core.ids import digest
from flowmill.stores.document_rules import EVERYTHING, MOST_INDEXES, Subject, shortened
from flowmill.stores.documents import Document, Sort
from flowmill.stores.filter_keys import NO_ITEMS, candidates, key, sort_key
from flowmill.stores.mongo.document_rows import DOCUMENTS, FIELDS, SCOPES, from_row
from flowmill.stores.mongo.keys import Doc, text
from flowmill.stores.mongo.transaction import LOCKS, Transaction
from flowmill.stores.mongo.writer import SLOTS

STEP = 250  # documents that one step of a build adds
# These two keep a row within MongoDB's limit on size, whatever its indexes.
MOST_KEYS = 256
LONGEST_SORT_KEY = 1024
TOO_MANY = "~"
"""In place of more than `MOST_KEYS` keys."""


class Index(NamedTuple):
    subject: Subject
    field: str
    built_to: int | None = 0
    """The number of the last document that the build has reached, or None once it is complete."""
    is_rough: bool = False
    """Some document has had more keys, or a longer one, than a row holds."""
    is_multiple: bool = False
    """Some document has had several values at the path."""


def indexes_in(scope: Doc | None) -> list[Index]:
    return [Index(*each) for each in decode(scope["indexes"])] if scope else []


def sort_prefix(document: Document, sort: Sort) -> bytes:
    return sort_key(document, sort)[:LONGEST_SORT_KEY]


def place_in_order(prefix: bytes, number: int) -> str:
    return f"{prefix.hex()}{number:016x}"


class Indexes:
    """Those of one scope, within a transaction."""

    def __init__(self, transaction: Transaction, scope: str, stored: Doc | None) -> None:
        self._transaction, self._scope = transaction, scope
        self.all = indexes_in(stored)

    @classmethod
    async def of(cls, transaction: Transaction, scope: str) -> "Indexes":
        return cls(transaction, scope, await transaction.get(SCOPES, text(scope)))

    def keys_of(self, number: int, document: Document, only: Iterable[Index] | None = None) -> Doc:
        """Hexadecimal, since MongoDB orders bytes by their length first."""
        fields: Doc = {}
        for index in self.all if only is None else only:
            kind, detail = index.subject
            if kind == "sort":
                prefix = sort_prefix(document, detail)
                fields[index.field] = place_in_order(prefix, number)
                self._note(index, is_rough=len(prefix) == LONGEST_SORT_KEY)
            else:
                found = list({shortened(key(each)).hex() for each in candidates(document, detail)}) or [NO_ITEMS.hex()]
                fields[index.field] = TOO_MANY if len(found) > MOST_KEYS else found if found[1:] else found[0]
                self._note(index, is_rough=len(found) > MOST_KEYS, is_multiple=len(found) > 1)
        return fields

    async def build(self, subjects: list[Subject]) -> bool:
        """Do a step of the work, which any process may go on with. Says whether more is left."""
        await self._begin(subjects)
        building = [each for each in self.all if each.subject in subjects and each.built_to is not None]
        if not building:
            return False
        where: Doc = {"_id": {"$gt": min(each.built_to or 0 for each in building)}}
        where |= {} if self._scope == EVERYTHING else {"name": text(self._scope)}
        rows = await self._transaction.find(DOCUMENTS, where, sort="_id", limit=STEP, fields=FIELDS)
        updates = []
        for row in rows:
            fields = self.keys_of(row["_id"], from_row(row), building)
            updates.append(UpdateOne({"_id": row["_id"]}, {"$set": {f"keys.{f}": keys for f, keys in fields.items()}}))
        if updates:
            documents = await self._transaction.direct(DOCUMENTS)
            await documents.bulk_write(updates, ordered=False, session=self._transaction.session)
        reached, built = rows[-1]["_id"] if len(rows) == STEP else None, {each.field for each in building}
        self._save([each._replace(built_to=reached) if each.field in built else each for each in self.all])
        return reached is not None

    async def _begin(self, subjects: list[Subject]) -> None:
        existing = {each.subject for each in self.all}
        if new := [each for each in subjects if each not in existing][: MOST_INDEXES - len(existing)]:
            for slot in range(SLOTS):
                rely_on_indexes(self._transaction, slot)
            await self._transaction.direct(LOCKS)  # at once, or a busy writer would always get there first
            self._save(self.all + [Index(each, digest(encode([self._scope, each]))[:16]) for each in new])

    def _note(self, index: Index, **traits: bool) -> None:
        new: Doc = {trait: True for trait, holds in traits.items() if holds and not getattr(index, trait)}
        if new:
            self._save([each._replace(**new) if each.field == index.field else each for each in self.all])

    def _save(self, indexes: list[Index]) -> None:
        if indexes != self.all:
            self.all, stored = indexes, encode([list(each) for each in indexes])
            self._transaction.put(SCOPES, {"_id": text(self._scope), "indexes": stored})


def rely_on_indexes(transaction: Transaction, slot: int) -> None:
    """A write holds its own slot, and whoever begins an index holds them all: so no row is written without its keys."""
    transaction.lock("document-indexes", str(slot))
