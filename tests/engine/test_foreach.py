import pytest

from flowmill import State
from flowmill.stores.runs import RunFilter
from tests.support.definitions import agent, compute, install, workflow
from tests.support.probe import probe


def each(count, **keys):
    return {"name": "n", "expr": "$", "value": f"list(range({count}))", **keys}


async def test_p1_output_i_belongs_to_input_i_though_later_items_answer_first(mill, outside):
    outside.delay = lambda n: (20 - n) * 0.002
    await install(mill, workflow("w", probe("echo", "$.get('n')", foreach=each(20, concurrent=20)), outputs=["echo"]))

    assert (await mill.run("w")).outputs["echo"] == list(range(20))
    assert outside.peak == 20


async def test_p2_a_tolerated_item_holds_its_place_and_is_recorded(mill, outside):
    outside.failing = {132}
    outputs = {"echo": "$.get('echo')", "rows": "[$.get('echo')] * 2"}
    loop = probe("echo", "$.get('n')", outputs, foreach=each(150, concurrent=True), continue_on_error=True)
    await install(mill, workflow("w", loop, outputs=["echo", "rows"]))

    run = await mill.run("w")

    assert run.state is State.WARNING
    assert run.outputs["echo"] == [None if n == 132 else n for n in range(150)]
    assert run.outputs["rows"] == [n for n in range(150) for _ in "ab" if n != 132]
    failed = [(record.path, record.error.code) for record in await mill.runs.tasks(run.id) if record.error]
    assert failed == [("echo[132]", "refused")]


async def test_p2_a_failed_item_is_named_and_what_was_paid_for_is_kept(mill, outside):
    outside.failing = {132}
    await install(mill, workflow("w", probe("echo", "$.get('n')", foreach=each(150, concurrent=4)), outputs=["echo"]))

    run = await mill.run("w")

    assert run.state is State.FAILED
    assert run.error.cause == "task 'echo[132]' failed: the service refused 132"
    kept = {r.outputs["echo"] for r in await mill.runs.tasks(run.id) if r.state is State.SUCCESS}
    assert kept == set(outside.calls) - {132}
    assert 149 not in outside.calls

    outside.failing = set()
    assert (await mill.runs.resume(run.id)).outputs["echo"] == list(range(150))
    assert {n for n, times in outside.calls.items() if times > 1} == {132}


@pytest.mark.one_machine("it measures the SQLite file")
async def test_p3_stored_bytes_grow_with_the_items_and_calls_in_flight_are_bounded(mill, outside):
    loop = probe("echo", "$.get('n')", {"echo": "str($.get('echo')).rjust(1000)"})
    loop["inputs"]["shared"] = "$.get('big')"
    loop["foreach"] = {"name": "n", "value": "list(range($.get('count')))", "concurrent": True}
    await install(mill, workflow("w", loop, outputs={"count": "len($.get('echo'))"}))
    sizes = []
    for count in (1000, 10_000):
        run = await mill.run("w", {"count": count, "big": "x" * 1_000_000})
        assert run.outputs["count"] == count
        sizes.append(sum(map(len, await mill.store.runs.entries(run.id))))

    assert sizes[1] < 11 * sizes[0] < 15_000_000
    assert sum(file.stat().st_size for file in mill.settings.home.glob("flowmill.db*")) < 40_000_000
    assert outside.peak == mill.settings.foreach_concurrency


async def test_items_run_one_at_a_time_unless_told_otherwise(mill, outside):
    await install(mill, workflow("w", probe("echo", "$.get('n')", foreach=each(5, limit=3)), outputs=["echo"]))

    assert (await mill.run("w")).outputs["echo"] == [0, 1, 2]
    assert outside.peak == 1


async def test_lists_are_spliced_but_a_bare_dollar_is_not(mill, outside):
    outputs = {"whole": "$", "flat": "[$.get('echo'), 0]", "nested": "[[$.get('echo')]]"}
    await install(mill, workflow("w", probe("p", "$.get('n')", outputs, foreach=each(2)), outputs=list(outputs)))

    run = await mill.run("w")

    assert run.outputs["whole"] == [{"echo": 0}, {"echo": 1}]
    assert run.outputs["flat"] == [0, 0, 1, 0]
    assert run.outputs["nested"] == [[0], [1]]


async def test_an_item_sees_a_copy_of_the_state_and_leaks_nothing(mill):
    loop = {"name": "n", "value": "$.get('rows')", "expr": "$.get('id')"}
    double = compute("double", {"all": "$.(n) * $.(factor)"}, inputs={"factor": "2"}, foreach=loop)
    await install(mill, workflow("w", double, outputs=["all", "n", "factor"]))

    run = await mill.run("w", {"rows": [{"id": 1}, {"id": 4}]})

    assert (run.outputs["all"], run.outputs["n"], run.outputs["factor"]) == ([2, 8], None, None)
    assert (await mill.run("w", {"rows": None})).outputs["all"] == []
    assert "gave a str, not a list" in (await mill.run("w", {"rows": "abc"})).error.cause


@pytest.mark.one_machine("it measures the SQLite file")
async def test_p3_the_children_of_a_looping_agent_share_its_large_state(mill):
    step = {"name": "one", "foreach": {"name": "row", "value": "$.get('rows')"}, "outputs": {"sizes": "$['size']"}}
    await install(mill, workflow("one", compute("t", {"size": "len($.(rows))"}), outputs=["size"]), agent("a", step))
    rows = [str(n).rjust(200) for n in range(500)]

    run = await mill.run("a", {"rows": rows})

    assert run.outputs["sizes"] == [500] * 500
    assert sum(file.stat().st_size for file in mill.settings.home.glob("flowmill.db*")) < 10_000_000
    (child,) = await mill.runs.find(RunFilter(parent=run.id), limit=1)
    assert (await mill.runs.get(child.id, whole=True)).inputs["rows"] == rows
