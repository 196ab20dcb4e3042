"""A flow is checked when it is saved, and is found wherever a workflow is."""

import subprocess
import sys
from textwrap import dedent

import pytest

from flowmill import Flowmill
from flowmill.app.drafts import renamed
from flowmill.core.problem import Conflict, Invalid
from flowmill.formats.flow.files import read_flow
from tests.support.flows import execution, flow_text, run_flow, save, task_run

LOG = "tasks:\n  - {id: a, type: core.log.Log, message: hi}\n"
ENDLESS = """
    tasks: [{id: a, type: core.flow.Pause}]
    pluginDefaults:
      - type: core.flow
        values: {errors: [{id: b, type: core.flow.Pause}]}
"""


@pytest.mark.parametrize(
    ("body", "code", "line", "words"),
    [
        ("tasks:\n  - id: a\n    type: core.log.Logg\n", "unknown-type", 5, "io.kestra.plugin.core.log.Log'"),
        ("tasks:\n  - id: a\n    type: ai.mymagic.plugin.core.flow.Return\n", "unknown-type", 5, "core.debug.Return"),
        ("tasks:\n  - id: a\n    type: io.kestra.plugin.dbt.cli.DbtCLI\n", "missing-plugin", 5, "'dbt.cli'"),
        ("tasks:\n  - id: a\n    type: core.trigger.Webhook\n", "unknown-type", 5, "is a trigger"),
        ("tasks:\n  - id: a\n    type: core.debug.Return\n    fromat: x\n", "unknown-key", 6, "'format'"),
        ("tasks:\n  - id: a\n    type: core.debug.Return\n    format: '{{ a'\n", "template-syntax", 6, "}}"),
        ("tasks:\n  - id: a\n    type: core.flow.Sleep\n    duration: 5 days\n", "bad-duration", 6, "PT30S"),
        (LOG + "  - {id: a, type: core.debug.Return}\n", "repeated-id", 5, "line 4"),
        (LOG + "pluginDefaults:\n  - type: core.log.Log\n    values:\n      level: LOUD\n", "bad-value", 8, "WARN"),
        (LOG + "inputs:\n  - {id: n, type: INT, min: few}\n", "bad-input-spec", 6, "whole number"),
        (LOG + "retry: {type: exponential, interval: PT1S}\n", "missing-key", 5, "maxInterval"),
        (LOG + "inputs:\n  - {id: s, type: STRING, validator: '(a{999}){999}'}\n", "bad-input-spec", 6, "repeats"),
        (LOG + "inputs:\n  - {id: t, type: DATETIME, after: '0001-01-01T00:00+05'}\n", "bad-input-spec", 6, "years"),
        (ENDLESS, "repeated-id", 6, "plugin default"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_a_fix(body, code, line, words):
    definitions, (problem,) = read_flow(flow_text(body), "flow.yml")

    assert (definitions, problem.code, problem.at.line) == ([], code, line)
    assert words in str(problem)


@pytest.mark.parametrize(
    "name", ["ai.mymagic.plugin.core.debug.Return", "io.kestra.core.tasks.debugs.Return", "core.debug.Return"]
)
async def test_every_spelling_of_a_type_runs(mill, name):
    found = await run_flow(mill, f"tasks:\n  - {{id: a, type: {name}, format: 1.10}}")

    assert task_run(found, "a")["outputs"] == {"value": "1.10"}


def test_reading_stops_after_a_hundred_mistakes():
    body = "tasks:\n" + "".join(f"  - {{id: t{number}, type: core.log.Logg}}\n" for number in range(500))

    assert len(read_flow(flow_text(body), "flow.yml")[1]) == 100


async def test_a_task_beats_the_flow_which_beats_the_settings_unless_forced(tmp_path):
    kind = "io.kestra.plugin.core.output"
    defaults = [
        {"type": kind, "values": {"values": {"a": "settings", "b": "settings", "c": "settings"}, "foreign": 1}},
        {"type": kind, "forced": True, "values": {"values": {"e": "settings"}}},
    ]
    body = """
        pluginDefaults:
          - {type: ai.mymagic.plugin.core, values: {values: {b: flow, c: flow}}}
          - {type: core.output.OutputValues, forced: true, values: {values: {d: flow, e: flow}}}
        tasks:
          - {id: a, type: core.output.OutputValues, values: {c: task, d: task, e: task}}
    """
    async with Flowmill(tmp_path, environ={}, plugin_defaults=defaults) as mill:
        values = task_run(await run_flow(mill, body), "a")["outputs"]["values"]

    assert values == {"a": "settings", "b": "flow", "c": "task", "d": "flow", "e": "settings"}


async def test_a_disabled_flow_makes_no_run(mill):
    with pytest.raises(Conflict, match="disabled"):
        await run_flow(mill, "disabled: true\n" + LOG)
    assert await mill.runs.find() == []


async def test_a_project_runs_its_flows_and_not_one_that_an_edit_has_broken(tmp_path):
    (tmp_path / "flow.yml").write_bytes(b"\xef\xbb\xbf" + flow_text(LOG).replace("\n", "\r\n").encode())
    (tmp_path / "other.yml").write_text("namespace: default\nid: 7\nreplicas: 2\n")
    async with Flowmill(project=tmp_path, environ={}) as mill:
        assert await mill.sync() == []
        assert (await mill.run("acme/test")).state == "success"
        (tmp_path / "flow.yml").write_text(flow_text(LOG.replace("message", "mesage")))
        with pytest.raises(Invalid, match="mesage"):
            await mill.run("acme/test")


async def test_a_subflow_that_nothing_defines_is_a_warning(mill, tmp_path):
    body = "tasks:\n  - {id: a, type: core.flow.Subflow, namespace: acme, flowId: gone}"
    (tmp_path / "flow.yml").write_text(flow_text(body))

    assert [problem.code for problem in await mill.validate([tmp_path / "flow.yml"])] == ["undefined-reference"]


async def test_a_copy_runs_under_its_new_name(mill):
    (definition,), _ = read_flow(flow_text(LOG), "flow.yml")
    run = await mill.run(await save(mill, renamed(definition, "acme.lab/copy").source))

    assert (await execution(mill, run.id))["namespace"] == "acme.lab"


async def test_a_pattern_that_would_run_for_ever_is_stopped(mill, monkeypatch):
    monkeypatch.setattr("flowmill.expressions.python.patterns.MAX_MATCH_SECONDS", 0.02)
    with pytest.raises(Invalid, match="takes more than"):
        await run_flow(mill, LOG + "inputs: [{id: s, type: STRING, validator: '(a|aa)+'}]", {"s": "a" * 99 + "b"})


def test_a_flow_imports_only_the_types_that_it_names_and_still_has_every_function():
    program = f"""
        import sys
        from flowmill.expressions.pebble.library import SUPPLIED
        from flowmill.formats.flow import context, files
        assert files.read_flow({flow_text(LOG)!r}, "flow.yml")[0]
        assert "flowmill.formats.flow.tasks.bigquery" not in sys.modules
        assert context._registered().keys() == SUPPLIED
    """
    subprocess.run([sys.executable, "-c", dedent(program)], check=True)
