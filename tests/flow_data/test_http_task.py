import pytest

from flowmill import Flowmill
from flowmill.access.network import Network
from flowmill.core.problem import FlowmillError
from tests.support.api import Api, Reply
from tests.support.definitions import install, task, workflow


@pytest.fixture
def fetch(tmp_path):
    async def fetch(config, inputs=None, variables=None, **settings):
        step = task("http", "call", config=config, outputs={"reply": "$"})
        reads = {key: f"$.get({key!r})" for key in inputs or ()}
        async with Flowmill(tmp_path / "home", environ={"FLOWMILL_SECRET_KEY": "open-sesame"}, **settings) as mill:
            await install(mill, workflow("w", step, outputs=["reply"], inputs=reads, context_variables=variables or {}))
            run = await mill.run("w", inputs)
        return run.error or run.outputs["reply"]

    return fetch


async def test_a_body_goes_as_json_with_its_expressions_filled(fetch, api):
    api.on("POST /a b", lambda request: Reply(request.json, 201, {"X-Left": "3"}))
    config = {"url": f"{api.url}/a b?sig=a%2Fb", "headers": {"X-N": 1}, "body": {"n": "$.get('n')", "on": "2025/10"}}
    reply = await fetch(config, {"n": 7})
    assert (reply["status"], reply["headers"]["x-left"], reply["body"]) == (201, "3", {"n": 7, "on": "2025/10"})
    (sent,) = api.requests
    assert (sent.target, sent.headers["X-N"], len(sent.headers["Idempotency-Key"])) == ("/a%20b?sig=a%2Fb", "1", 24)


async def test_credentials_go_only_to_the_origin_that_names_them(fetch, api):
    with Api("elsewhere") as other:
        api.on("GET /", Reply(status=302, headers={"Location": other.url}))
        variables = {api.url: {"token": "$KEY", "headers": {"X-Key": "$KEY"}}}
        assert (await fetch({"url": api.url}, variables=variables))["body"] == "elsewhere"
        await fetch({"url": other.url}, variables=variables)
    assert (api.requests[0].headers["Authorization"], api.requests[0].headers["X-Key"]) == (
        "Bearer open-sesame",
        "open-sesame",
    )
    assert ["sesame" in str(request.headers) for request in other.requests] == [False, False]


@pytest.mark.parametrize(
    ("path", "body", "form", "wanted"),
    [
        ("/fx.xml", '<fx xmlns="u" on="1"><r c="EUR">1.1</r><r>2</r><e/></fx>', None,
         {"fx": {"@on": "1", "r": [{"@c": "EUR", "#text": "1.1"}, "2"], "e": ""}}),
        ("/x", "\ufeff<?xml version='1.0'?>\r\n<a>é</a>", "xml", {"a": "é"}),
        ("/rows.csv", "\ufeffname;city\r\nAda;Rome\r\n", None, [{"name": "Ada", "city": "Rome"}]),
        ("/x", '{"a": 1}\n{"a": 2}\n', "jsonl", [{"a": 1}, {"a": 2}]),
        ("/x", '{"a": 1}', "text", '{"a": 1}'),
    ],
)  # fmt: skip
async def test_a_reply_is_read_in_its_format(fetch, api, path, body, form, wanted):
    api.on(f"GET {path}", body)
    assert (await fetch({"url": api.url + path} | ({"format": form} if form else {})))["body"] == wanted


@pytest.mark.parametrize(
    ("reply", "config", "code"),
    [
        ('<!DOCTYPE a [<!ENTITY x "y">]><a>&x;</a>', {"format": "xml"}, "bad-xml"),
        ("<a>" * 300 + "</a>" * 300, {"format": "xml"}, "bad-xml"),
        ("<html>", {"format": "json"}, "bad-json"),
        ('{"a": 1}\n{"a"\n{"a": 3}\n', {"format": "jsonl"}, "bad-row"),
        (Reply("gone", 404), {}, "http-error"),
        ("", {"headers": {"X": "a\r\nY: b"}}, "bad-header"),
        ("", {"method": "GET /"}, "bad-value"),
        ("", {"url": "ftp://127.0.0.1/x"}, "bad-url"),
        ("x" * (2**20 + 1), {}, "result-too-large"),
        ("x" * (2**20 + 1), {"to": "big.txt"}, "result-too-large"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_what_cannot_be_sent_or_read_fails_by_name(fetch, api, reply, config, code):
    api.on("*", reply)
    assert (await fetch({"url": api.url} | config, max_result_mb=1, max_download_mb=1)).code == code


async def test_the_address_guard_is_asked_before_anything_is_sent(fetch, api, monkeypatch):
    def refuse(self, url):
        raise FlowmillError("address-refused", "not this one")

    monkeypatch.setattr(Network, "check", refuse)
    assert ((await fetch({"url": api.url})).code, api.requests) == ("address-refused", [])


async def test_to_saves_a_reply_larger_than_a_result_and_a_failure_leaves_the_file(fetch, api, tmp_path):
    (project := tmp_path / "project").mkdir()
    api.on("GET /", data := bytes(range(256)) * 8192, Reply("no", 404))
    reply = await fetch({"url": api.url, "to": "out/data.bin"}, project=project, max_result_mb=1)
    assert reply["file"] == str(project / "out/data.bin")
    assert (await fetch({"url": api.url, "to": "out/data.bin"}, project=project)).code == "http-error"
    assert (project / "out/data.bin").read_bytes() == data


@pytest.mark.parametrize("to", ["../outside.txt", "_files/team/run.sh", "hook.py"])
async def test_to_cannot_leave_the_project_or_plant_code(fetch, api, tmp_path, to):
    (project := tmp_path / "project").mkdir()
    assert ((await fetch({"url": api.url, "to": to}, project=project)).code, api.requests) == ("file-not-writable", [])
