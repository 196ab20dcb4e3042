"""Hourly sums over runs, kept up by the commit that ends or reopens each."""

from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any

from flowmill.core.run import Sight
from flowmill.stores.sqlite.sight import in_sight
from flowmill.stores.totals import KEY, Dimension, Sums

SCHEMA = [
    f"""CREATE TABLE totals ({", ".join([*KEY, *Sums._fields])}, PRIMARY KEY ({", ".join(KEY)})) WITHOUT ROWID""",
]
ADD = f"""INSERT INTO totals VALUES ({", ".join("?" * (len(KEY) + len(Sums._fields)))})
    ON CONFLICT DO UPDATE SET {", ".join(f"{name} = {name} + excluded.{name}" for name in Sums._fields)}"""


def add(db: Connection, shares: Sequence[tuple[tuple[Any, ...], Sums]]) -> None:
    for key, sums in shares:
        db.execute(ADD, key + sums)


def read(
    db: Connection, by: Sequence[Dimension], since: float, until: float, sight: Sight | None
) -> dict[tuple[Any, ...], Sums]:
    columns = ["hour - hour % 86400" if each == "day" else each for each in by]
    seen, values = in_sight(sight, guard="''")
    query = f"""SELECT {", ".join([*columns, *(f"sum({name})" for name in Sums._fields)])} FROM totals
        WHERE {seen} AND hour >= ? AND hour < ? AND (runs OR calls) GROUP BY {", ".join(columns) or "NULL"}"""
    return {row[: len(by)]: Sums(*row[len(by) :]) for row in db.execute(query, (*values, since, until))}
