import asyncio
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from flowmill.core.problem import FlowmillError
from tests.support.sql import on


def ids(*numbers):
    return [{"id": number} for number in numbers]


async def held(db):
    return await db.column("select id from {t} order by id")


async def test_modes(db):
    assert await db.load(ids(1), ids(2), mode="create") == 2
    await db.load(pa.record_batch({"id": [3]}))
    assert await held(db) == [1, 2, 3]

    await db.load(ids(7), mode="replace", where="id in :old -- the stale ones", values={"old": [1, 2]})
    assert await held(db) == [3, 7]

    with pytest.raises(FlowmillError, match="table-exists"):
        await db.load(ids(9), mode="create")
    await db.load(ids(8), mode="replace")
    assert await held(db) == [8]
    await db.load(mode="replace")
    assert await held(db) == []


async def test_a_failed_load_leaves_the_table_as_it_was(db):
    await db("create table {t} (id integer primary key); insert into {t} values (1)")

    for last in (ids(5), OSError("the source broke"), [{"id": 6, "other": 1}]):
        with pytest.raises((FlowmillError, OSError)):
            await db.load(ids(5), last, mode="replace")
        assert await held(db) == [1]


@on("postgresql", "mysql")
async def test_a_failed_load_makes_no_table(db):
    with pytest.raises(FlowmillError, match="sql-failed"):
        await db.load([{"a": "\0", "b": float("nan")}])

    assert await db("select table_name from information_schema.tables where table_name = :t") == []


async def test_a_load_with_the_same_key_happens_once(db):
    for key in ("a", "a", "b", "b"):
        assert await db.load(ids(1, 2), key=db.table + key) == 2

    assert await held(db) == [1, 1, 2, 2]


async def test_loads_at_once_into_a_missing_table_all_arrive(db):
    await asyncio.gather(*(db.load(ids(number), key=f"{db.table}{number}") for number in range(6)))

    assert await held(db) == list(range(6))


async def test_a_new_table_fits_all_rows_and_not_only_the_first(db):
    await db.load([{"id": 1, "n": 1, "late": None}], [{"id": 2, "n": 2.5, "late": "", "new": 'a,"b"\n\\.'}])

    assert await db("select * from {t} order by id") == [
        {"id": 1, "n": 1, "late": None, "new": None},
        {"id": 2, "n": 2.5, "late": "", "new": 'a,"b"\n\\.'},
    ]


async def test_types_survive(db):
    row = {"money": Decimal("1234567890123456789.01"), "day": date(2024, 2, 29), "data": b"\0\xff", "big": 2**70}
    row |= {"at": datetime(2024, 1, 1, 10, 0, 0, 5, UTC), "tags": {"a": [1]}, "flag": True, "noon": time(12)}
    await db.load([row])

    expected = row | {"money": "1234567890123456789.01"}
    if db.kind == "sqlite":
        expected |= {"day": "2024-02-29", "big": str(2**70), "at": "2024-01-01 10:00:00.000005+00:00"}
        expected |= {"tags": '{"a":[1]}', "noon": "12:00:00"}
    if db.kind == "mysql":
        expected |= {"at": row["at"].replace(tzinfo=None), "tags": '{"a":[1]}'}
        expected |= {"noon": datetime.combine(date.min, row["noon"]) - datetime.min}
    assert await db("select * from {t}") == [expected]


@on("postgresql", "duckdb")
async def test_lists_go_into_array_columns(db):
    await db("create table {t} (tags text[])")

    await db.load([{"tags": ["a", "b,c"]}])

    assert await db.column("select tags from {t}") == [["a", "b,c"]]


@on("mysql")
async def test_a_table_without_transactions_is_refused(db):
    await db("create table {t} (id integer) engine = MyISAM")

    with pytest.raises(FlowmillError, match="no-transactions"):
        await db.load(ids(1))


@on("mysql")
async def test_a_table_that_was_filled_before_a_crash_gets_its_name(db, monkeypatch):
    with monkeypatch.context() as crash:
        crash.setattr("flowmill.connectors.sql.loading.Loading._publish", lambda _: 1 / 0)
        crash.setattr("flowmill.connectors.sql.loading.Loading.undo", lambda _: None)
        with pytest.raises(ZeroDivisionError):
            await db.load(ids(1), key=db.table)

    await db.load(ids(1), key=db.table)

    assert await held(db) == [1]


@on("postgresql")
async def test_a_login_that_may_only_insert_can_append(db):
    await db("create table {t} (id integer); create role {t} login password 'x'; grant insert on {t} to {t}")
    db.table_url += f"&username={db.table}&password=x"
    try:
        await db.load(ids(1), key=db.table)
    finally:
        await db("revoke all on {t} from {t}; drop role {t}")

    assert await held(db) == [1]


async def test_a_spreadsheets_cells_fit_a_typed_table(db):
    await db("create table {t} (order_id integer, day date, paid boolean, note text)")
    names = ["Order ID", "Day", "Paid", "Note"]

    await db.load([dict(zip(names, row, strict=True)) for row in (["1", "2030-01-02", "TRUE", "a"], ["2", "", "", ""])])

    assert await db.column("select order_id from {t} where paid") == [1]
    assert await db.column("select order_id from {t} where day is null and paid is null and note = ''") == [2]
    with pytest.raises(FlowmillError, match="two columns"):
        await db.load([{"NOTE": "a", "Note": "b"}])


async def test_base64_is_not_taken_for_the_bytes_themselves(db):
    await db.load([{"id": 1, "raw": b"\0\xff"}])

    with pytest.raises(FlowmillError, match="Base64"):
        await db.load([{"id": 2, "raw": "AP8="}])

    await db.load([{"id": 3, "raw": ""}])
    assert await db.column("select raw from {t} order by id") == [b"\0\xff", None]


@on("duckdb", "postgresql", "mysql")
async def test_nothing_is_rounded_or_guessed_on_its_way_in(db):
    await db("create table {t} (n integer, day date)")

    for row in ({"n": 1.5}, {"n": "1.50"}, {"n": Decimal("1.5")}, {"day": "01/02/2030"}, {"day": "01.02.30"}):
        with pytest.raises(FlowmillError, match="the column"):
            await db.load([row])
    with pytest.raises(FlowmillError, match="whole numbers"):
        await db.load(pa.record_batch({"n": [Decimal("9.5")]}))

    await db.load([{"n": 2.0, "day": "2030-01-02"}])
    assert await db.column("select n from {t}") == [2]
