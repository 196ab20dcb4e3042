import asyncio

import pytest

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.core.problem import FlowmillError, NotFound
from flowmill.core.run import State, run_folder
from tests.support.definitions import agent, compute, install, task, workflow
from tests.support.run_samples import FLOW, KEY, MANY


@pytest.fixture
def ops(mill):
    return Operations(mill)


async def ran(ops, definition, inputs=None, name=None):
    await install(ops.mill, definition)
    return (await ops.runs.start(name or next(iter(definition.values()))["name"], inputs))["id"]


async def tried(ops, run, source, task=None, moment="after", **options):
    return (await ops.steps.evaluate(run, source, task=task, moment=moment, **options))["value"]


async def test_a_large_run_first_comes_without_its_items_and_then_with_their_sums(ops):
    run = await ran(ops, MANY, {"from": -15_000, "to": 100})
    first = await ops.steps.list(run, quick=True)
    assert (first["partial"], [step["path"] for step in first["steps"]]) == (True, ["invert", "count"])

    loop, items, _ = (await ops.steps.list(run))["steps"]
    assert (loop["items"], items["path"], items["within"]) == (15_100, "invert[*]", ["invert"])
    assert items["states"] == {"success": 15_099, "warning": 1}
    assert not (await ops.steps.list(run, quick=True))["partial"]


async def test_items_come_by_the_page_with_troubles_first(ops):
    run = await ran(ops, MANY, {"from": -12, "to": 2})
    page = await ops.steps.items(run, "invert[*]", limit=2)
    assert ([item["path"] for item in page["items"]], page["total"]) == (["invert[12]", "invert[0]"], 14)
    assert (await ops.steps.items(run, "invert[*]", state=State.SUCCESS, start=12))["items"][0]["path"] == "invert[13]"
    [attempt] = await ops.steps.attempts(run, "invert[12]")
    assert "divides by zero" in attempt["error"]["cause"]
    with pytest.raises(NotFound, match="has no task"):
        await ops.steps.attempts(run, "invert[99]")


async def test_a_restart_adds_to_what_was_read_before(ops):
    run = await ran(ops, workflow("broken", compute("divide", {"n": "1 / 0"})))
    assert (await ops.steps.list(run))["steps"][0]["attempts"] == 1
    await ops.runs.resume(run)
    assert [each["attempt"] for each in await ops.steps.attempts(run, "divide")] == [1, 2]


async def test_a_log_can_be_narrowed_to_a_run_with_its_children_or_to_a_task(ops):
    other = await ran(ops, MANY, {"from": -10, "to": 1})
    run = await ran(ops, agent("outer", {"name": "many"}), {"from": -1, "to": 1})

    async def paths(**where):
        return [line["path"] for line in (await ops.runs.search_logs(**where))["lines"]]

    assert await paths(run=run) == ["invert[1]"]
    assert await paths(run=other, task="invert") == await paths(run=other, task="invert[10]") == ["invert[10]"]
    assert await paths(run=other, task="inv") == await paths(run=other, task="i*") == []


async def test_an_expression_sees_the_state_before_or_after_a_task_or_an_item(ops):
    run = await ran(ops, MANY, {"from": 1, "to": 3})
    assert await tried(ops, run, "$.get('inverses')", "invert", "before") is None
    assert await tried(ops, run, "$.get('inverses')", "invert") == [1, 0.5]
    assert await tried(ops, run, "[$['n'], $.run['index']]", "invert[1]", "before") == [2, 1]
    assert await tried(ops, run, "{{ count + 1 }}", language="pebble") == "3"
    assert await tried(ops, run, "sorted($)", moment="before") == ["from", "to"]


async def test_a_branch_does_not_see_its_sibling(ops):
    branches = [compute("left", {"a": "1"}), compute("right", {"b": "2"})]
    run = await ran(ops, workflow("both", task("group", "split", tasks=branches, config={"concurrency": 2})))
    assert await tried(ops, run, "$", "split/right") == {"b": 2}
    assert await tried(ops, run, "$", "split") == {"a": 1, "b": 2}


async def test_trying_an_expression_runs_no_task(ops):
    save = task("document", "save", config={"action": "save"}, documents={"note": "1"})
    await install(ops.mill, workflow("later", task("wait", "ask", config={"resume": True}), save))
    run = (await ops.runs.start("later", {"n": 1}, wait=False))["id"]
    while not await ops.runs.waits(run):
        await asyncio.sleep(0.01)
    before = await ops.mill.store.runs.entries(run)
    assert await tried(ops, run, "$['n']") == 1
    assert await ops.mill.store.runs.entries(run) == before
    assert await ops.documents.collections() == []


async def test_a_flows_template_sees_what_had_ended(ops):
    run = await ran(ops, FLOW, name="demo/greet")
    assert await tried(ops, run, "{{ outputs.first.value }}, {{ inputs.who }}", "first") == "Hello Ada, Ada"
    assert await tried(ops, run, "{{ outputs.first is defined }}", "first", "before") == "false"
    for source in ("{{ secret('API_KEY') }}", "{{ kv('a') }}", "{{ read('a') }}", "{{ envs }}"):
        with pytest.raises(FlowmillError):
            await tried(ops, run, source)


async def test_no_expression_reaches_a_secret_or_a_setting(tmp_path):
    async with Flowmill(tmp_path / "home", environ={}, namespaces={"shop": {"context": {"plan": "hush"}}}) as mill:
        ops = Operations(mill)
        await ops.secrets.set("API_KEY", KEY)
        each = {"name": "reversed", "value": "[$['key']]", "expr": "$[::-1]"}
        inputs = {"backwards": "$['given'][::-1]", "loud": "$['plan'].upper()", "n": "1"}
        tasks = compute("read", {"key": "$API_KEY"}), compute("turn", {"one": "1"}, foreach=each)
        run = await ran(ops, workflow("private", *tasks, inputs=inputs, namespace="shop"), {"given": KEY})

        state = await tried(ops, run, "$", "turn[0]", "before")
        assert state == dict.fromkeys(["given", "backwards", "loud", "key", "reversed"], "***") | {"n": "***"}
        assert await tried(ops, run, "$['key'][::-1]") == "***"
        with pytest.raises(FlowmillError, match="is a secret"):
            await tried(ops, run, "$API_KEY")


async def test_a_preview_is_only_the_start_of_a_file(ops):
    run = await ran(ops, MANY, {"from": 1, "to": 2})
    (folder := run_folder(ops.mill.settings.home, run)).mkdir(parents=True)
    files = {"a.csv": b"\xef\xbb\xbfn\r\n" + b"x\r\n" * 99, "b.jsonl": b"{oops", "c.txt": b"a" * 99_999, "d": b"\0"}
    for name, data in files.items():
        (folder / name).write_bytes(data)
    rows, broken, text, other = [await ops.files.preview(run, name) for name in files]
    assert (rows["rows"], rows["cut"]) == ([{"n": "x"}] * 50, True)
    assert (broken["text"], len(text["text"]), other["kind"]) == ("{oops", 50_000, "other")
    with pytest.raises(NotFound):
        await ops.files.preview(run, "../../flowmill.db")
