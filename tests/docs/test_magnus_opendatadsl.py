"""The examples of docs/magnus-opendatadsl.md, changed in nothing but their addresses and delays."""

import asyncio
import re
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import pytest

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.core.run import State
from flowmill.stores.runs import RunFilter
from tests.support.api import Api, Reply
from tests.support.control import ran, waits
from tests.support.definitions import install, task, workflow, write

PAGE = (Path(__file__).parents[2] / "docs/magnus-opendatadsl.md").read_text()
RATES = '<rates day="2030-01-02"><rate currency="USD" value="1.09"/><rate currency="JPY" value="160"/></rates>'


@pytest.fixture
def api():
    with Api() as api:
        yield api


@pytest.fixture
async def mill(tmp_path, api):
    for example in re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL):
        text = re.sub(r"(delay|reschedule): \d+[smh]", r"\1: 20ms", example.replace("https://example.com", api.url))
        write(tmp_path / "project", text)
    async with Flowmill(home=tmp_path / "home", project=tmp_path / "project", environ={}) as mill:
        yield mill


def sql(path, text):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return [database.execute(statement).fetchall() for statement in text.split(";")][-1]


async def test_the_loop_goes_back_until_each_region_is_billed_and_skips_one_that_fails(mill, tmp_path):
    shop = tmp_path / "project/shop.db"
    sql(
        shop,
        """create table regions (name, rate); create table orders (id integer primary key, region, total, tax);
        insert into regions values ('east', 0.5), ('north', null), ('south', 0.1), ('west', 0.25);
        insert into orders (region, total) values ('east', 2), ('east', 4), ('east', 6), ('north', 8), ('west', 4)""",
    )
    run = await mill.run("bill-regions")
    assert (run.state, run.outputs.get("billed")) == (State.WARNING, [3, None, 0, 1]), run.error
    assert sql(shop, "select tax from orders") == [(1,), (2,), (3,), (None,), (1,)]
    sql(shop, "update regions set rate = 1")
    run = await mill.run("bill-regions")
    assert (run.state, run.outputs["billed-ever"]) == (State.SUCCESS, 5)


async def test_the_parameters_have_their_values_and_a_kept_counter_can_be_reset(mill):
    first = (await mill.run("parameters")).outputs["state"]
    state = (await mill.run("parameters")).outputs["state"]
    assert date.fromisoformat(state["var_date"]) == date.fromisoformat(state["var_daydate"])
    assert date.fromisoformat(state["var_yesterday"]) == date.fromisoformat(state["var_date"]) - timedelta(days=1)
    assert (first["var_prevTime"], state["var_prevTime"]) == (None, first["var_time"])
    assert "out of stock" in state["var_risky_failure_message"] == state["var_sys_workflow_prevtask_failure_message"]
    wanted = {"var_timezone": "Europe/Dublin", "var_runId": 2, "var_workflowId": "parameters", "var_taskId": "show"}
    wanted |= {"var_risky_failed": True, "var_sys_workflow_prevtask_failed": True, "var_iterationid": [1, 2]}
    wanted |= {"double-evaluated": "a red apple", "field-by-name": 3, "first-field": "apple", "last-field": 3}
    wanted |= {"field-count": 2, "count": 2}
    assert {key: state[key] for key in wanted} == wanted
    await Operations(mill).runs.reset_kept("parameters", keys=["count"])
    await Operations(mill).runs.reset_counter("parameters")
    state = (await mill.run("parameters")).outputs["state"]
    assert (state["count"], state["var_runId"], state["var_prevTime"]) == (1, 1, None)


async def test_a_message_bubbles_up_to_the_caller(mill):
    await install(mill, workflow("child", task("fail", "note", config={"message": "look here", "level": "warning"})))
    run = await ran(mill, task("workflow", "child"))
    assert run.state is State.WARNING
    assert "look here" in str(await Operations(mill).runs.logs(run.id))


async def test_the_loader_retries_is_rescheduled_and_then_loads(mill, api, tmp_path):
    api.on("GET /rates.xml", *[Reply("not yet", 404)] * 4, RATES)
    first = await mill.run("xml-loader", {"url": f"{api.url}/rates.xml"})
    assert first.state is State.RETRIED, first.error
    while not await mill.store.runs.find(RunFilter(name="xml-loader", state=State.SUCCESS), 1):
        await asyncio.sleep(0.02)
    assert len(api.requests) == 5
    assert sql(tmp_path / "project/fx.db", "select currency, rate from rates") == [("USD", 1.09), ("JPY", 160)]


async def test_the_loader_replaces_its_day_and_leaves_by_the_actions_exit(mill, api, tmp_path):
    corrected = '<rates day="2030-01-02"><rate currency="USD" value="1.1"/></rates>'
    api.on("GET /rates.xml", RATES, corrected, '<rates day="2030-01-03"/>')
    outputs = [(await mill.run("xml-loader", {"url": f"{api.url}/rates.xml"})).outputs for _ in range(3)]
    assert [(each["workflow-status"], each.get("loaded")) for each in outputs] == [("ok", 2), ("ok", 1), ("empty", 0)]
    assert sql(tmp_path / "project/fx.db", "select * from rates") == [("2030-01-02", "USD", 1.1)]


async def test_an_external_phase_goes_on_when_the_other_side_reports(mill, api):
    api.on("POST /queue", {})
    running = asyncio.create_task(mill.run("load-elsewhere", {"rows": [1, 2]}))
    while not api.requests:
        await asyncio.sleep(0.01)
    handed = api.requests[0].json
    await waits(mill, handed["run"])
    await Operations(mill).runs.answer(handed["run"], {"loaded": len(handed["rows"])})
    assert (await running).outputs["loaded"] == 2
