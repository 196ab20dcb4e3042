import asyncio
import sqlite3
from contextlib import closing
from datetime import datetime
from itertools import pairwise

import pytest

from flowmill import Flowmill
from flowmill.core.run import LOCAL
from flowmill.triggers.scheduler import Scheduler
from tests.support.definitions import agent, compute, install, workflow
from tests.support.probe import probe
from tests.support.schedules import SLOT, Rig, ticking


@pytest.fixture
def rig(rig):
    rig.clock.set("2030-01-01T00:00:00Z")
    return rig


async def release(rig):
    """Ends the runs that hang."""
    rig.outside.hanging.clear()
    for run_id in list(rig.mill.engine.active):
        await rig.mill.engine.cancel(run_id)
    await rig.settle()


@pytest.mark.parametrize(
    ("day", "early", "nine"),
    [
        ("03-30", ["03-30T01:30:00+00:00", "03-31T02:00:00+01:00", "04-01T01:30:00+01:00"], ["+00", "+01", "+01"]),
        ("10-26", ["10-26T01:30:00+01:00", "10-27T01:30:00+01:00", "10-28T01:30:00+00:00"], ["+01", "+00", "+00"]),
    ],
)
async def test_p13_daily_jobs_fire_once_a_day_when_the_clocks_change(rig, day, early, nine):
    rig.clock.set(f"2030-{day}T00:00:00Z")
    at_nine = ticking(name="nine", cron="0 9 * * *")
    at_nine["workflow"]["timezone"] = "Europe/London"
    await install(rig.mill, ticking(cron="30 1 * * *", timezone="Europe/London"), at_nine)
    async with rig.firing():
        await rig.step(1800, times=3 * 48 - 2)
    assert [run.outputs["slot"][5:] for run in await rig.runs()] == early
    assert [run.outputs["slot"][11:22] for run in await rig.runs("nine")] == [f"09:00:00{each}" for each in nine]


async def test_a_slot_fires_at_its_time_and_not_before(rig):
    await install(rig.mill, ticking())
    async with rig.firing():
        await rig.step(59.999)
        assert await rig.slots() == []
        await rig.step(0.001)
        assert await rig.slots() == ["00:01"]


async def test_an_agents_job_starts_its_target_with_its_context_and_its_workflows_know_the_slot(rig):
    job = {"name": "j", "cron": "@hourly", "type": "agent", "target": "worker", "context": {"n": 7}}
    step = {"name": "w", "outputs": {"seen": "$.get('seen')"}}
    seen = workflow("w", compute("one", {}), outputs={"seen": f"[$.get('n'), {SLOT}, $.run.get('schedule')]"})
    await install(rig.mill, seen, agent("worker", step), agent("boss", step, status="active", jobs=[job]))
    async with rig.firing():
        await rig.step(3600)
    [run] = await rig.runs("worker")
    assert (run.outputs["seen"], await rig.runs("boss")) == ([7, "2030-01-01T01:00:00+00:00", "boss/j"], [])
    assert run.origin != LOCAL


async def test_intervals_are_even_and_each_has_a_phase_of_its_own(rig):
    await install(rig.mill, ticking(interval=60), ticking(name="other", interval=60))
    async with rig.firing():
        await rig.step(60, times=3)
    slots = [datetime.fromisoformat(run.outputs["slot"]) for run in await rig.runs()]
    assert [(later - earlier).total_seconds() for earlier, later in pairwise(slots)] == [60, 60]
    assert datetime.fromisoformat((await rig.runs("other"))[0].outputs["slot"]) not in slots


async def test_start_and_end_bound_a_job_and_an_interval_counts_from_its_start(rig):
    await install(rig.mill, ticking(interval=120, start="2030-01-01T01:03", end="2030-01-01 01:07", timezone="CET"))
    async with rig.firing():
        await rig.step(60, times=12)
    assert (await rig.slots(), (await rig.ops.get("tick"))["state"]) == (["01:03", "01:05", "01:07"], "ended")


async def test_a_slot_is_skipped_while_the_last_run_is_unfinished_even_across_a_restart(rig, outside):
    await install(rig.mill, ticking(probe("slow")))
    outside.hanging.add("slow")
    async with rig.firing():
        await rig.step(60, times=2)
    async with rig.firing():
        await rig.step(60)
        await release(rig)
        await rig.step(60)
    skipped = ("skipped", "00:02", "00:03", 2)
    assert await rig.history() == [("cancelled", "00:01", "00:01", 1), skipped, ("success", "00:04", "00:04", 1)]


async def test_overlap_lets_runs_go_side_by_side(rig, outside):
    await install(rig.mill, ticking(probe("slow"), overlap=True))
    outside.hanging.add("slow")
    async with rig.firing():
        await rig.step(60, times=3)
        assert len(rig.mill.engine.active) == 3


async def test_p15_a_job_that_is_enabled_again_goes_on_from_the_next_slot(rig):
    await install(rig.mill, ticking(missed="all"))
    async with rig.firing():
        await rig.step(60)
        await install(rig.mill, ticking(missed="all", enabled=False))
        await rig.step(30, times=21)
        await install(rig.mill, ticking(missed="all"))
        await rig.step(30)
    assert await rig.slots() == ["00:01", "00:12"]


@pytest.mark.parametrize("server_stops", [False, True])
async def test_p15_a_pause_is_followed_by_no_burst(rig, server_stops):
    await install(rig.mill, ticking(missed="all"))

    async def pause_for_ten_minutes():
        await rig.ops.pause("tick")
        rig.clock.add(630)
        await (asyncio.sleep(0) if server_stops else rig.settle())
        await rig.ops.resume("tick")

    async with rig.firing():
        await rig.step(60)
        if not server_stops:
            await pause_for_ten_minutes()
    if server_stops:
        await pause_for_ten_minutes()
    async with rig.firing():
        await rig.step(30)
    assert await rig.slots() == ["00:01", "00:12"]


@pytest.mark.parametrize(
    ("job", "caught_up", "missed"),
    [
        ({"missed": "none"}, [], [("missed", "00:02", "00:11", 10)]),
        ({}, [11], [("missed", "00:02", "00:10", 9)]),
        ({"missed": "all"}, range(2, 12), []),
    ],
)
async def test_p15_after_downtime_the_policy_applies_and_what_was_missed_is_shown(rig, job, caught_up, missed):
    await install(rig.mill, ticking(**job))
    async with rig.firing():
        await rig.step(60)
    rig.clock.add(630)
    async with rig.firing():
        await rig.step(30)
    assert await rig.slots() == [f"00:{minute:02}" for minute in (1, *caught_up, 12)]
    assert [slots for slots in await rig.history() if slots[0] != "success"] == missed


async def test_a_year_of_downtime_costs_one_run(rig):
    await install(rig.mill, ticking(cron="0/10 * * * * ?"))
    async with rig.firing():
        pass
    rig.clock.set("2031-01-01T00:00:05Z")
    async with rig.firing():
        assert await rig.history() == [("missed", "00:00", "23:59", None), ("success", "00:00", "00:00", 1)]


async def test_a_job_has_no_past_before_a_server_first_saw_it(rig):
    await install(rig.mill, ticking(missed="all"))
    rig.clock.add(630)
    async with rig.firing():
        assert await rig.history() == []


async def test_p14_a_crash_before_the_mark_was_saved_neither_repeats_a_slot_nor_calls_it_missed(rig):
    await install(rig.mill, ticking(missed="none"))
    marks = rig.mill.store.shelf("schedule marks")
    async with rig.firing():
        [stale] = (await marks.items()).items()
        await rig.step(60)
    await marks.put(*stale)
    rig.clock.add(20)
    async with rig.firing():
        assert await rig.history() == [("success", "00:01", "00:01", 1)]


async def test_an_edit_at_the_very_time_of_a_slot_neither_doubles_nor_drops_it(rig):
    await install(rig.mill, ticking())
    async with rig.firing():
        await rig.step(59.9)
        await install(rig.mill, ticking(cron="0 * * * * ?", end="2031-01-01"))
        await rig.step(0.2)
        await install(rig.mill, ticking(cron="*/1 * * * *"))
        await rig.step(59.9)
    assert await rig.slots() == ["00:01", "00:02"]


async def test_a_missing_target_is_reported_once_and_fires_when_it_is_installed(rig, caplog):
    await install(rig.mill, ticking(name="boss", target="tick"))
    async with rig.firing():
        await rig.step(60, times=3)
        broken = await rig.ops.get("boss")
        await install(rig.mill, ticking(enabled=False))
        await rig.step(60)
    assert (broken["state"], broken["problem"]["code"], len(caplog.records)) == ("broken", "unknown-workflow", 1)
    assert await rig.history("boss") == [("broken", "00:01", "00:03", 3), ("success", "00:04", "00:04", 1)]
    assert (await rig.ops.get("boss"))["state"] == "active"


async def test_a_clock_that_jumps_forward_counts_as_downtime(rig):
    await install(rig.mill, ticking())
    async with rig.firing():
        rig.clock.set("2030-01-01T05:00:30Z")
        await rig.settle()
    assert await rig.history() == [("missed", "00:01", "04:59", 299), ("success", "05:00", "05:00", 1)]


async def test_a_clock_that_is_set_back_repeats_no_slot(rig):
    await install(rig.mill, ticking())
    async with rig.firing():
        await rig.step(60, times=2)
        rig.clock.set("2030-01-01T00:00:00Z")
        await rig.step(60, times=3)
    assert await rig.slots() == ["00:01", "00:02", "00:03"]


async def test_a_clock_that_was_far_ahead_does_not_silence_a_job(rig):
    await install(rig.mill, ticking(missed="none"))
    async with rig.firing():
        for time in ("2040-01-01T00:00:30Z", "2030-01-01T00:00:00Z"):
            rig.clock.set(time)
            await rig.settle()
        await rig.step(60)
    assert await rig.slots() == ["00:01"]


async def test_a_full_server_delays_slots_and_loses_none(rig, tmp_path, outside):
    async with Flowmill(tmp_path / "small" / "home", environ={}, max_runs=1, max_queued=0) as mill:
        rig = Rig(mill, rig.clock, outside)
        await install(mill, ticking(missed="none"), workflow("hog", probe("slow")))
        outside.hanging.add("slow")
        await mill.start("hog")
        async with rig.firing():
            await rig.step(60, times=3)
            assert await rig.history() == [("waiting", "00:01", "00:03", 3)]
            await release(rig)
        assert await rig.slots() == ["00:01", "00:02", "00:03"]


async def test_a_store_that_is_down_delays_slots_and_loses_none(rig, tmp_path, outside, caplog):
    async with Flowmill(tmp_path / "frail" / "home", environ={}, store_patience=0.01) as mill:
        rig = Rig(mill, rig.clock, outside)
        await install(mill, ticking(missed="none"))
        async with rig.firing():
            with closing(sqlite3.connect(mill.settings.home / "flowmill.db")) as other:
                other.execute("BEGIN IMMEDIATE")
                for _ in range(3):
                    rig.clock.add(60)
                    await rig.clock.beat()
            await rig.settle()
        assert await rig.slots() == ["00:01", "00:02", "00:03"]
    assert [record.message[:21] for record in caplog.records] == ["Schedules are held up"]


async def test_a_scheduler_that_gets_its_duty_back_goes_on_from_where_another_has_come(rig):
    mill = rig.mill
    await install(mill, ticking(cron="* * * * *"))
    first = Scheduler(mill.store, mill.engine, mill.settings, rig.clock, mill.services)
    async with first.working():
        await rig.settle()
        await rig.step(60)
    async with rig.firing():
        await rig.step(60, times=3)
    await mill.runs.prune(0, 1)  # so that only the marks tell what has run
    kept = {run.id for run in await rig.runs()}
    async with first.working():
        await rig.settle()
        await rig.step(60)
    assert [run.outputs["slot"][11:16] for run in await rig.runs() if run.id not in kept] == ["00:05"]
