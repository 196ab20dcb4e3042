import asyncio
import math
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from flowmill import Flowmill, FlowmillError
from flowmill.app.operations import Operations
from flowmill.core.run import run_folder
from flowmill.files.source import draft_name
from flowmill.formats.workflow import references
from flowmill.stores.runs import RunFilter
from tests.support.definitions import agent, compute, install, task, workflow
from tests.support.flows import flow_text, save, until
from tests.support.probe import probe

LOOP = probe("b", "$.get('n')", foreach={"name": "n", "value": "[1, 2]"})
THREE = workflow("w", probe("a"), LOOP, probe("c"), inputs={"at": "datetime.now()"}, outputs=["a", "b", "c", "at"])


@pytest.fixture
async def runs(mill, outside):
    await install(mill, THREE)
    return Operations(mill).runs


async def acting(mill, role, **limits):
    await mill.users.save(role, role)
    return Operations(mill, await mill.users.authenticate((await mill.users.issue(role, **limits))[1])).runs


async def test_one_idempotency_key_starts_one_run_in_whichever_process(mill, runs, outside):
    async with Flowmill(home=mill.settings.home, environ={}) as other:
        doors = [runs, runs, Operations(other).runs]
        answers = await asyncio.gather(*(door.start("w", {"x": 1}, idempotency_key="k") for door in doors))
    answers.append(await runs.start("w", {"x": 1}, idempotency_key="k"))

    assert all(answer == answers[0] for answer in answers)
    assert outside.calls["a"] == 1
    with pytest.raises(FlowmillError, match="sent with another request"):
        await runs.start("w", {"x": 2}, idempotency_key="k")


async def test_a_repeated_key_gives_a_flow_s_run_though_its_inputs_have_types_and_defaults(mill, runs):
    text = """
        inputs: [{id: day, type: DATE}, {id: at, type: DATETIME, defaults: "{{ now() }}"}]
        tasks: [{id: say, type: core.log.Log, message: hello}]
    """
    name = await save(mill, flow_text(text))
    first, second = [await runs.start(name, {"day": "2030-01-01"}, idempotency_key="k") for _ in range(2)]

    assert first["id"] == second["id"]
    with pytest.raises(FlowmillError, match="sent with another request"):
        await runs.start(name, {"day": "2030-01-02"}, idempotency_key="k")


async def test_a_limited_token_cannot_end_its_own_flow_s_pause(mill):
    name = await save(mill, flow_text("tasks: [{id: check, type: core.flow.Pause}]"))
    await mill.users.save("shop", "runner")
    _, secret = await mill.users.issue("shop", workflows=[name])
    outsider = Operations(mill, await mill.users.authenticate(secret)).executions
    run_id = (await outsider.start(name, {}))["id"]
    await until(mill, run_id, ["PAUSED"])

    with pytest.raises(FlowmillError, match="token-limited"):
        await outsider.resume(run_id, {})
    await Operations(mill).executions.resume(run_id, {})
    await until(mill, run_id, ["SUCCESS"])


async def test_a_server_does_not_read_the_project_for_each_look_at_a_run_under_way(mill, runs, outside, monkeypatch):
    outside.hanging = {"a"}
    run = await runs.start("w", wait=False)
    mill.serving, mill._next_sync = True, math.inf
    monkeypatch.setattr(mill, "sync", None)
    assert (await runs.get(run["id"]))["edited"] == []


async def test_a_failed_run_is_shown_though_its_definition_no_longer_reads(mill, runs, outside, monkeypatch):
    outside.failing = {"c"}
    run = await runs.start("w")
    monkeypatch.setattr("flowmill.app.reports.references", lambda found: references(replace(found, source="{")))
    assert (await runs.get(run["id"]))["state"] == "failed"


async def test_a_file_that_a_kill_left_half_written_is_not_among_the_run_s(mill, runs):
    run = await runs.start("w")
    (folder := run_folder(mill.settings.home, run["id"])).mkdir(parents=True)
    for name in ("results.jsonl", draft_name()):
        (folder / name).touch()
    assert [file["path"] for file in await Operations(mill).files.list(run["id"])] == ["results.jsonl"]


async def test_a_replay_from_a_task_takes_over_what_came_before_it(runs, outside):
    first = await runs.start("w")

    partial = await runs.replay(first["id"], task="c")
    assert outside.calls == {"a": 1, 1: 1, 2: 1, "c": 2}
    whole = await runs.replay(first["id"])

    assert partial["id"] != first["id"]
    assert partial["outputs"] == first["outputs"] != whole["outputs"]
    assert [run["usage"][0]["calls"] for run in (first, partial, whole)] == [4, 1, 4]
    with pytest.raises(FlowmillError, match="has no task 'd'"):
        await runs.replay(first["id"], task="d")


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_following_gives_every_task_and_then_the_run(mill, runs, outside, elsewhere):
    outside.delay = lambda key: 0.02
    run = await runs.start("w", wait=False)
    async with Flowmill(home=mill.settings.home, environ={}) as other:
        events = [event async for event in (Operations(other).runs if elsewhere else runs).follow(run["id"])]

    ended = [event["task"]["path"] for event in events if event.get("task", {}).get("state") == "success"]
    assert sorted(ended) == ["a", "b", "b[0]", "b[1]", "c"]
    assert events[-1]["run"]["outputs"]["c"] == "c"
    assert any(event["type"] == "progress" for event in events) != elsewhere


async def test_runs_are_paged_and_filtered_by_time(runs):
    ids = [(await runs.start("w"))["id"] for _ in range(5)]
    first = await runs.list(limit=3)
    second = await runs.list(limit=3, before=first["next"])
    now = datetime.now(UTC)

    assert [run["id"] for run in first["runs"] + second["runs"]] == ids[::-1]
    assert second["next"] is None
    assert len((await runs.list(since=now - timedelta(hours=1), until=now))["runs"]) == 5
    assert (await runs.list(since=now))["runs"] == (await runs.list(until=now - timedelta(hours=1)))["runs"] == []


async def test_log_search_takes_words_and_never_operators(runs, outside):
    outside.failing = {"c"}
    run = await runs.start("w")

    for words in ("REFUSED service", "'c' failed:", '"refused'):
        assert [line["run"] for line in (await runs.search_logs(words, level="warning"))["lines"]] == [run["id"]]
    for words in ("refused OR nothing", "nothing*", "NEAR(", "\0x"):
        assert (await runs.search_logs(words))["lines"] == []


async def test_a_limited_token_runs_its_workflows_and_sees_only_its_own_runs(mill, runs):
    await install(mill, workflow("other", compute("t", {})))
    one, two = [await acting(mill, "runner", workflows=["w"]) for _ in "12"]
    mine, theirs = await one.start("w"), await two.start("w")

    assert [run["id"] for run in (await one.list())["runs"]] == [mine["id"]]
    for refused, code in [
        (one.start("other"), "token-limited"),
        (one.search_logs(), "token-limited"),
        (one.get(theirs["id"]), "unknown-run"),
        (one.replay(theirs["id"]), "unknown-run"),
    ]:
        with pytest.raises(FlowmillError, match=code):
            await refused


async def test_a_secret_in_a_result_goes_only_to_the_token_that_started_the_run(mill):
    await mill.secrets.set("BUCKET", "private-bucket")
    await install(mill, workflow("w", compute("t", {}), outputs={"bucket": "$BUCKET"}))
    runner, viewer = await acting(mill, "runner"), await acting(mill, "viewer")

    run = await runner.start("w")

    assert run["outputs"]["bucket"] == (await runner.result(run["id"]))["outputs"]["bucket"] == "private-bucket"
    assert (await viewer.result(run["id"]))["outputs"]["bucket"] == "***"
    assert (await runner.get(run["id"]))["outputs"]["bucket"] == "***"


async def test_a_limited_token_sees_neither_child_runs_nor_what_tasks_read(mill):
    await mill.secrets.set("KEY", "a-private-key")
    login = workflow("login", compute("t", {}), outputs={"header": "$KEY"})
    await install(mill, login, workflow("shop", task("workflow", "login", outputs={"header": "$['header']"})))
    runs = await acting(mill, "runner", workflows=["shop"])
    run = await runs.start("shop")
    (child,) = await mill.runs.find(RunFilter(parent=run["id"]))

    assert [(each["state"], each["outputs"]) for each in await runs.tasks(run["id"])] == [("success", {})]
    assert [each["id"] for each in (await runs.list(children=True))["runs"]] == [run["id"]]
    with pytest.raises(FlowmillError, match="unknown-run"):
        await runs.get(child.id, whole=True)


async def test_a_runner_cannot_replay_its_way_to_a_secret_that_another_sent(mill):
    await mill.secrets.set("KEY", "a-private-key")
    await install(mill, workflow("echo", compute("t", {}), outputs=["text"]))
    run = await (await acting(mill, "admin")).start("echo", {"text": "a-private-key"})
    runner = await acting(mill, "runner")

    assert (await runner.get(run["id"]))["inputs"] == {"text": "***"}
    with pytest.raises(FlowmillError, match="role-too-low"):
        await runner.replay(run["id"])


async def test_pruning_removes_whole_families_and_spares_what_is_unfinished(mill, runs, outside, monkeypatch):
    await install(mill, agent("agent", {"name": "w"}))
    outside.hanging = {"a"}
    unfinished = await runs.start("w", wait=False)
    await outside.until_in_flight()
    outside.hanging, outside.failing = set(), {"c"}
    old = await runs.start("agent", {"large": "x" * 100_000})
    folder = run_folder(mill.settings.home, old["id"])
    folder.mkdir(parents=True)
    kept = await runs.start("w")

    assert await runs.prune(days=1) == 0
    assert await runs.prune(days=0, keep=1) == 1
    assert [run.id for run in await mill.runs.find(RunFilter(children=True))] == [kept["id"], unfinished["id"]]
    assert [line["run"] for line in (await runs.search_logs("refused"))["lines"]] == [kept["id"]]
    assert not folder.exists()
    assert mill.store._database.rows("SELECT count(*) FROM blobs") == [(0,)]

    later = time.time() + 2 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert await runs.prune(days=1) == 1
