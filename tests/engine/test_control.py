"""The keys that steer tasks."""

import pytest

from flowmill.app.operations import Operations
from tests.support.control import fail, group, ran, wait
from tests.support.definitions import agent, compute, install, task, workflow
from tests.support.probe import probe

AT_ONCE = {"attempts": 3, "delay": 0}
ONE_MORE = {"n": "$.context.get('n', 0) + 1"}


async def test_a_group_shares_the_state_so_conditions_on_groups_are_a_switch(mill):
    cases = [
        group(size, compute("set", {"price": price}), compute("tax", {"total": "$.(price) * 2"}), condition=condition)
        for size, price, condition in (("small", 1, "$.(n) < 10"), ("large", 5, "$.(n) >= 10"))
    ]
    assert (await ran(mill, *cases, given={"n": 12})).outputs["state"] == {"n": 12, "price": 5, "total": 10}


async def test_a_concurrent_group_keeps_its_limit_and_its_needs(mill, outside):
    outside.delay = lambda key: 0.02
    last = probe("sum", "$.(a) + $.(b)", needs=["a", "b"])
    run = await ran(mill, group("all", last, *map(probe, "abcd"), config={"concurrency": 2}))
    assert (run.outputs["state"]["sum"], run.outputs["state"]["d"], outside.peak) == ("ab", "d", 2)


async def test_a_task_that_passes_a_value_on_does_not_undo_its_siblings_change(mill):
    sides = compute("set", {"x": "[2]"}), compute("pass", {"x": "list($.(x))"})
    assert (await ran(mill, group("g", *sides, config={"concurrency": True}), given={"x": [1]})).outputs["state"] == {
        "x": [2]
    }


async def test_a_loop_over_a_group_checks_the_conditions_within_and_joins_its_outputs(mill):
    inner = compute("each", {"parts": "$.(part) * $.(n)"}, foreach={"name": "part", "value": "[1, 10]"})
    mark = compute("mark", {"odd": "True"}, condition="$.(n) % 2")
    loop = {"name": "n", "value": "[0, 1]", "expr": "$ + 1"}
    outputs = {"rows": "{'at': $.run['index'], 'odd': $.get('odd'), 'parts': $['parts']}"}
    assert (await ran(mill, group("g", inner, mark, foreach=loop, outputs=outputs))).outputs["state"] == {
        "rows": [{"at": 0, "odd": True, "parts": [1, 10]}, {"at": 1, "odd": None, "parts": [2, 20]}]
    }


async def test_next_goes_back_and_forth_and_end_leaves_only_its_own_list(mill, outside):
    count = compute("count", ONE_MORE, next="'count' if $.(n) < 3 else 'all'")
    skipped = probe("skipped", condition="False", next="end")
    steps = group("g", skipped, count, probe("jumped"), probe("all", next="end"), probe("left"))
    run = await ran(mill, steps, probe("after"))
    assert (run.outputs["state"]["n"], list(outside.calls)) == (3, ["all", "after"])


async def test_next_that_names_no_task_or_never_ends_fails_the_run(mill, monkeypatch):
    run = await ran(mill, compute("a", {}, next="$.(to)"), compute("load", {}), given={"to": "laod"})
    assert (run.error.code, run.error.fix) == ("unknown-next", "write 'load'")
    monkeypatch.setattr("flowmill.engine.containers.MOST_VISITS", 50)
    assert (await ran(mill, compute("a", {}, next="a"))).error.code == "too-many-visits"


async def test_until_evaluates_inputs_each_round_and_a_timeout_bounds_it(mill, outside):
    page = probe("page", "f'page-{$.(n)}'", ONE_MORE, until="$.(n) == 3", interval=0, condition="$.(key) == 'page-0'")
    assert (await ran(mill, page, given={"n": 0})).outputs["state"]["n"] == 3
    assert list(outside.calls) == ["page-0", "page-1", "page-2"]
    run = await ran(mill, compute("never", {}, until="False", interval="10ms", timeout="60ms"))
    assert run.error.code == "timeout"


async def test_until_holds_for_each_item(mill):
    loop = {"name": "goal", "value": "[1, 3]"}
    run = await ran(mill, compute("count", ONE_MORE, foreach=loop, until="$.(n) == $.(goal)", interval=0))
    assert run.outputs["state"] == {"n": [1, 3]}


@pytest.mark.parametrize(("level", "calls"), [("task", 1), ("group", 3), ("workflow", 3)])
async def test_retry_runs_again_what_it_stands_on_from_the_state_as_it_was(mill, outside, level, calls):
    def mend_at_the_third(key):
        if outside.calls["flaky"] == 3:
            outside.failing.clear()
        return 0

    outside.delay = mend_at_the_third
    outside.failing.add("flaky")
    on = {each: {"retry": AT_ONCE | {"warn": True}} if each == level else {} for each in ("task", "group", "workflow")}
    steps = group("g", probe("first", outputs=ONE_MORE), probe("flaky", **on["task"]), **on["group"])
    run = await ran(mill, steps, **on["workflow"])
    assert (run.state, run.outputs["state"]["n"], outside.calls) == ("warning", 1, {"first": calls, "flaky": 3})


async def test_retries_wait_longer_each_time_up_to_max_delay(mill):
    run = await ran(mill, fail("f", retry={"attempts": 4, "delay": "10ms", "backoff": 3, "max-delay": "40ms"}))
    tries = await mill.runs.tasks(run.id)
    assert [each.state for each in tries] == ["retrying"] * 3 + ["failed"]
    policy = (await mill.catalog.plan(None, "main")).root.children[0].retry
    assert [policy.wait(failures, 0) for failures in (1, 2, 3, 4)] == pytest.approx([0.01, 0.03, 0.04, None])


@pytest.mark.parametrize("level", ["task", "group", "workflow"])
async def test_a_timeout_stops_the_work_and_then_the_handlers_run(mill, outside, level):
    outside.hanging.add("slow")
    handlers = [probe("first"), probe("second", "$.run['error']")]
    on = {each: {"timeout": 0.1, "errors": handlers} if each == level else {} for each in ("task", "group", "workflow")}
    run = await ran(mill, group("g", probe("slow", **on["task"]), **on["group"]), probe("after"), **on["workflow"])
    assert (run.state, run.error.code, outside.in_flight) == ("failed", "timeout", set())
    assert list(outside.calls)[-2:] == ["first", run.error.cause]


async def test_errors_are_told_by_task_and_to_the_next_one(mill):
    seen = {"seen": "[$.run['task'], $.run['error'], $.run['errors']]"}
    bad = fail("bad", continue_on_error=True, next="'look' if $.run['error'] else 'end'")
    run = await ran(mill, bad, fail("jumped"), compute("look", seen), compute("later", {"then": "$.run['error']"}))
    cause = "task 'bad' failed: it broke"
    assert (run.state, run.outputs["state"]) == ("warning", {"seen": ["look", cause, {"bad": cause}], "then": None})


@pytest.mark.parametrize(("leaves", "joined"), [(False, ["a", None, "c"]), (True, ["a"])])
async def test_a_failed_item_is_skipped_or_leaves_the_loop(mill, outside, leaves, joined):
    outside.failing.add("b")
    loop = {"value": "list('abc')", "stop_on_error": leaves}
    run = await ran(mill, probe("each", "$.(item)", foreach=loop, continue_on_error=True), probe("after"))
    assert (run.state, run.outputs["state"]["each"], outside.calls["after"]) == ("warning", joined, 1)


async def test_a_task_that_is_switched_off_leaves_no_trace_and_one_that_runs_labels_the_run(mill, outside):
    off = probe("off", enabled=False, labels={"off": "yes"})
    run = await ran(mill, off, group("g", compute("a", {}, labels={"step": 2}), labels={"phase": "load"}))
    assert (run.outputs["state"], outside.calls) == ({}, {})
    assert (await mill.runs.get(run.id)).labels == {"phase": "load", "step": "2"}


async def test_log_and_fail_take_text_as_it_is_unless_it_reads_the_state(mill):
    plain = task("log", "plain", config={"message": "it's 2025/10"})
    filled = task("log", "filled", config={"message": "$.fill('{n} rows')", "level": "debug"})
    run = await ran(
        mill, plain, filled, task("fail", "w", config={"message": "few", "level": "warning"}), given={"n": 3}
    )
    lines = [(line.level, line.message) for line in await mill.runs.logs(run.id)]
    assert (run.state, lines) == ("warning", [("info", "it's 2025/10"), ("debug", "3 rows"), ("warning", "few")])


async def test_a_child_may_be_an_old_revision_and_inherit_state_and_labels(mill):
    for number in (1, 2):
        await install(mill, workflow("child", compute("set", {"was": f"[{number}, $.get('x')]"}), outputs=["was"]))
    old = task("workflow", "child", config={"revision": 1, "inherit": ["state", "labels"]}, outputs={"old": "$['was']"})
    run = await ran(
        mill, old, task("workflow", "child", outputs={"new": "$['was']"}), given={"x": 7}, labels={"a": "b"}
    )
    assert run.outputs["state"] == {"x": 7, "old": [1, 7], "new": [2, None]}
    children = [await mill.runs.get(each.details["run"]) for each in await mill.runs.tasks(run.id)]
    assert [child.labels for child in children] == [{"a": "b"}, {}]
    assert (await ran(mill, task("workflow", "child", config={"revision": 3}))).error.code == "unknown-revision"


async def test_runs_started_apart_are_gathered_and_a_failed_one_fails_the_wait(mill):
    await install(mill, workflow("child", wait("nap", {"for": "60ms"}), compute("a", {"y": "6 // $.(x)"}), outputs="y"))
    start = task("workflow", "child", config={"wait": False}, foreach={"value": "$.(xs)"}, inputs={"x": "$.(item)"})
    hub = wait("hub", {"runs": "$.(ids)"}, outputs={"ys": "[run['outputs']['y'] for run in $['runs']]"})
    run = await ran(mill, start | {"outputs": {"ids": "$['run-id']"}}, hub, given={"xs": [1, 2]})
    assert run.outputs["state"]["ys"] == [6, 3]
    assert (await mill.run("main", {"xs": [1, 0]})).error.code == "awaited-run-failed"


async def test_a_batch_that_is_visited_twice_keeps_both_results(mill):
    await install(mill, workflow("row", compute("a", {})))
    files = {"files": "[*$.context.get('files', []), $['file']]"}
    batch = task("batch", "b", config={"from": [{"x": 1}], "workflow": "row"}, outputs=files)
    run = await ran(mill, batch | {"next": "len($.(files)) < 2 and 'b'"})
    assert len(set(run.outputs["state"]["files"])) == 2


async def test_the_scripts_of_a_group_may_share_a_folder(mill):
    def shell(name, source):
        return task("script", name, config={"language": "shell", "source": source})

    scripts = shell("write", "echo hi > note"), shell("read", "test -f note")
    assert (await ran(mill, group("g", *scripts, config={"shared-folder": True}))).state == "success"
    assert (await ran(mill, group("g", *scripts))).state == "failed"


async def test_an_agents_steps_take_the_same_keys(mill, outside):
    outside.failing.add("call")
    steps = {"name": "one", "retry": AT_ONCE, "continue_on_error": True, "next": "end"}, {"name": "two"}
    await install(mill, workflow("one", probe("call")), workflow("two", probe("other")), agent("desk", *steps))
    assert ((await mill.run("desk")).state, outside.calls) == ("warning", {"call": 3})


async def test_a_restart_and_a_replay_go_on_from_a_nested_task(mill, outside):
    outside.failing.add("c")
    inner = group("inner", probe("b"), probe("c"), probe("side"), config={"concurrency": 1})
    run = await ran(mill, group("outer", probe("a"), inner), probe("d"), keep={"d": None})
    outside.failing.clear()
    restarted = await mill.runs.resume(run.id)
    assert (restarted.state, outside.calls) == ("success", {"a": 1, "b": 1, "c": 2, "side": 1, "d": 1})
    outside.calls.clear()
    replayed = await (await mill.engine.replay(run.id, "outer/inner/side")).result()
    assert (replayed.outputs, outside.calls) == (restarted.outputs, {"side": 1, "d": 1})


async def test_magnus_a_loop_over_records_with_a_go_to_and_a_parameter_of_the_workflows_own(mill, outside):
    """Each region is exported page by page. An empty one is passed over, and a broken one skipped."""
    outside.failing.add("west-1")
    body = [
        compute("start", {"page": 0}, next="'more' if $.(region)['pages'] else 'end'"),
        compute("more", {"page": "$.(page) + 1"}),
        probe("export", "f\"{$.(region)['name']}-{$.(page)}\"", next="$.(page) < $.(region)['pages'] and 'more'"),
    ]
    loop = {"name": "region", "value": "$.(regions)"}
    regions = [{"name": name, "pages": pages} for name, pages in (("north", 2), ("east", 0), ("west", 2), ("south", 1))]
    each = group("regions", *body, foreach=loop, continue_on_error=True, outputs={"pages": "$['page']"})
    total = compute("total", {"exported": "$.(exported) + sum(n or 0 for n in $.(pages))"})
    run = await ran(mill, each, total, context={"regions": regions}, keep={"exported": 0})
    assert list(outside.calls) == ["north-1", "north-2", "west-1", "south-1"]
    assert (run.state, run.outputs["state"]["pages"]) == ("warning", [2, 0, None, 1])
    assert (await mill.run("main")).outputs["state"]["exported"] == 6


async def test_opendatadsl_a_phase_is_retried_and_then_the_process_is_rescheduled(mill, outside):

    def mend_at_the_third(key):
        if outside.calls["parse"] == 3:
            outside.failing.clear()
        return 0

    outside.failing, outside.delay = {"parse"}, mend_at_the_third
    retry = {"attempts": 2, "delay": 0, "reschedule": "100ms", "max-runs": 3}
    extract = group("extract", probe("download"), probe("parse"), retry=retry, errors=[probe("alert")])
    first = await ran(mill, extract, group("load", probe("store")), given={"day": "Monday"})
    assert first.state == "retried"
    later, _ = await mill.runs.find()
    await Operations(mill).runs.result(later.id)
    second = await mill.runs.get(later.id)
    assert (second.state, second.inputs, second.labels) == ("success", first.inputs, {"system.retryOf": first.id})
    assert second.started >= first.finished + 0.05
    assert outside.calls == {"download": 3, "parse": 3, "alert": 1, "store": 1}


@pytest.mark.parametrize("fails", [False, True])
async def test_finally_runs_once_after_the_last_try_and_sees_how_it_went(mill, fails):
    work = fail("work") if fails else compute("work", {"made": "1"})
    tidy = compute("tidy", ONE_MORE | {"seen": "[$.context.get('made'), bool($.run['error'])]"})
    run = await ran(mill, work | {"retry": AT_ONCE, "finally": [tidy], "continue_on_error": True})
    assert (run.outputs["state"]["n"], run.outputs["state"]["seen"]) == (1, [None, True] if fails else [1, False])


async def test_a_failure_in_finally_fails_what_went_well(mill):
    run = await ran(mill, compute("work", {"made": "1"}, **{"finally": [fail("tidy")]}))
    assert "task 'work!!1/tidy' failed" in run.error.cause
