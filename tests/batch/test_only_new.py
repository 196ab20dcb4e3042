import asyncio

import pytest

from flowmill import State
from flowmill.app.operations import Operations
from flowmill.batch.claims import Leftover
from flowmill.batch.destination import Writer
from flowmill.core.problem import FlowmillError
from tests.batch.test_direct import refusing
from tests.support.batches import batch, text_of, texts
from tests.support.definitions import ask, install, workflow


def outputs(batches, pattern="out*.jsonl"):
    lines = [line for file in batches.folder.glob(pattern) for line in batches.lines(file)]
    return sorted(line["output"] for line in lines if line["error"] is None)


async def test_each_run_takes_what_has_arrived_and_overwrites_no_result(batches):
    batches.put("a.jsonl", texts(2, "a"))
    await batches.run(batch(only_new=True))
    assert (await batches.run()).outputs["result"]["file"] is None
    batches.put("b.jsonl", texts(2, "b"))

    await batches.run()

    assert batches.asked() == ["a 0", "a 1", "b 0", "b 1"]
    assert outputs(batches) == ["A 0", "A 1", "B 0", "B 1"]


async def test_results_under_the_input_prefix_are_not_read_back(batches):
    batches.put("a.jsonl", texts(2))

    for _ in range(3):
        await batches.run(batch(only_new=True, to="in/results/"))

    assert batches.asked() == texts(2)


async def test_runs_that_overlap_share_no_row(batches):
    batches.provider.delay = 0.1
    await install(batches.mill, batch(only_new=True))
    async with batches.another() as other:
        started = []
        for number, mill in enumerate([batches.mill, other] * 2):
            batches.put(f"{number}.jsonl", texts(3, str(number)))
            started += await asyncio.gather(mill.start("w"), batches.mill.start("w"))
        await asyncio.gather(*(active.result() for active in started))

    assert outputs(batches) == batches.asked() == [f"{file} {row}" for file in range(4) for row in range(3)]


async def test_a_failed_row_stays_new_for_three_runs_and_is_then_given_up(batches):
    batches.put("a.jsonl", texts(3))
    batches.provider.reply = refusing("row 1")

    states = [(await batches.run(batch(only_new=True))).state for _ in range(4)]

    assert states == [State.WARNING, State.FAILED, State.FAILED, State.SUCCESS]
    assert batches.asked() == ["row 0", "row 1", "row 1", "row 1", "row 2"]
    (claim,) = await batches.mill.store.batches.claims("w/rows")
    left = Leftover.decoded(claim.body)
    assert (left.done, list(left.given_up), left.is_open) == (2, [1], False)


async def test_resuming_a_run_with_failed_rows_adds_a_file_beside_its_first(batches):
    batches.put("a.jsonl", texts(3))
    batches.provider.reply = refusing("row 1")
    run = await batches.run(batch(only_new=True))
    batches.provider.reply = refusing()

    await batches.mill.runs.resume(run.id)
    await batches.run()

    assert outputs(batches) == texts(3, "ROW")


async def test_the_next_run_takes_over_what_a_stopped_one_paid_for(batches):
    batches.put("a.jsonl", texts(10))
    batches.provider.reply = refusing(*texts(10)[6:], status=402)
    stopped = await batches.run(batch(only_new=True, concurrency=1))
    batches.asked()
    batches.provider.reply = refusing()
    batches.put("0.jsonl", ["earlier"])

    await batches.run()
    await batches.mill.runs.resume(stopped.id)

    assert batches.asked() == ["earlier", *texts(10)[6:]]
    assert outputs(batches) == ["EARLIER", *texts(10, "ROW")]


async def test_rows_past_a_limit_stay_new(batches):
    batches.put("a.jsonl", texts(3, "a"))
    batches.put("b.jsonl", texts(2, "b"))

    totals = [(await batches.run(batch(only_new=True, limit=2))).outputs["result"]["total"] for _ in range(4)]

    assert totals == [2, 2, 1, 0]
    assert outputs(batches) == texts(3, "A") + texts(2, "B")


async def test_rows_beyond_the_budget_stay_new_however_often(batches):
    batches.put("a.jsonl", texts(20))
    runs = [await batches.run(batch(only_new=True, budget=0.00002, max_tokens=5))]
    assert (runs[0].error.code, batches.lines()[-1]["error"]) == ("over-budget", "budget")

    while runs[-1].error and len(runs) < 20:
        runs.append(await batches.run())

    assert len(runs) > 3
    assert outputs(batches) == sorted(texts(20, "ROW"))
    assert all(run.usage[0].cost <= 0.00002 for run in runs)


async def test_an_outage_gives_up_no_row(batches):
    batches.put("a.jsonl", texts(3))
    batches.provider.reply = refusing(*texts(3), status=503)
    runs = [await batches.run(batch(only_new=True)) for _ in range(4)]
    batches.provider.reply = refusing()

    await batches.run()

    assert [run.state for run in runs] == [State.FAILED] * 4
    assert [line["output"] for line in batches.lines()] == texts(3, "ROW")


async def test_a_file_whose_rows_all_fail_does_not_hold_up_the_next_for_ever(batches):
    batches.put("a.jsonl", texts(110))
    batches.put("b.jsonl", ["good"])
    batches.provider.reply = refusing(*texts(110))

    for _ in range(7):
        last = await batches.run(batch(only_new=True, concurrency=1))

    assert (outputs(batches), last.outputs["result"]["total"]) == (["GOOD"], 0)
    assert len(batches.asked()) == 3 * 110 + 1


async def test_paid_answers_outlive_a_limit_and_a_changed_file_but_not_a_changed_prompt(batches):
    for prompt, asked in (("label", 5), ("other", 9)):
        batches.put("a.jsonl", rows := texts(8, prompt))
        batches.provider.reply = refusing(*rows[4:], status=402)
        await batches.run(batch(only_new=prompt, concurrency=1))
        batches.asked()
        batches.provider.reply = refusing()
        batches.put("a.jsonl", [*rows, f"{prompt} added"])
        await install(batches.mill, {"prompt": {"name": "other", "instruction": "Other words."}})

        for limit in (2, 100):
            await batches.run(batch(only_new=prompt, limit=limit, prompt=prompt))

        assert len(batches.asked()) == asked


async def test_a_row_that_failed_half_way_keeps_its_paid_steps_for_the_next_run(batches):
    steps = [ask(name, {"text": f"$.get('row') + ' {name}'"}) for name in ("one", "two")]
    batches.put("a.jsonl", ["a"])
    batches.provider.reply = refusing("a two")
    await batches.run(workflow("row", *steps), batch({"row": "$['text']"}, workflow="row", only_new=True))
    batches.provider.reply = refusing()

    assert (await batches.run()).state is State.SUCCESS
    assert [text_of(request) for request in batches.provider.chats] == ["a one", "a two", "a two"]


async def test_rows_that_were_given_up_can_be_retried_alone(batches):
    batches.put("a.jsonl", texts(3))
    batches.provider.reply = refusing("row 1")
    for _ in range(3):
        await batches.run(batch(only_new=True))
    batches.provider.reply, operations = refusing(), Operations(batches.mill).batches
    batches.asked()

    assert [await operations.retry_given_up("w/rows") for _ in range(2)] == [1, 0]
    await batches.run()

    assert batches.asked() == ["row 1"]
    (record,) = await operations.records()
    assert (record["done"], record["given_up"], record["open_files"]) == (3, 0, 0)


@pytest.mark.parametrize("lands", [True, False])
@pytest.mark.parametrize("order", [("next", "resume"), ("resume", "next")])
async def test_a_result_is_written_once_though_its_run_failed_before_noting_it(batches, monkeypatch, lands, order):
    batches.put("a.jsonl", texts(2, "a"))
    write = Writer.write

    async def unanswered(*arguments):
        if lands:
            await write(*arguments)
        raise FlowmillError("lost", "the reply was lost")

    with monkeypatch.context() as patch:
        patch.setattr(Writer, "write", unanswered)
        failed = await batches.run(batch(only_new=True))
    batches.put("b.jsonl", texts(1, "b"))

    for step in order:
        run = await (batches.run() if step == "next" else batches.mill.runs.resume(failed.id))
        assert run.state is State.SUCCESS

    assert (outputs(batches), batches.asked()) == (["A 0", "A 1", "B 0"], ["a 0", "a 1", "b 0"])


async def test_an_error_of_the_built_in_agent_points_at_its_own_step(batches):
    batches.put("a.jsonl", texts(1))

    run = await batches.mill.run("s3-batch-inference", {"from": "in/", "mode": "slow"})

    assert run.error.at.file.endswith("s3-batch-inference.yml")
    assert "`mode`" in run.error.cause and "task 'batch'" not in run.error.cause
