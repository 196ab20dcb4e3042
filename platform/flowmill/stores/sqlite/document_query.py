"""A filter as SQL over the indexes, and the choice of which index to start from."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import islice, pairwise
from sqlite3 import Connection
from typing import Any, NamedTuple

import orjson

from flowmill.stores.document_rules import EVERYTHING, LONGEST_KEY, MOST_INDEXES, Subject, first_sort_key, shortened
from flowmill.stores.documents import Document, Sort
from flowmill.stores.filter_keys import END, sort_key
from flowmill.stores.filters import All, Either, Filter, Not, Span, Within, required
from flowmill.stores.sqlite.document_indexes import Index, indexes_of
from flowmill.stores.sqlite.document_rows import COLUMNS, Row, from_row

FEW = 64  # so many documents are read sooner than an index is consulted, let alone built
SOME = 2048  # so many index entries are sorted sooner than a walk in order finds the first matches
WIDEST = 200  # SQLite limits the terms in one expression
OWN_COLUMNS = {("name",): "name", ("_id",): "id"}

Found = tuple[Row, Document]


class Start(NamedTuple):
    """SQL that gives the number `n` of every match, among others and perhaps more than once."""

    sql: str
    in_order: bool = False
    """Each comes once, and SQLite has them in order of insertion without sorting."""
    answers: tuple[Filter, ...] = ()
    """Conditions that hold for all it gives."""
    from_keys: bool = False


EVERY_DOCUMENT = Start("SELECT n FROM documents", in_order=True)


class Query:
    """Lives within one transaction. Without the indexes in `wanted` it is slow, but gives the same answers."""

    def __init__(self, db: Connection, filters: All, sort: Sort = ()) -> None:
        self._db, self._filters, self._sort = db, filters, sort
        self._values: dict[str, Any] = {}
        names = required(filters, "name")
        self.scope = names[0] if names and len(names) == 1 else EVERYTHING
        self._indexes = indexes_of(db, self.scope)
        self._lacking: dict[Subject, None] = {}
        self._tables: dict[Within, str | None] = {}
        self._conditions = [(part, self._condition(part)) for part in filters.parts[:WIDEST]]
        self.is_exact = len(filters.parts) <= WIDEST and all(sql for _, sql in self._conditions)
        self._order = self._index(("sort", sort)) if sort else None

    @cached_property
    def _starts(self) -> list[Start]:
        return self._starts_of(self._filters) or [EVERY_DOCUMENT]

    @cached_property
    def _start(self) -> Start | None:
        return self._shortest(self._starts, FEW)

    @property
    def is_quick(self) -> bool:
        return self._start is not None

    @property
    def wanted(self) -> list[Subject]:
        """Indexes to build in `scope` before asking."""
        return [] if self.is_quick or len(self._indexes) >= MOST_INDEXES else list(self._lacking)

    def find(self, limit: int | None = None, offset: int = 0) -> list[Found]:
        end = None if limit is None else offset + limit
        if self._sort and (self.is_quick or not self._order):
            found = list(self._read(self._from(self._best()), "ORDER BY s.n"))
            return sorted(found, key=lambda each: sort_key(each[1], self._sort))[offset:end]
        start = self._best() if limit is None else self._start or self._shortest(self._starts, SOME)
        if self._order and start:
            tables = self._from(start)
            order = f"ORDER BY (SELECT key FROM document_keys WHERE n = s.n AND ix = {self._order.id}), s.n"
        elif self._order:
            tables = self._from(Start(self._walk(self._order), in_order=True, from_keys=True))
            order = "ORDER BY s.key, s.n"
        else:
            walk = next((each for each in self._starts if each.in_order), EVERY_DOCUMENT)
            tables, order = self._from(start or walk), "ORDER BY s.n"
        if self.is_exact:
            return list(self._read(tables, f"{order} LIMIT {self._bind(-1 if limit is None else limit)}", offset))
        return list(islice(self._read(tables, order), offset, end))

    def count(self) -> int:
        if not self.is_exact:
            return sum(1 for _ in self._read(self._from(self._best())))
        count: int = self._one(f"SELECT count(*) {self._from(self._best())}")
        return count

    def numbers(self, most: int | None) -> list[int] | None:
        start = self._best() if most is None else self._shortest(self._starts, most)
        if start is None:
            return None
        if not self.is_exact:
            return [row[0] for row, _ in self._read(self._from(start))]
        numbers: list[int] = orjson.loads(self._one(f"SELECT json_group_array(s.n) {self._from(start)}"))
        return numbers

    def among(self, numbers: Sequence[int], limit: int) -> list[Found]:
        listed = f"SELECT value AS n FROM json_each({self._bind(orjson.dumps(numbers).decode())})"
        return list(islice(self._read(self._from(Start(listed, in_order=True))), limit))

    def _read(self, tables: str, order: str = "", offset: int = 0) -> Iterator[Found]:
        skip = f"OFFSET {self._bind(offset)}" if offset else ""
        with closing(self._db.execute(f"SELECT s.n {tables} {order} {skip}", self._values)) as numbers:
            for number in numbers:
                for row in self._db.execute(f"SELECT {COLUMNS} FROM documents d WHERE n = ?", number).fetchall():
                    document = from_row(row)
                    if self.is_exact or self._filters.matches(document):
                        yield row, document

    def _from(self, start: Start) -> str:
        source = start.sql if start.in_order else f"SELECT DISTINCT n FROM ({start.sql})"
        rest = [(part, sql) for part, sql in self._conditions if sql and part not in start.answers]
        # A collection's indexes hold no other documents, so to be in one of them is to have the name.
        if self.scope and (start.from_keys or any(self._has_keys(part) for part, _ in self._conditions)):
            rest = [(part, sql) for part, sql in rest if not self._is_scope(part)]
        return f"FROM ({source}) s WHERE {' AND '.join([sql for _, sql in rest]) or 1}"

    def _has_keys(self, part: Filter) -> bool:
        return isinstance(part, Within) and (self._entries(part) or "").startswith("document_keys")

    def _is_scope(self, part: Filter) -> bool:
        return isinstance(part, Within) and part.path == ("name",) and self.scope in part.values

    def _walk(self, order: Index) -> str:
        """The sort's index, from where a range on its first path begins."""
        index = self._indexes.get(("path", tuple(self._sort[0][0].split("."))))
        first = first_sort_key(self._filters, self._sort) if index and not index.multiple else b""
        return f"SELECT n, key FROM document_keys WHERE ix = {order.id} AND key >= {self._bind(first)}"

    def _best(self) -> Start:
        """The start with the fewest entries."""
        start, most = self._starts[0] if len(self._starts) == 1 else self._start, SOME
        while start is None:
            start, most = self._shortest(self._starts, most), most * 8
        return start

    def _shortest(self, starts: list[Start], most: int) -> Start | None:
        best = None
        for start in starts:
            size = self._one(f"SELECT count(*) FROM (SELECT 1 FROM ({start.sql}) LIMIT {self._bind(most + 1)})")
            if size <= most:
                best, most = start, size - 1
                if size <= 1:
                    break
        return best

    def _condition(self, part: Filter) -> str | None:
        """SQL that is true exactly when document `s.n` matches, or None if only the document itself can tell."""
        if isinstance(part, Not):
            inner = self._condition(part.part)
            return inner and f"NOT {inner}"
        if isinstance(part, All | Either) and len(part.parts) <= WIDEST:
            inners = [self._condition(each) or "" for each in part.parts]
            joint = " AND " if isinstance(part, All) else " OR "
            return f"({joint.join(inners) or 1})" if all(inners) else None
        if isinstance(part, Within) and (table := self._entries(part)):
            return f"EXISTS (SELECT 1 FROM {table} AND n = s.n)"
        return None

    def _entries(self, part: Within) -> str | None:
        """A table and a condition for its rows whose `n` are the matches of `part`."""
        if part not in self._tables:
            self._tables[part] = self._table(part)
        return self._tables[part]

    def _table(self, part: Within) -> str | None:
        if part.span is None and part.path in OWN_COLUMNS:
            texts = [value for value in part.values if isinstance(value, str)]
            return f"documents WHERE {OWN_COLUMNS[part.path]} IN ({self._list(texts)})"
        if part.span and max(map(len, part.span)) >= LONGEST_KEY:
            return None
        if not (index := self._index(("path", part.path))):
            return None
        if part.span:
            return self._between(index, part.span)
        return f"document_keys WHERE ix = {index.id} AND key IN ({self._list([shortened(p) for p in part.points])})"

    def _between(self, index: Index, span: Span) -> str:
        return f"document_keys WHERE ix = {index.id} AND key >= {self._bind(span[0])} AND key < {self._bind(span[1])}"

    def _starts_of(self, filters: All) -> list[Start]:
        """Those that are likely to be short come first, since each limits how far the next is counted."""
        starts, spans = [], dict[Index, list[Within]]()
        for part in filters.parts[:WIDEST]:
            if isinstance(part, Within) and (table := self._entries(part)):
                index = self._indexes.get(("path", part.path))
                if part.span and index and not index.multiple:
                    spans.setdefault(index, []).append(part)
                else:
                    start = Start(f"SELECT n FROM {table}", len(part.points) == 1, (part,))
                    starts.append(start)
            elif isinstance(part, Not) and isinstance(part.part, Within):
                starts += self._outside(part.part)
            elif isinstance(part, Either) and len(part.parts) <= WIDEST:
                branches = [self._starts_of(All([each])) for each in part.parts]
                if all(branches):
                    chosen = [self._shortest(each, SOME) or each[0] if each[1:] else each[0] for each in branches]
                    starts.append(Start(" UNION ALL ".join(f"SELECT n FROM ({each.sql})" for each in chosen)))
        for index, parts in spans.items():
            lows, highs = zip(*(part.span for part in parts if part.span), strict=True)
            starts.append(Start(f"SELECT n FROM {self._between(index, (max(lows), min(highs)))}", False, tuple(parts)))
        return sorted(starts, key=lambda start: "WHERE name IN" in start.sql)

    def _outside(self, part: Within) -> list[Start]:
        """Every document has a key in every index, so one with no key inside `part` has one outside it."""
        index = self._indexes.get(("path", part.path))
        inside = [part.span] if part.span else [(p, p + b"\0") for p in sorted(map(shortened, part.points))]
        if not index or len(inside) > FEW or (part.span and not self._entries(part)):
            return []
        gaps = [(before[1], after[0]) for before, after in pairwise([(b"", b""), *inside, (END, END)])]
        return [Start(" UNION ALL ".join(f"SELECT n FROM {self._between(index, gap)}" for gap in gaps), from_keys=True)]

    def _index(self, subject: Subject) -> Index | None:
        if subject not in self._indexes:
            self._lacking[subject] = None
        return self._indexes.get(subject)

    def _list(self, values: Sequence[str | bytes]) -> str:
        if len(values) <= FEW:
            return ", ".join(map(self._bind, values))
        # SQLite limits the parameters of a statement, but not its literals.
        return ", ".join(
            f"x'{each.hex()}'" if isinstance(each, bytes) else f"CAST(x'{each.encode().hex()}' AS TEXT)"
            for each in values
        )

    def _bind(self, value: Any) -> str:
        name = f"v{len(self._values)}"
        self._values[name] = value
        return f":{name}"

    def _one(self, sql: str) -> Any:
        return self._db.execute(sql, self._values).fetchall()[0][0]
