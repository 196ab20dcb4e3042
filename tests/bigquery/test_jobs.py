"""A job is paid for once, is stopped with its task, and holds no place."""

import asyncio

import pytest

from flowmill.app.operations import Operations
from flowmill.core.run import State
from tests.support.api import Reply
from tests.support.bigquery import job, query, result
from tests.support.control import ran
from tests.support.definitions import install, workflow


async def paused(mill, *tasks):
    await install(mill, workflow("main", *tasks, outputs=["result"]))
    run = await Operations(mill).runs.start("main", wait=False)
    while (await mill.store.runs.get(run["id"])).state is not State.PAUSED:
        await asyncio.sleep(0.01)
    return run["id"]


async def test_a_long_job_pauses_its_run_and_is_found_again_after_a_restart(start, google):
    google.holding = True
    async with start() as mill:
        run_id = await paused(mill, query("select :now", inputs={"now": "time.time()"}))
        assert mill.engine.gate.calls == 0
    google.holding = False
    async with start() as mill:
        run = await (await mill.engine.resume(run_id)).result()
    assert run.outputs["result"]["rows"] == [{"id": 1}]
    assert [each["status"] for each in google.jobs.values()] == [{"state": "DONE"}]


async def test_a_cancel_cancels_the_job(mill, google):
    google.holding = True
    run_id = await paused(mill, query())
    active = mill.engine.active[run_id]
    active.cancel()
    assert (await active.result()).state is State.CANCELLED
    assert [each["status"]["errorResult"]["reason"] for each in google.jobs.values()] == ["stopped"]


async def test_a_timeout_cancels_a_job_whose_start_was_not_yet_answered(mill, google):
    await result(mill, query())  # so that imports take none of the time
    google.holding = True
    google.on("POST /bigquery/v2/projects/acme/jobs", lambda sent: Reply(google._insert(sent.json), delay=1.2))
    assert (await ran(mill, query(timeout=1))).error.code == "timeout"
    assert list(google.jobs.values())[1]["status"]["errorResult"]["reason"] == "stopped"


async def test_a_start_whose_answer_is_lost_makes_one_job(mill, google):
    def lost(sent):
        google._insert(sent.json)
        return Reply(drop=True)

    google.on("POST /bigquery/v2/projects/acme/jobs", lost, google._answer)
    assert (await result(mill, query()))["count"] == 1
    assert len(google.jobs) == 1


async def test_a_retry_starts_a_failed_job_anew_but_not_one_that_succeeded(mill, google):
    google.failures = ["backendError"]
    run = await ran(mill, query(retry={"attempts": 3, "delay": 0}, outputs={"result": "$['missing']"}))
    assert run.error.code == "expression-failed"
    assert ["errorResult" in each["status"] for each in google.jobs.values()] == [True, False]


async def test_a_failed_job_is_named_with_its_fix(mill, google):
    google.failures = ["bytesBilledLimitExceeded"]
    error = (await ran(mill, query(options={"max-bytes": 10}))).error
    assert (error.code, next(iter(google.jobs)) in error.cause) == ("bigquery-over-cap", True)


async def test_jobs_are_started_and_then_awaited_together(mill, google):
    google.holding = True
    both = query("select :item", {"wait": False}, foreach={"value": "[1, 2]"}, outputs={"jobs": "$['job']"})
    both["inputs"] = {"item": "$.get('item')"}
    names = (await ran(mill, both)).outputs["state"]["jobs"]
    waiting = job("wait", jobs=names)
    assert (await ran(mill, waiting | {"timeout": 0.2})).error.code == "timeout"
    google.holding = False
    assert [each["job"] for each in (await result(mill, waiting))["jobs"]] == names
    assert [each["status"] for each in google.jobs.values()] == [{"state": "DONE"}] * 2
    assert (await ran(mill, job("wait", jobs="europe-west2.nobody"))).error.code == "bigquery-not-found"


@pytest.mark.parametrize(
    ("to", "options", "wanted"),
    [
        ("*.csv.gz", {"delimiter": ";", "header": False}, ("CSV", "GZIP", ";", False)),
        ("*.jsonl", {}, ("NEWLINE_DELIMITED_JSON", "NONE", None, None)),
        ("*", {"format": "avro", "compression": "snappy"}, ("AVRO", "SNAPPY", None, None)),
    ],
)
async def test_an_export_follows_its_name_and_lists_its_files(mill, google, to, options, wanted):
    found = await result(mill, job("export", options, from_="orders", to=f"gs://out/{to}"))
    (sent,) = google.sent("extract")
    assert tuple(map(sent.get, ("destinationFormat", "compression", "fieldDelimiter", "printHeader"))) == wanted
    assert found["files"] == [f"gs://out/00000000000{n}{to[1:]}" for n in (0, 1)]


async def test_files_are_loaded_from_a_bucket_or_the_project(mill, google, tmp_path):
    (tmp_path / "project/orders.tsv").write_text("id\n1\n2\n")
    assert (await result(mill, job("load", from_="gs://in/*.csv", to="orders")))["count"] == 2
    await result(mill, job("load", from_="orders.tsv", to="orders"))
    first, second = google.sent("load")
    assert (first["sourceUris"], first["autodetect"]) == (["gs://in/*.csv"], True)
    assert (second["fieldDelimiter"], second["skipLeadingRows"], "autodetect" in second) == ("\t", 1, False)
    assert google.uploads == [b"id\n1\n2\n"]


async def test_a_table_is_copied_as_it_was_an_hour_ago(mill, google):
    await result(mill, job("copy", {"mode": "create"}, from_="other.raw.orders@-3600000", to="restored"))
    (sent,) = google.sent("copy")
    assert sent["sourceTables"] == [{"projectId": "other", "datasetId": "raw", "tableId": "orders@-3600000"}]
    assert sent["writeDisposition"] == "WRITE_EMPTY"


async def test_a_load_is_not_run_in_earnest_when_a_dry_run_was_asked_for(mill, google):
    run = await ran(mill, job("load", {"dry-run": True}, from_="gs://in/a.csv", to="orders"))
    assert (run.error.code, google.requests) == ("bad-option", [])
