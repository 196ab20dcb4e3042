"""What Google's client sends for a `sql` task, and what comes of the replies."""

import json
import time
from datetime import UTC, date, datetime

import pyarrow.parquet as pq
import pytest

from tests.support.bigquery import query, result
from tests.support.control import ran

HOSTILE = "x'; drop table orders; --"


async def test_rows_come_from_every_page_with_their_types(mill, google):
    google.columns = [
        {"name": "id", "type": "INTEGER"},
        {"name": "day", "type": "DATE"},
        {"name": "at", "type": "TIMESTAMP"},
        {"name": "tags", "type": "STRING", "mode": "REPEATED"},
        {"name": "price", "type": "NUMERIC"},
    ]
    google.rows, google.page = [[str(n), "2030-01-02", "1000000", [{"v": "a"}], "1.5"] for n in range(5)], 2
    found = await result(mill, query())
    assert [row["id"] for row in found["rows"]] == [0, 1, 2, 3, 4]
    first = {"id": 0, "day": date(2030, 1, 2), "at": datetime.fromtimestamp(1, UTC), "tags": ["a"], "price": 1.5}
    assert found["rows"][0] == first
    assert (found["bytes-billed"], found["job"]) == (10485760, f"acme:europe-west2.{next(iter(google.jobs))}")


@pytest.mark.parametrize("rows", [[], [["1"], ["2"], ["3"]]])
async def test_a_file_gets_the_rows_and_even_without_any_the_columns(mill, google, tmp_path, rows):
    google.rows, google.page = rows, 2
    found = await result(mill, query(to={"to": "out.parquet"}))
    assert pq.read_table(found["file"]).to_pydict() == {"id": [int(row[0]) for row in rows]}


async def test_values_are_parameters_and_never_part_of_the_text(mill, google):
    text = """select ':no', r'\\d{no}', '''it's :no''' from {t} for system_time as of :at # :no
    where a = :name and b in :ids and c is not distinct from :nothing and d = @row.x"""
    inputs = {"t": "'shop.orders'", "at": "datetime(2030, 1, 2, tzinfo=timezone.utc)", "name": "$.get('given')"}
    inputs |= {"ids": [1, 2.5], "nothing": None, "row": {"x": True}, "unused": 1}
    await result(mill, query(text, inputs=inputs), given={"given": HOSTILE})
    (sent,) = google.sent("query")
    wanted = text.replace("{t}", "`shop`.`orders`").replace(":at", "@flowmill_0").replace(":name", "@flowmill_1")
    wanted = wanted.replace("in :ids", "IN UNNEST(@flowmill_2)").replace(":nothing", "NULL")
    assert sent["query"].split() == wanted.split()
    at, name, ids, row = sent["queryParameters"]
    assert (at["parameterType"], at["parameterValue"]) == (
        {"type": "TIMESTAMP"},
        {"value": "2030-01-02 00:00:00+00:00"},
    )
    assert name["parameterValue"] == {"value": HOSTILE}
    assert ids["parameterType"] == {"type": "ARRAY", "arrayType": {"type": "FLOAT64"}}
    assert row["parameterValue"] == {"structValues": {"x": {"value": "true"}}}
    assert (sent["useLegacySql"], sent["defaultDataset"]) == (False, {"projectId": "acme", "datasetId": "shop"})


async def test_options_reach_the_job(mill, google):
    options = {"table": "daily", "mode": "replace", "priority": "batch", "max-bytes": "1e9", "expires-days": 2}
    options |= {"location": "europe-west2", "labels": {"team": "data"}, "billing-project": {"*": "payer"}}
    found = await result(mill, query(options=options | {"job": {"clustering": {"fields": ["id"]}}}))
    ((_, made),) = google.jobs.items()
    assert made["jobReference"]["projectId"] == "payer"
    assert made["configuration"]["labels"].items() >= {"team": "data", "flowmill-workflow": "main"}.items()
    assert made["configuration"]["query"].items() >= {
        "destinationTable": {"projectId": "acme", "datasetId": "shop", "tableId": "daily"},
        "writeDisposition": "WRITE_TRUNCATE",
        "priority": "BATCH",
        "maximumBytesBilled": "1000000000",
        "clustering": {"fields": ["id"]},
    }.items()  # fmt: skip
    expiry = int(google.tables["acme.shop.daily"]["expirationTime"]) / 1000
    assert expiry == pytest.approx(time.time() + 2 * 86400, abs=60)
    assert (found["rows"], found["table"]) == ([], "acme.shop.daily")


async def test_legacy_sql_takes_udfs_and_decorators(mill, google):
    options = {"legacy": True, "udfs": ["function f(r, emit) {}", "gs://code/g.js"]}
    await result(mill, query("select * from [acme:shop.a], {t}", options, inputs={"t": "'shop.b@-7200000--3600000'"}))
    (sent,) = google.sent("query")
    assert (sent["query"], sent["useLegacySql"]) == ("select * from [acme:shop.a], [shop.b@-7200000--3600000]", True)
    assert sent["userDefinedFunctionResources"] == [
        {"inlineCode": "function f(r, emit) {}"},
        {"resourceUri": "gs://code/g.js"},
    ]


async def test_a_dry_run_gives_the_cost_and_changes_nothing(mill, google):
    found = await result(mill, query(options={"dry-run": True, "table": "t", "mode": "replace", "where": "true"}))
    assert (found["bytes"], found["columns"]) == (2048, [{"name": "id", "type": "INTEGER"}])
    assert (len(google.dry_runs), google.jobs, google.tables) == (1, {}, {})


async def test_a_view_is_made_and_replaced_but_never_over_a_table(mill, google):
    for text in ("select 1", "select 2"):
        await result(mill, query(text, {"view": "v"}))
        assert google.tables["acme.shop.v"]["view"] == {"query": text, "useLegacySql": False}
    assert (await ran(mill, query("select 3", {"view": "v", "mode": "create"}))).error.code == "bigquery-exists"
    google.tables["acme.shop.v"]["type"] = "TABLE"
    assert "is a table" in (await ran(mill, query("select 3", {"view": "v"}))).error.cause


async def test_replace_where_deletes_and_inserts_in_one_transaction(mill, google):
    options = {"table": "daily", "mode": "replace", "where": "day = :day -- a note"}
    await result(mill, query(options=options, inputs={"day": "date(2030, 1, 2)"}))
    filling, swap = google.sent("query")
    draft = f"`acme.shop.{filling['destinationTable']['tableId']}`"
    assert swap["query"].endswith(
        "BEGIN TRANSACTION;\nDELETE FROM `acme.shop.daily` WHERE (\nday = @flowmill_0 -- a note\n);\n"
        f"INSERT INTO `acme.shop.daily` (`id`) SELECT `id` FROM {draft};\nCOMMIT TRANSACTION;"
    )
    assert swap["queryParameters"][0]["parameterType"] == {"type": "DATE"}
    assert google.tables == {}


async def test_rows_of_another_database_are_loaded_with_their_own_types(mill, google):
    task = query("select '007' as code, 1 as n union all select 'é', 2.5", to={"to": "bigquery://acme/shop?table=t"})
    task["config"] |= {"url": "sqlite:", "mode": "replace"}
    for _ in range(2):
        assert (await result(mill, task))["count"] == 2
    new, again = google.sent("load")
    assert [(each["name"], each["type"]) for each in new["schema"]["fields"]] == [("code", "STRING"), ("n", "FLOAT64")]
    assert (again["schema"], again["writeDisposition"]) == (new["schema"], "WRITE_TRUNCATE_DATA")
    assert list(map(json.loads, google.uploads[0].splitlines())) == [{"code": "007", "n": 1}, {"code": "é", "n": 2.5}]


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("select :x", {"legacy": True}, "legacy SQL has no parameters"),
        ("select :x", {"view": "v"}, "a view has no parameters"),
        ("select * from {x}", {}, "cannot name a table"),
        ("select * from {x}", {"legacy": True}, "cannot name a table"),
        ("select :mixed", {}, "no type"),
        ("select :y", {}, "has no value"),
        ("select 1", {"max-byte": 5}, "write 'max-bytes'"),
        ("select 1", {"max-bytes": "1 GB"}, "a number above 0"),
        ("select 1", {"dry-run": "no"}, "true or false"),
        ("select 1", {"table": "a/../b"}, "does not name a table"),
        ("select 1", {"table": "t", "where": "true"}, "mode: replace"),
        ("select 1", {"table": "t$20300101", "expires-days": 1}, "names a partition"),
        ("select 1", {"udfs": ["f"]}, "CREATE TEMP FUNCTION"),
        ("select 1", {"billing-project": {"sales": "payer"}}, "names no Google project"),
    ],
)
async def test_a_mistake_is_named_before_anything_is_sent(mill, google, text, options, words):
    run = await ran(mill, query(text, options, inputs={"x": "'a`]b'", "mixed": "[1, 'a']"}))
    assert words in str(run.error)
    assert google.requests == []
