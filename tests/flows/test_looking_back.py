"""What one may ask of finished runs and of the links between flows."""

import pytest

from flowmill.app.operations import Operations
from flowmill.core.problem import FlowmillError
from tests.support.flows import flow_text, run_flow, save, until
from tests.support.server import served

JSON = """
    labels: {team: a, old: x}
    inputs: [{id: key, type: SECRET, defaults: hunter22}]
    tasks: [{id: a, type: core.debug.Return, format: '{"data": [1, 2]}'}]
"""


@pytest.fixture
async def server(tmp_path):
    async with served(tmp_path) as server:
        yield server


async def test_an_ended_run_can_be_labelled_and_found_by_it(server):
    run_id = (await run_flow(server.mill, JSON))["id"]

    reply = await server.http.post(f"/api/runs/{run_id}/labels", json={"labels": {"seen": "yes", "old": None}})

    assert reply.json()["labels"] == {"team": "a", "seen": "yes"}
    assert (await server.http.get("/api/v1/executions/search?labels=seen:yes")).json()["total"] == 1


@pytest.mark.parametrize(("key", "code"), [("seen", "run-running"), ("system.replayOf", "reserved-label")])
async def test_a_label_that_would_be_lost_or_mislead_is_refused(mill, key, code):
    name = await save(mill, flow_text("tasks: [{id: wait, type: core.flow.Pause}]"))
    await until(mill, run_id := (await (await mill.start(name)).saved()).id, ["PAUSED"])

    with pytest.raises(FlowmillError, match=code):
        await Operations(mill).runs.label(run_id, {key: "x"})


async def test_a_template_can_be_tried_on_an_execution_and_reaches_no_secret(server):
    url = f"/api/v1/executions/{(await run_flow(server.mill, JSON))['id']}/eval"

    shown = await server.http.post(url, content="{{ outputs.a.value | jq('.data[1]') }} {{ inputs.key | reverse }}")

    assert shown.json() == {"result": "[2] ***"}
    for template in ("{{ secret('KEY') }}", "{{ envs }}", "{{ read('x') }}", "{{ open"):
        assert (await server.http.post(url, content=template)).status_code == 422


async def test_links_show_subflows_and_flow_triggers(server):
    body = """
        tasks: [{id: call, type: core.flow.Subflow, namespace: acme, flowId: child}]
        triggers:
          - id: after
            type: core.trigger.Flow
            conditions: [{type: core.condition.ExecutionFlow, namespace: acme, flowId: first}]
    """
    await save(server.mill, flow_text(body))

    links = (await server.http.get("/api/links")).json()

    assert [(link["how"], link["other"]) for link in links] == [("uses", "acme/child"), ("follows", "acme/first")]
    assert (await server.http.get("/api/links?name=acme/first")).json() == links[1:]
