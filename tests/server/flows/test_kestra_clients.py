"""Kestra's own Python client, and curl as MyMagic's manual uses it."""

import asyncio
import json
import shutil

import pytest

from tests.support.flows import flow_text, task_run, until
from tests.support.needs import missing
from tests.support.server import ADMIN_KEY


@pytest.fixture
def kestra(server, monkeypatch):
    try:
        import kestra
    except ImportError:
        missing("the package kestra is not installed")
    monkeypatch.setenv("KESTRA_HOSTNAME", server.url)
    monkeypatch.setenv("KESTRA_API_TOKEN", ADMIN_KEY)
    monkeypatch.setenv("no_proxy", "*")
    return kestra


@pytest.mark.parametrize("tenant", [None, "main"])
async def test_the_python_client_runs_a_flow_and_reads_its_log(server, kestra, tenant):
    client = kestra.Flow(poll_interval=0.02, tenant=tenant)
    inputs = {"greeting": "grüezi", "count": 3, "loud": True, "files": ("file", b"a file", "text/plain")}
    result = await asyncio.to_thread(client.execute, "acme", "hello", inputs)
    assert (result.status, "grüezi x3 true" in result.log) == ("SUCCESS", True)
    assert task_run(await until(server.mill, result.execution_id), "back")["outputs"]["value"] == "a file"


async def test_the_python_client_reports_a_failure_and_signs_in_with_basic_auth(server, kestra):
    await server.add("tasks: [{id: no, type: core.execution.Fail, errorMessage: it broke}]")
    client = kestra.Flow(poll_interval=0.02, labels_from_inputs=True)
    client.api_token, client.user, client.password = None, "me", ADMIN_KEY
    result = await asyncio.to_thread(client.execute, "acme", "test", {"team": "red"})
    assert (result.status, "it broke" in result.log) == ("FAILED", True)
    assert {"key": "team", "value": "red"} in (await until(server.mill, result.execution_id))["labels"]


@pytest.fixture
def curl(server):
    if not shutil.which("curl"):
        missing("curl is not installed")

    async def call(path, *options):
        command = ["curl", "-q", "-sS", "--fail", "--noproxy", "*", "-u", f"me:{ADMIN_KEY}", *options]
        process = await asyncio.create_subprocess_exec(*command, f"{server.url}/api/v1/{path}", stdout=-1)
        output, _ = await process.communicate()
        assert process.returncode == 0
        return json.loads(output or "null")

    return call


async def test_curl_starts_flows(server, curl, tmp_path):
    kinds = {"string": "STRING", "int": "INT", "float": "FLOAT", "instant": "DATETIME", "file": "FILE"}
    inputs = [{"id": name, "type": kind} for name, kind in kinds.items()]
    body = f"inputs: {inputs}\ntasks: [{{id: back, type: core.debug.Return, format: '{{{{ read(inputs.file) }}}}'}}]"
    await server.add(body)
    (tmp_path / "example.txt").write_text("an example")
    fields = ["string=a string", "int=1", "float=1.255", "instant=2023-12-24T23:00:00.000Z"]
    options = [each for field in [*fields, f"files=@{tmp_path}/example.txt;filename=file"] for each in ("-F", field)]
    headers = ["-H", "Transfer-Encoding:chunked", "-H", "Content-Type:multipart/form-data"]
    run = await until(server.mill, (await curl("executions/acme/test", *headers, *options))["id"])
    assert [*run["inputs"].values()][:4] == ["a string", 1, 1.255, "2023-12-24T23:00:00Z"]
    assert task_run(run, "back")["outputs"]["value"] == "an example"

    for path in ("executions/acme/hello", "executions/trigger/acme/hello"):
        assert (await curl(path, "-X", "POST"))["inputs"]["greeting"] == "hello"
    await server.http.put("/api/v1/flows/acme/hello", content=flow_text(body, "hello"))
    old = await curl("executions/acme/hello?revision=1", "-X", "POST", "-F", "greeting=hey there")
    assert (old["flowRevision"], old["inputs"]["greeting"]) == (1, "hey there")


async def test_curl_sets_reads_and_deletes_a_key(curl):
    path, header = "namespaces/company.team/kv/my_key", ["-H", "Content-Type: application/json"]
    await curl(path, "-X", "PUT", *header, "-d", '"Hello World"')
    assert await curl(path, "-X", "GET", *header) == {"type": "STRING", "value": "Hello World"}
    assert [await curl(path, "-X", "DELETE", *header) for _ in range(2)] == [True, False]
