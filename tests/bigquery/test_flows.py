"""The `gcp.bigquery.*` types."""

import re

import pytest

from flowmill.formats.flow.storage import locate
from tests.support.flows import run_flow, save, task_run
from tests.support.needs import shared

FLOW = """
pluginDefaults:
  - {type: io.kestra.plugin.gcp.bigquery, values: {projectId: acme}}
tasks:
  - {id: stored, type: ai.mymagic.plugin.gcp.bigquery.Query, sql: "select {{ 1 + 1 }}", store: true}
  - id: one
    type: io.kestra.plugin.gcp.bigquery.Query
    sql: select @day
    namedParameters: {day: 3}
    fetchType: FETCH_ONE
    defaultDataset: shop
    destinationTable: shop.daily
    writeDisposition: WRITE_TRUNCATE
    timePartitioningField: day
  - {id: unread, type: io.kestra.plugin.gcp.bigquery.Query, sql: select 1}
  - id: load
    type: ai.mymagic.plugin.gcp.bigquery.Load
    from: "{{ outputs.stored.uri }}"
    autodetect: true
    csvOptions: {fieldDelimiter: ";", allowQuotedNewLines: false}
    destinationTable: dev.demo.orders
    format: CSV
  - {id: gcs, type: io.kestra.plugin.gcp.bigquery.LoadFromGcs, from: ["gs://in/a.avro"], destinationTable: shop.a}
  - id: export
    type: io.kestra.plugin.gcp.bigquery.ExtractToGcs
    sourceTable: shop.a
    destinationUris: ["gs://out/*"]
    format: NEWLINE_DELIMITED_JSON
    compression: GZIP
  - {id: copy, type: io.kestra.plugin.gcp.bigquery.Copy, sourceTables: [shop.a], destinationTable: shop.b}
"""


async def test_each_type_makes_its_job_and_gives_its_outputs(mill, google):
    found = await run_flow(mill, FLOW)
    assert found["state"]["current"] == "SUCCESS", (await mill.runs.locate(found["id"])).error
    names = ("stored", "one", "load", "export", "copy")
    stored, one, load, export, copy = (task_run(found, name)["outputs"] for name in names)
    assert locate(mill.settings.home, stored["uri"]).read_bytes() == google.uploads[0]
    assert (stored["size"], one["row"], one["destinationTable"]["table"]) == (1, {"id": 1}, "daily")
    assert (load["rows"], load["destinationTable"], export["fileCounts"]) == (2, "dev.demo.orders", [2])
    assert copy["jobId"] == list(google.jobs)[-1]
    first, second, _ = google.sent("query")
    assert (first["query"], second["writeDisposition"]) == ("select 2", "WRITE_TRUNCATE")
    assert (second["timePartitioning"], second["queryParameters"][0]["name"]) == (
        {"type": "DAY", "field": "day"},
        "day",
    )
    assert not any(f"queries/{list(google.jobs)[2]}" in sent.path for sent in google.requests)
    csv, avro = google.sent("load")
    assert (csv["fieldDelimiter"], csv["allowQuotedNewlines"], "skipLeadingRows" in csv) == (";", False, False)
    assert (avro["sourceFormat"], google.sent("extract")[0]["compression"]) == ("AVRO", "GZIP")


@pytest.mark.parametrize(("number", "kind"), [(10, "load"), (22, "query")])
async def test_the_examples_of_mymagics_manual_run(start, google, number, kind):
    (example,) = shared("corpus/flows/manual-examples").glob(f"{number}*")
    google.on("GET /orders.csv", "id\n1\n")
    async with start({"BIGQUERY_EMULATOR_HOST": google.url, "GOOGLE_CLOUD_PROJECT": "acme"}) as mill:
        run = await mill.run(await save(mill, re.sub(r"https://\S+", f"{google.url}/orders.csv", example.read_text())))
    assert (run.error, len(google.sent(kind))) == (None, 1)
