"""Installs flows, runs them, and reads what they did."""

import asyncio
from textwrap import dedent

from flowmill.core.problem import refuse_errors
from flowmill.engine import records
from flowmill.formats.flow.execution import execution_of
from flowmill.formats.flow.files import flow_of, read_flow

ENDS = ("SUCCESS", "WARNING", "FAILED", "KILLED", "CANCELLED", "RETRIED")


def flow_text(body, name="test"):
    """`core.` stands for the types' whole prefix."""
    return f"id: {name}\nnamespace: acme\n" + dedent(body).lstrip("\n").replace(
        "type: core.", "type: io.kestra.plugin.core."
    )


async def save(mill, text, file="flow.yml"):
    definitions, problems = read_flow(text, file)
    refuse_errors(problems)
    await mill.store.commit(mill.store.definitions.saving(definitions))
    return definitions[0].name


async def journal_of(mill, run_id):
    runs = mill.store.runs
    return await records.load(runs, mill.services.secrets.redactor, run_id, await runs.entries(run_id))


async def execution(mill, run_id):
    """With nothing masked."""
    run = await mill.runs.locate(run_id)
    flow = flow_of(await mill.store.definitions.get("flow", run.name, run.version))
    return execution_of(flow, run, await journal_of(mill, run_id))


async def until(mill, run_id, states=ENDS):
    async with asyncio.timeout(100 if mill.cluster else 25):
        if states == ENDS and (active := mill.engine.following(run_id)):
            await active.result()
        while (found := await execution(mill, run_id))["state"]["current"] not in states:
            await asyncio.sleep(0.25 if mill.cluster else 0.03)
    if found["state"]["current"] in ENDS and (active := mill.engine.active.get(run_id)):
        await active.result()
    return found


async def run_flow(mill, body, inputs=None):
    run = await mill.run(await save(mill, flow_text(body)), inputs)
    return await execution(mill, run.id)


def states(found):
    return [(each["taskId"], each["state"]["current"]) for each in found["taskRunList"]]


def task_run(found, task_id):
    return next(each for each in found["taskRunList"] if each["taskId"] == task_id)
