"""Flows that are a list of tasks, given as dicts."""

import json

from tests.support.flows import execution, save


def plugin(kind, id, **properties):
    given = {name.removesuffix("_"): value for name, value in properties.items() if value is not None}
    return {"id": id, "type": f"io.kestra.plugin.{kind}", **given}


async def run_tasks(mill, *tasks, **files):
    """`files` are FILE inputs, as paths in the project."""
    inputs = [{"id": name, "type": "FILE"} for name in files]
    flow = {"id": "f", "namespace": "acme", "inputs": inputs, "tasks": tasks}
    return await mill.run(await save(mill, json.dumps(flow, ensure_ascii=False)), files)


async def outputs_of(mill, *tasks, **files):
    run = await run_tasks(mill, *tasks, **files)
    assert run.error is None, run.error
    return {each["taskId"]: each.get("outputs") for each in (await execution(mill, run.id))["taskRunList"]}
