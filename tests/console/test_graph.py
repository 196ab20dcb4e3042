"""Outlines, and where their nodes are drawn."""

import itertools
import random

import pytest
import yaml

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.app.outline import node_path, nodes_in
from flowmill.console.definitions.starters import CONNECTOR_ATTACHMENT, STARTERS
from flowmill.console.graph.layout import drawing
from tests.support.definitions import compute, task, workflow

FLOW = """
id: shapes
namespace: tests
tasks:
  - id: each
    type: io.kestra.plugin.core.flow.ForEach
    values: [1, 2]
    tasks:
      - id: pick
        type: io.kestra.plugin.core.flow.If
        condition: "{{ taskrun.value == '1' }}"
        then: [{id: one, type: io.kestra.plugin.core.log.Log, message: x}]
        else: [{id: two, type: io.kestra.plugin.core.log.Log, message: x}]
  - {id: stop, type: io.kestra.plugin.core.execution.Fail}
errors: [{id: told, type: io.kestra.plugin.core.log.Log, message: x}]
finally: [{id: tidy, type: io.kestra.plugin.core.log.Log, message: x}]
"""
WORKFLOW = workflow(
    "shapes",
    compute("a/b[1]", {"n": "$.get('n', 0) + 1"}, next="'a/b[1]' if $.get('n') < 2 else None"),
    task("group", "rows", foreach={"value": "[1, 2]"}, tasks=[compute("same", {}), compute("same", {})]),
    compute("poll", {}, until="True"),
    compute("bad", {"x": "1 / 0"}, errors=[compute("told", {})], **{"finally": [compute("tidy", {})]}),
)


@pytest.fixture
async def ops(tmp_path):
    async with Flowmill(tmp_path / "home", None, {}) as mill:
        yield Operations(mill)


@pytest.mark.parametrize("source", [FLOW, yaml.dump(WORKFLOW)], ids=["flow", "workflow"])
async def test_the_nodes_are_those_that_a_run_has_records_of(ops, source):
    [saved] = (await ops.definitions.save(source))["definitions"]
    run = await ops.runs.start(saved["name"], {}, kind=saved["kind"])
    recorded = {node_path(each["path"]) for each in await ops.runs.tasks(run["id"])} - {""}
    outline = await ops.definitions.outline(run["name"], kind=run["kind"], revision=run["revision"])
    assert {node["path"] for node in nodes_in(outline)} == recorded


async def test_a_go_to_that_is_always_taken_leads_only_to_its_target(ops):
    source = yaml.dump(workflow("jumps", compute("a", {}, next="c"), compute("b", {}), compute("c", {})))
    [outline] = await ops.definitions.outline_source(source)
    assert [(node["after"], node["jumps"]) for node in nodes_in(outline)] == [([], ["c"]), ([], []), (["b"], [])]


async def test_two_hundred_tasks_lie_apart_and_below_what_they_need(ops):
    chance = random.Random(1)
    tasks = [compute(f"t{n}", {}, needs=[f"t{m}" for m in chance.sample(range(n), min(n, 2))]) for n in range(200)]
    [outline] = await ops.definitions.outline_source(yaml.dump(workflow("dag", task("group", "all", tasks=tasks))))
    boxes = {box["name"]: box for box in drawing(outline)["boxes"][1:]}
    assert all(boxes[need]["y"] < boxes[each["name"]]["y"] for each in tasks for need in each["needs"])
    for one, other in itertools.combinations(boxes.values(), 2):
        assert abs(one["x"] - other["x"]) >= one["width"] or abs(one["y"] - other["y"]) >= one["height"]


async def test_every_starter_can_be_saved(ops):
    for kind, source in STARTERS.items():
        result = await ops.definitions.save(source, attachment=CONNECTOR_ATTACHMENT if kind == "connector" else None)
        assert ([each["kind"] for each in result["definitions"]], result["warnings"]) == ([kind], [])
