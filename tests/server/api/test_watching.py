import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from flowmill.core.problem import FlowmillError
from tests.support.api import Api, Reply
from tests.support.definitions import ask, compute, install, task, workflow
from tests.support.provider import Provider, Say
from tests.support.server import served

PROMPT = {"prompts": [{"name": "say", "title": "Say", "instruction": "Say something."}]}


async def test_readiness_fails_while_draining_or_without_a_store_and_health_does_not(server, monkeypatch):
    async def statuses():
        return [(await server.http.get(f"/api/{path}")).status_code for path in ("health", "ready")]

    async def unreadable():
        raise OSError("disk I/O error")

    assert await statuses() == [200, 200]
    with monkeypatch.context() as patch:
        patch.setattr(server.mill.store.definitions, "version", unreadable)
        assert await statuses() == [200, 503]
    server.mill.engine.gate.draining = True
    assert await statuses() == [200, 503]


async def test_tokens_are_counted_once_through_children_and_resumes(tmp_path):
    with Provider(Say("hello", tokens=(10, 3))) as provider:
        provider.script(Say("hello", tokens=(10, 3)), Say("no", status=400))
        async with served(tmp_path, provider.environ) as server:
            child, again = workflow("child", ask("say", {"a": "1"})), ask("say", {"a": "2"})
            await install(server.mill, PROMPT, child, workflow("parent", task("workflow", "child"), again))
            run = (await server.http.post("/api/runs", json={"name": "parent"})).json()
            await server.http.post(f"/api/runs/{run['id']}/resume")
            families = text_string_to_metric_families((await server.http.get("/api/metrics")).text)
    values = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert values["flowmill_model_tokens_total", "input", "openai/gpt-4o-mini"] == 20
    assert values["flowmill_model_cost_usd_total", "openai/gpt-4o-mini"] > 0
    ended = {key[1:]: value for key, value in values.items() if key[0] == "flowmill_runs_total"}
    assert ended == {("child", "success"): 1, ("parent", "failed"): 1, ("parent", "success"): 1}
    assert (values["flowmill_run_seconds_count", "parent"], values[("flowmill_runs_queued",)]) == (2, 0)


async def test_names_beyond_the_cap_share_one_series(server, monkeypatch):
    monkeypatch.setattr("flowmill.server.metrics.MOST_VALUES", 2)
    await install(server.mill, *(workflow(name, compute("one", {})) for name in "abcd"))
    for name in "abcda":
        await server.http.post("/api/runs", json={"name": name})
    families = text_string_to_metric_families((await server.http.get("/api/metrics")).text)
    samples = [each for family in families for each in family.samples if each.name == "flowmill_runs_total"]
    assert {each.labels["name"]: each.value for each in samples} == {"a": 2, "b": 1, "(other)": 2}


async def test_a_trace_has_a_span_for_each_run_and_task_and_no_values(tmp_path):
    with Api(Reply()) as collector:
        async with served(tmp_path, {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}) as server:
            child = workflow("child", compute("inner", {"n": "int($.get('n'))"}), inputs={"n": "$.get('n')"})
            call = task("workflow", "child", inputs={"n": "$.get('n')"})
            await install(server.mill, child, workflow("parent", call, inputs={"n": "$.get('n')"}))
            await server.http.post("/api/runs", json={"name": "parent", "inputs": {"n": "confidential"}})
    [request] = collector.requests
    spans = ExportTraceServiceRequest.FromString(request.body).resource_spans[0].scope_spans[0].spans
    names = {span.span_id: span.name for span in spans}
    parents = {span.name: names.get(span.parent_span_id) for span in spans}
    assert parents == {
        "workflow parent": None,
        "child": "workflow parent",
        "workflow child": "child",
        "inner": "workflow child",
    }
    assert all(span.status.code == span.status.STATUS_CODE_ERROR for span in spans)
    assert request.path == "/v1/traces" and b"confidential" not in request.body


async def test_traces_without_the_extra_name_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    with Api() as collector, pytest.raises(FlowmillError, match=r"pip install '\.\[otel\]'"):
        async with served(tmp_path, {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}):
            pass
