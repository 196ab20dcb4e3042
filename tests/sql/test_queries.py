import asyncio
from datetime import UTC, date, datetime, timedelta

import pytest

from flowmill.core.problem import FlowmillError, TooLarge
from tests.support.sql import on

NASTY = "x'); drop table t; -- \\' %s :id {t} é😀"
ENDLESS = {
    "sqlite": "with recursive n(i) as (select 1 union all select i + 1 from n) select {} from n",
    "duckdb": "select {} from range(:start, 100000000000000) n(i)",
    "postgresql": "select {} from (select generate_series(1, 100000000000) i) n",
    "mysql": "select {} from (select seq i from seq_1_to_100000000000) n",
}


async def test_values_stay_data(db):
    await db("create table {t} (id integer, note text); insert into {t} values (:id, :note)", id=1, note=NASTY)

    assert await db("select * from {t} where note = :note and note like '%x%'", note=NASTY) == [
        {"id": 1, "note": NASTY}
    ]


async def test_strings_and_comments_hold_no_values(db):
    rows = await db("-- :a; it's\nselect ':a;{a}''' as a, /* :a; ' */ :b as b; -- the end", b="b")

    assert rows == [{"a": ":a;{a}'", "b": "b"}]


@on("postgresql", "duckdb")
async def test_casts_slices_and_dollar_strings_are_left_alone(db):
    rows = await db("select :n::text as a, $x$:n;$x$ as b, (array[1, 2, 3])[2:n] as c from (select 3 n) s", n=5)

    assert rows == [{"a": "5", "b": ":n;", "c": [2, 3]}]


async def test_a_list_binds_for_in(db):
    await db("create table {t} (id integer); insert into {t} values (1), (2), (3)")

    for condition, ids, expected in [
        ("in :ids", [1, 3], [1, 3]),
        ("NOT IN ( :ids )", [1, 3], [2]),
        ("in (:ids)", [], []),
        ("not in :ids", [], [1, 2, 3]),
        ("in (:ids)", 2, [2]),
        ("in :ids", list(range(2, 2000)), [2, 3]),
    ]:
        assert await db.column(f"select id from {{t}} where id {condition} order by id", ids=ids) == expected


async def test_a_name_stays_a_name(db):
    odd = 'a"b`c; --'
    await db("create table {t} ({c} integer); insert into {t} values (1)", c=odd)

    assert await db("select {c} from {t}", c=odd) == [{odd: 1}]
    with pytest.raises(FlowmillError, match="sql-failed"):
        await db("select {c} from {t}", c="absent")


async def test_statements_commit_together_or_not_at_all(db):
    await db("create table {t} (id integer primary key)")
    with pytest.raises(FlowmillError, match="sql-failed"):
        await db("insert into {t} values (1); insert into {t} values (1)")

    assert await db("insert into {t} values (2); select id from {t}; delete from {t}") == [{"id": 2}]
    assert await db("select id from {t}") == []


@on("sqlite", "mysql")
async def test_a_trigger_is_one_statement(db):
    body = "delete from {t} where id = case when 1 then 0 end" if db.kind == "sqlite" else "if 1 then do 1; end if"
    await db(f"create table {{t}} (id int); create trigger {{t}} after insert on {{t}} for each row begin {body}; end;"
             "insert into {t} values (1)")  # fmt: skip

    assert await db.column("select id from {t}") == [1]


@on("postgresql", "duckdb")
async def test_types_survive(db):
    [row] = await db(
        """select 12.50::decimal(9, 2) a, 1234567890123456789.01::decimal(30, 2) b, date '2024-02-29' c, :d::bytea d,
        '{"a": [1]}'::json e, null f, 123456789012345678901234567890::decimal(38, 0) g, interval '90 minutes' h,
        timestamptz '2024-01-01 12:00+02' i, '00000000-0000-0000-0000-000000000001'::uuid j, 0.1::real k""",
        d=b"\0\xff",
    )

    assert list(row.values()) == [
        12.5, "1234567890123456789.01", date(2024, 2, 29), b"\0\xff", {"a": [1]}, None, 123456789012345678901234567890,
        timedelta(minutes=90), datetime(2024, 1, 1, 10, tzinfo=UTC), "00000000-0000-0000-0000-000000000001", 0.1,
    ]  # fmt: skip


async def test_mistakes_are_explained(db):
    with pytest.raises(FlowmillError, match="write 'mark'"):
        await db("select :marc", mark=1)
    with pytest.raises(FlowmillError, match="two columns are named 'a'"):
        await db("select 1 as a, 2 as a")
    with pytest.raises(FlowmillError, match="quote on line 2"):
        await db("select\n'a")


async def test_an_endless_result_is_refused(db):
    with pytest.raises(TooLarge, match="limit of 1 MB"):
        await db(ENDLESS[db.kind].format("i, 'some text to fill the row' as words"), start=0)

    assert await db.column("select 1") == [1]


async def test_a_timeout_stops_the_query_in_the_database(db):
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.3):
            await db(ENDLESS[db.kind].format(f"sum(i % 7) as {db.table}"), start=0)

    running = {
        "postgresql": "select query from pg_stat_activity where state = 'active' and query like :like",
        "mysql": "select info from information_schema.processlist where info like :like and id <> connection_id()",
    }
    assert await db(running.get(db.kind, "select 1 where 1 = 0"), like=f"%{db.table}%") == []


@on("postgresql", "mysql")
async def test_connections_are_reused_until_the_server_drops_them(db):
    mine = "select pg_backend_pid()" if db.kind == "postgresql" else "select connection_id()"
    [first] = await db.column(mine)
    assert await db.column(mine) == [first]

    kill = "select pg_terminate_backend(:id, 5000)" if db.kind == "postgresql" else "kill :id"
    await db(kill, id=first, options={"connect_timeout": 9})

    assert await db.column(mine) != [first]


async def test_a_temporary_table_does_not_reach_the_next_query(db):
    assert await db("create temporary table {t} (id integer); select * from {t}") == []

    with pytest.raises(FlowmillError, match="sql-failed"):
        await db("select * from {t}")


async def test_many_writers_take_turns(db):
    await db("create table {t} (id integer)")

    await asyncio.gather(*(db("insert into {t} values (:n)", n=n) for n in range(24)))

    assert await db.column("select id from {t} order by id") == list(range(24))
