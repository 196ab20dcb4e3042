import asyncio
from collections import Counter

import pytest

from flowmill import FlowmillError, State
from tests.support.batches import batch, text_of, texts
from tests.support.crash import Crash
from tests.support.definitions import agent, compute, install, task, workflow
from tests.support.probe import probe
from tests.support.provider import Say


def refusing(*bad, **say):
    return lambda request: Say(**say or {"status": 400}) if text_of(request) in bad else text_of(request).upper()


async def test_each_row_has_one_line_in_input_order(batches):
    batches.put("b.jsonl", texts(1500, "b"))
    batches.put("a.jsonl", texts(3, "a"))

    result = (await batches.run(batch(concurrency=32))).outputs["result"]

    rows = texts(3, "a") + texts(1500, "b")
    lines = [{"index": n, "input": {"text": row}, "output": row.upper(), "error": None} for n, row in enumerate(rows)]
    assert batches.lines() == lines
    assert batches.asked() == sorted(rows)
    assert batches.provider.peak <= 32
    assert [(source["url"][-7:], source["index"]) for source in result["sources"]] == [("a.jsonl", 0), ("b.jsonl", 3)]
    assert (result["total"], result["failed"], result["file"]) == (1503, 0, str(batches.folder / "out.jsonl"))
    (run,) = await batches.mill.runs.find()
    assert (run.usage[0].calls, run.usage[0].cost) == (1503, pytest.approx(result["cost"]))


async def test_no_rows_make_no_file(batches):
    result = (await batches.run(batch())).outputs["result"]

    assert (result["total"], result["file"]) == (0, None)
    assert not (batches.folder / "out.jsonl").exists()


async def test_a_list_is_mapped_by_inputs_and_the_file_is_named_by_the_run(batches):
    rows = [{"Body": "one"}, {"other": 1}]

    run = await batches.run(batch({"text": "$.get('Body')"}, from_=rows, to="f\"out/{$.run['id']}.jsonl\""))

    first, second = batches.lines(f"out/{run.id}.jsonl")
    assert (first["input"], first["output"]) == (rows[0], "ONE")
    assert "the row gives no input; it has other" in second["error"]


async def test_failed_rows_warn_and_a_resume_retries_just_them_and_what_follows(batches):
    batches.put("a.jsonl", texts(10))
    batches.provider.reply = refusing("row 3", "row 7")
    step = {"name": "w", "outputs": {"failed": "$['result']['failed']"}}
    await install(batches.mill, batch(), agent("agent", step))

    run = await batches.mill.run("agent")
    assert (run.state, run.outputs["failed"], "2 of 10 rows failed" in run.error.cause) == (State.WARNING, 2, True)
    assert [line["index"] for line in batches.lines() if line["error"] and line["output"] is None] == [3, 7]
    batches.asked()
    batches.provider.reply = refusing()
    run = await batches.mill.runs.resume(run.id)

    assert (run.state, run.outputs["failed"], run.usage[0].calls) == (State.SUCCESS, 0, 10)
    assert batches.asked() == ["row 3", "row 7"]
    assert [line["output"] for line in batches.lines()] == texts(10, "ROW")


async def test_a_broken_row_fails_alone_and_mending_the_file_pays_only_for_it(batches):
    file = batches.folder / "in" / "a.jsonl"
    file.write_text('{"text": "same"}\n{"text": \n{"text": "same"}\n{"text": "last"}\n')
    run = await batches.run(batch())
    assert "a.jsonl" in batches.lines()[1]["error"]
    assert batches.asked() == ["last", "same", "same"]

    batches.put("a.jsonl", ["new first", "same", "mended", "same", "last"])
    await batches.mill.runs.resume(run.id)

    assert batches.asked() == ["mended", "new first"]
    assert [line["output"] for line in batches.lines()] == ["NEW FIRST", "SAME", "MENDED", "SAME", "LAST"]


async def test_starting_over_pays_only_for_what_is_new_or_asked_differently(batches):
    batches.put("a.jsonl", texts(5))
    run = await batches.run(batch(limit="$.get('limit', 2)"))
    batches.asked()

    async def again(**inputs):
        ended = await (await batches.mill.engine.start_over(run.id, inputs)).result()
        return ended.error.code if ended.error else len(batches.asked())

    await install(batches.mill, {"prompt": {"name": "label", "instruction": "Better words."}})
    assert [await again(), await again(limit=None), await again(limit=None)] == [2, 3, 0]
    (batches.folder / "out.jsonl").unlink()
    batches.put("a.jsonl", texts(6))
    assert await again(limit=None) == 1
    assert len(batches.lines()) == 6


@pytest.mark.parametrize(
    ("say", "code"),
    [({"status": 429, "code": "insufficient_quota"}, "no-credit"), ({"status": 401}, "bad-credential")],
)
@pytest.mark.one_machine("its bound on calls is for one sender, and each shard stops by itself")
async def test_p10_an_empty_account_stops_the_job_once_and_resumably(batches, say, code):
    batches.put("a.jsonl", texts(1000))
    batches.provider.reply = refusing(*texts(1000)[100:], **say)

    run = await batches.run(batch(concurrency=8))

    assert (run.state, run.error.code) == (State.FAILED, code)
    assert len(batches.asked()) <= 108
    assert len(await batches.mill.runs.logs(run.id)) == 1
    assert not (batches.folder / "out.jsonl").exists()
    batches.provider.reply = refusing()
    assert (await batches.mill.runs.resume(run.id)).state is State.SUCCESS
    assert len(batches.asked()) == 900


@pytest.mark.one_machine("its bound on calls is for one sender, and each shard stops by itself")
async def test_a_job_whose_rows_all_fail_stops_early(batches):
    batches.put("a.jsonl", texts(1000))
    batches.provider.reply = Say("cut", finish="length")

    run = await batches.run(batch(concurrency=4))

    assert run.error.code == "rows-keep-failing"
    assert len(batches.asked()) <= 104


@pytest.mark.parametrize("to", ["in/a.jsonl", "../outside.jsonl", "out.pdf", "in/a.jsonl/below.jsonl"])
async def test_a_destination_that_will_not_do_costs_nothing(batches, to):
    batches.put("a.jsonl", texts(3))

    run = await batches.run(batch(to=to))

    assert (run.state, batches.asked()) == (State.FAILED, [])
    assert run.error.code != "internal-error"


async def test_mistakes_in_the_config_are_refused_at_install(batches):
    with pytest.raises(FlowmillError) as refused:
        await install(batches.mill, batch(mode="cheap", budget="lots", embed=True, prompt="label"))

    assert all(word in str(refused.value) for word in ("`mode` cannot be 'cheap'", "`budget`", "one of `prompt`"))


async def test_rows_are_embedded_many_to_a_call(batches):
    batches.put("a.jsonl", [*texts(100), ""])

    await batches.run(batch(embed=True))

    assert [len(line["output"] or ()) for line in batches.lines()] == [256] * 100 + [0]
    assert sorted(text for request in batches.provider.embeddings for text in request.texts) == sorted(texts(100))


ROW = workflow(
    "row",
    probe("first", "$.get('text')"),
    task("document", "note", config={"action": "save"}, documents={"seen": "$.get('first')"}),
    task("workflow", "child", inputs={"text": "$.get('text')"}, outputs={"second": "$['second']"}),
    compute("join", {"both": "[$.(first), $.(second)]"}),
    outputs=["both"],
)
CHILD = workflow("child", probe("second", "$.get('text') + '!'"), outputs=["second"])


async def test_a_workflow_row_that_fails_keeps_its_paid_steps_for_the_retry(batches, outside):
    batches.put("a.jsonl", texts(3))
    outside.failing = {"row 1!"}
    run = await batches.run(ROW, CHILD, batch(workflow="row"))
    assert "the service refused row 1!" in batches.lines()[1]["error"]
    outside.failing = set()

    run = await batches.mill.runs.resume(run.id)

    assert [line["output"] for line in batches.lines()] == [{"both": [row, f"{row}!"]} for row in texts(3)]
    assert [key for key, times in outside.calls.items() if times > 1] == ["row 1!"]
    assert (run.usage[0].calls, await batches.mill.documents.count()) == (6, 3)


@pytest.mark.parametrize("only_new", [False, True])
@pytest.mark.one_machine("it cuts off SQLite's commits one by one")
async def test_a_batch_killed_at_any_commit_gives_each_row_once(batches, outside, only_new):
    await install(batches.mill, ROW, CHILD, batch(workflow="row", concurrency=2, to="$.get('to')", only_new=only_new))
    after, commits = 0, 1
    while after <= commits:
        (batches.folder / "in" / f"{after - 1}.jsonl").unlink(missing_ok=True)
        batches.put(f"{after}.jsonl", rows := texts(3, f"try {after}"))
        outside.calls.clear()
        async with batches.another() as dying:
            await dying.sync()
            crash = Crash(dying, after, outside)
            await crash.during(dying.run("w", {"to": f"{after}/out.jsonl"}))
        for run in await batches.mill.runs.unfinished():
            await batches.mill.runs.resume(run.id)
        if after:
            assert [file.name for file in (batches.folder / str(after)).iterdir()] == ["out.jsonl"]
            assert [line["output"]["both"][0] for line in batches.lines(f"{after}/out.jsonl")] == rows
            assert await batches.mill.documents.count({"value": {"$in": rows}}) == 3
            assert (outside.calls - Counter(outside.calls.keys())).total() <= 2
        after, commits = after + 1, crash.commits + (crash.commits == after)
    assert after > 15


async def test_cancelling_a_batch_stops_its_rows_and_their_children(batches, outside):
    batches.put("a.jsonl", texts(50))
    outside.hanging = {"row 5!"}
    await install(batches.mill, ROW, CHILD, batch(workflow="row", concurrency=1))
    active = await batches.mill.start("w")
    while "row 5!" not in outside.in_flight:
        await asyncio.sleep(0.01)

    run = await batches.mill.runs.cancel(active.run.id)

    assert (run.state, outside.in_flight, batches.mill.engine.active) == (State.CANCELLED, set(), {})
    outside.hanging = set()
    await batches.mill.runs.resume(run.id)
    assert [key for key, times in outside.calls.items() if times > 1] == ["row 5!"]
