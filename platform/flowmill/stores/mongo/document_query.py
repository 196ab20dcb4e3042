"""A filter and a sort as MongoDB's own, over the keys in the rows. What keys cannot tell is judged here."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

import bson

from flowmill.stores.document_rules import EVERYTHING, LONGEST_KEY, MOST_INDEXES, Subject, first_sort_key, shortened
from flowmill.stores.documents import Document, Sort
from flowmill.stores.filter_keys import sort_key
from flowmill.stores.filters import All, Either, Filter, Not, Within, required
from flowmill.stores.mongo.document_indexes import TOO_MANY, Index, place_in_order, sort_prefix
from flowmill.stores.mongo.document_rows import DOCUMENTS, FIELDS, from_row
from flowmill.stores.mongo.keys import Doc, text

FEW = 64  # so many documents are read sooner than an index is built
PAGE = 4096
WIDEST = 200  # MongoDB plans each branch of an `$or` apart
LARGEST = 8 * 2**20  # half of what a command may weigh
OWN_FIELDS = {("name",): "name", ("_id",): "id"}

Find = Callable[..., Awaitable[list[Doc]]]
Found = tuple[Doc, Document]


class Condition(NamedTuple):
    """Holds for every match and, if it `is_exact`, for nothing else."""

    where: Doc
    is_exact: bool = True


UNKNOWN = Condition({}, is_exact=False)


def scope_of(filters: All) -> str:
    names = required(filters, "name")
    return names[0] if names and len(names) == 1 else EVERYTHING


class Query:
    """`find` reads the snapshot that `indexes` are from. Without those in `wanted` it is slow, but as right."""

    def __init__(self, find: Find, indexes: list[Index], filters: All, sort: Sort = ()) -> None:
        self._find, self._filters, self._sort = find, filters, sort
        self._indexes = {index.subject: index for index in indexes}
        self._lacking: dict[Subject, None] = {}
        self.where, self.is_exact = self._condition(filters)
        if len(bson.encode(self.where)) > LARGEST:
            self.where, self.is_exact = UNKNOWN
        self._order = self._index(("sort", sort)) if sort else None

    @property
    def needs_indexes(self) -> bool:
        return bool(self._lacking)

    async def wanted(self) -> list[Subject]:
        """Indexes to build before asking."""
        if self._lacking and await self._find(DOCUMENTS, self.where, skip=FEW, limit=1, fields=["_id"]):
            return list(self._lacking)
        return []

    async def find(self, limit: int | None = None, offset: int = 0) -> list[Found]:
        if limit == 0:
            return []
        if self.is_exact and (not self._sort or (self._order and not self._order.is_rough)):
            return [(row, from_row(row)) for row in await self._page(None, limit, offset)]
        end = None if limit is None else offset + limit
        found: list[Found] = []
        async for each in self.matches(end or PAGE):
            if end is not None and len(found) >= end and self._is_past(each[1], found[end - 1][1]):
                break
            found.append(each)
            if len(found) == end and not self._sort:
                break
        return sorted(found, key=lambda each: (sort_key(each[1], self._sort), each[0]["_id"]))[offset:end]

    async def numbers(self, most: int | None) -> list[int] | None:
        if self.is_exact or most is not None:
            rows = await self._find(DOCUMENTS, self.where, limit=None if most is None else most + 1, fields=["_id"])
            if most is not None and len(rows) > most:
                return None
            if self.is_exact:
                return [row["_id"] for row in rows]
        return [row["_id"] async for row, _ in self.matches()]

    async def among(self, numbers: list[int], limit: int) -> dict[int, Document]:
        if self.is_exact and len(numbers) > max(limit, FEW):
            passing = {row["_id"] for row in await self._numbered(numbers, ["_id"])}
            numbers = [number for number in numbers if number in passing]
        found: dict[int, Document] = {}
        start, size = 0, max(limit, FEW)
        while start < len(numbers) and len(found) < limit:
            some = numbers[start : start + size]
            matches = {row["_id"]: each for row, each in self._judged(await self._numbered(some, FIELDS))}
            found |= {number: matches[number] for number in some if number in matches}
            start, size = start + size, size * 2
        return dict(list(found.items())[:limit])

    async def matches(self, expected: int = PAGE) -> AsyncIterator[Found]:
        """In the order of the sort's index if there is one, or else of insertion."""
        after: str | int | None = None
        size = min(max(expected + 1, FEW), PAGE)
        while True:
            rows = await self._page(after, size)
            for each in self._judged(rows):
                yield each
            if len(rows) < size:
                return
            after, size = rows[-1]["_id"], min(size * 4, PAGE)
            if self._order:
                after = place_in_order(sort_prefix(from_row(rows[-1]), self._sort), rows[-1]["_id"])

    def _is_past(self, document: Document, last: Document) -> bool:
        """Whether all that `matches` gives from this document on sort after `last`."""
        return self._order is not None and sort_prefix(document, self._sort) > sort_prefix(last, self._sort)

    def _judged(self, rows: list[Doc]) -> Iterable[Found]:
        found = ((row, from_row(row)) for row in rows)
        return (each for each in found if self.is_exact or self._filters.matches(each[1]))

    async def _page(self, after: str | int | None, limit: int | None, skip: int = 0) -> list[Doc]:
        order, where = f"keys.{self._order.field}" if self._order else "_id", self.where
        if self._order or after:  # a wildcard index serves a sort only by a field that the filter names
            where = {"$and": [where, {order: {"$gt": after or self._start()}}]}
        return await self._find(DOCUMENTS, where, sort=order, limit=limit, skip=skip, fields=FIELDS)

    def _start(self) -> str:
        """Where a range on the sort's first path begins in the sort's index."""
        index = self._indexes.get(("path", tuple(self._sort[0][0].split("."))))
        if not index or index.built_to is not None or index.is_multiple or (self._order and self._order.is_rough):
            return ""
        return first_sort_key(self._filters, self._sort).hex()

    async def _numbered(self, numbers: list[int], fields: Iterable[str]) -> list[Doc]:
        where = {"$and": [{"_id": {"$in": numbers}}, self.where]}
        return await self._find(DOCUMENTS, where, fields=fields, hint="_id_")

    def _condition(self, part: Filter) -> Condition:
        if isinstance(part, Within):
            return self._within(part)
        if isinstance(part, Not):
            inner = self._condition(part.part)
            return Condition(self._outside(part.part, inner.where)) if inner.is_exact else UNKNOWN
        if isinstance(part, All) or (isinstance(part, Either) and len(part.parts) <= WIDEST):
            inners = [self._condition(each) for each in part.parts[:WIDEST]]
            wheres = [each.where for each in inners]
            where = {"$and" if isinstance(part, All) else "$or": wheres} if wheres[1:] else wheres[0] if wheres else {}
            return Condition(where, len(part.parts) <= WIDEST and all(each.is_exact for each in inners))
        return UNKNOWN

    def _within(self, part: Within) -> Condition:
        if part.span is None and part.path in OWN_FIELDS:
            texts = [text(value) for value in part.values if isinstance(value, str)]
            return Condition({OWN_FIELDS[part.path]: {"$in": texts}})
        if (part.span and max(map(len, part.span)) >= LONGEST_KEY) or not (index := self._index(("path", part.path))):
            return UNKNOWN
        field = f"keys.{index.field}"
        if part.span:
            span = {"$gte": part.span[0].hex(), "$lt": part.span[1].hex()}
            where: Doc = {field: span}
            if index.is_multiple:  # or two keys could each meet one end of the range
                where["$nor"] = [{field: {"$type": "array", "$not": {"$elemMatch": span}}}]
        else:
            where = {field: {"$in": [shortened(point).hex() for point in part.points]}}
        return Condition({"$or": [where, {field: TOO_MANY}]}, is_exact=False) if index.is_rough else Condition(where)

    def _outside(self, part: Filter, inside: Doc) -> Doc:
        """Every row has a key in every index, so one with no key inside has one outside, where MongoDB can start."""
        where: Doc = {"$nor": [inside]}
        if isinstance(part, Within) and (field := next(iter(inside))).startswith("keys."):
            if part.span is None:
                edges = ["", *sorted(inside[field]["$in"]), TOO_MANY]
                gaps = [{"$gt": low, "$lt": high} for low, high in pairwise(edges)]
            else:
                gaps = [{"$lt": inside[field]["$gte"]}, {"$gte": inside[field]["$lt"]}]
            if len(gaps) <= 8:
                where["$or"] = [{field: gap} for gap in gaps]
        return where

    def _index(self, subject: Subject) -> Index | None:
        index = self._indexes.get(subject)
        if index and index.built_to is None:
            return index
        if index or len(self._indexes) < MOST_INDEXES:
            self._lacking[subject] = None
        return None
