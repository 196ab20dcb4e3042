"""What a REST connector sends."""

import email
from datetime import date

import pytest

from flowmill.core.problem import FlowmillError
from tests.support.connectors import connector, rest

TEAM = {"/teams/{id}/all-time": {"get": {}}}
KEY = {"type": "apiKey", "in": "header", "name": "X-Key"}
BEARER = {"type": "http", "scheme": "Bearer"}


def posting(api, media_type, **media):
    return rest(api.url, {"/a": {"post": {"requestBody": {"content": {media_type: media}}}}})


@pytest.mark.parametrize(
    ("value", "sent"),
    [(7, "7"), (0, "0"), ("sr:team:1", "sr:team:1"), ("a/b?c#d é", "a%2Fb%3Fc%23d%20%C3%A9"), ("%2e%2e", "%252e%252e")],
)
async def test_a_path_value_stays_one_segment(mill, api, value, sent):
    await mill.call(rest(f"{api.url}/v1/", TEAM), "get-teams/{id}/all-time", {"id": "loses"}, {"id": value})
    assert api.requests[0].target == f"/v1/teams/{sent}/all-time"
    assert api.requests[0].headers["Idempotency-Key"] == "key-1"


@pytest.mark.parametrize("value", ["..", ".", "../admin", "a\\..\\b", "", None])
async def test_a_value_that_would_name_another_path_is_refused(mill, api, value):
    with pytest.raises(FlowmillError, match=r"\{id\}.*path-value"):
        await mill.call(rest(api.url, TEAM), "get-teams/{id}/all-time", {"id": value})
    assert not api.requests


async def test_inputs_go_where_the_document_declares_them(mill, api):
    parameters = [
        {"name": "tags", "in": "query", "explode": False},
        {"name": "filter", "in": "query", "style": "deepObject"},
        {"name": "theme", "in": "cookie"},
        {"name": "zone", "in": "path", "schema": {"default": "eu"}},
    ]
    paths = {
        "/{zone}/{id}": {"parameters": [{"$ref": "#/components/parameters/a~1b"}], "get": {"parameters": parameters}}
    }
    definition = rest(api.url, paths, components={"parameters": {"a/b": {"name": "X-Trace", "in": "header"}}})
    inputs = {"id": 1, "x-trace": 5, "theme": "a; b=c", "tags": ["a", "b"], "filter": {"x": 1}, "none": None}
    inputs |= {"live": False, "ids": (103, 104), "many": [1, 2], "day": date(2025, 1, 2), "q": "a&b=c+d %41"}
    await mill.call(definition, "get-{zone}/{id}", inputs)

    [request] = api.requests
    assert (request.path, request.headers["X-Trace"], request.headers["Cookie"]) == ("/eu/1", "5", "theme=a%3B%20b=c")
    assert list(request.query.items()) == [
        *[("tags", "a,b"), ("filter[x]", "1"), ("live", "false"), ("ids", "103,104"), ("many", "1"), ("many", "2")],
        *[("day", "2025-01-02"), ("q", "a&b=c+d %41")],
    ]


async def test_a_header_value_cannot_add_a_header(mill, api):
    definition = rest(api.url, {"/a": {"get": {"parameters": [{"name": "X-Note", "in": "header"}]}}})
    with pytest.raises(FlowmillError, match="bad-header"):
        await mill.call(definition, "get-a", {"X-Note": "a\r\nX-Admin: 1"})
    assert not api.requests


@pytest.mark.parametrize(
    ("schemes", "variables", "headers", "query"),
    [
        ({"k": KEY}, {"x-KEY": "s\n", "other": "t"}, {"X-Key": "s"}, {}),
        ({"Mine": KEY}, {"mine": "s", "api_key": "t"}, {"X-Key": "s"}, {}),
        ({"k": KEY}, {"api_key": "s"}, {"X-Key": "s"}, {}),
        ({"k": KEY}, {"x-key": None}, {}, {}),
        ({"k": KEY, "j": KEY | {"name": "X-Other"}}, {"api_key": "s"}, {}, {}),
        ({"k": {"type": "params", "in": "query", "name": "key"}}, {"key": "s"}, {}, {"key": "s"}),
        ({}, {"username": "a", "Password": "b"}, {"Authorization": "Basic YTpi"}, {}),
        ({}, {"Authorization": "s"}, {"Authorization": "Bearer s"}, {}),
        ({}, {"authorization": "Token s"}, {"Authorization": "Token s"}, {}),
        ({"basicAuth": BEARER}, {"basicAuth": "s"}, {"Authorization": "Bearer s"}, {}),
        ({"b": BEARER}, {"api_key": "s"}, {"Authorization": "Bearer s"}, {}),
        ({"b": {"type": "http", "scheme": "basic"}}, {"b": "a:b"}, {"Authorization": "Basic YTpi"}, {}),
    ],
)
async def test_credentials_and_no_other_variables_are_sent(mill, api, schemes, variables, headers, query):
    await mill.call(rest(api.url, {"/a": {"get": {}}}, securitySchemes=schemes), "get-a", variables=variables)
    [request] = api.requests
    usual = {"host", "accept", "accept-encoding", "user-agent", "idempotency-key"}
    sent = {name.title(): value for name, value in request.headers.items() if name.lower() not in usual}
    assert (sent, dict(request.query)) == (headers, query)


async def test_a_key_given_as_an_input_too_is_sent_once(mill, api):
    schemes = {"k": {"type": "apiKey", "in": "query", "name": "api_key"}}
    definition = rest(api.url, {"/a": {"get": {}}}, components={"securitySchemes": schemes})
    await mill.call(definition, "get-a", {"api_key": "input"}, variables={"api_key": "variable"})
    assert api.requests[0].target == "/a?api_key=input"


@pytest.mark.parametrize(
    ("media_type", "body", "sent"),
    [
        ("application/json", {"a": [1, None], "on": date(2025, 1, 2)}, b'{"a":[1,null],"on":"2025-01-02"}'),
        ("application/json", '{"a": 1}', b'{"a": 1}'),
        ("application/json", "12", b'"12"'),
        ("application/x-www-form-urlencoded", {"to": ["a", "b"], "no": None, "t": "é&"}, b"to=a&to=b&t=%C3%A9%26"),
        ("text/csv", "a,é", "a,é".encode()),
        ("image/png", b"\x89PNG", b"\x89PNG"),
    ],
)
async def test_the_body_is_encoded_as_declared(mill, api, media_type, body, sent):
    await mill.call(posting(api, media_type), "post-a", {"body": body})
    assert (api.requests[0].headers["Content-Type"], api.requests[0].body) == (media_type, sent)


async def test_only_the_runs_own_files_are_uploaded(mill, api, tmp_path):
    (made := mill.caller.folder() / "made.png").write_bytes(b"\x89PNG")
    (other := tmp_path / "other.txt").write_text("private")
    (made.parent / "link").symlink_to(other)
    texts = {"other": f"@{other}", "up": "@../other.txt", "link": "@link", "handle": "@zoë"}
    await mill.call(posting(api, "multipart/form-data"), "post-a", {"body": {"media[]": f"@{made}", **texts}})

    [request] = api.requests
    message = email.message_from_bytes(f"Content-Type: {request.headers['Content-Type']}\n\n".encode() + request.body)
    parts = {part.get_param("name", header="content-disposition"): part for part in message.get_payload()}
    file = parts.pop("media[]")
    assert (file.get_filename(), file.get_content_type()) == ("made.png", "image/png")
    assert file.get_payload(decode=True) == b"\x89PNG"
    assert {name: part.get_payload(decode=True).decode() for name, part in parts.items()} == texts


async def test_server_variables_come_from_the_task_the_context_or_the_default(mill, api):
    server = {"url": "{base}/{region}/{version}", "variables": {"version": {"default": "v2"}}}
    definition = rest("", {"/a": {"get": {}}}, servers=[server])
    await mill.call(definition, "get-a", attributes={"region": "x/y?"}, variables={"base": api.url})
    assert api.requests[0].target == "/x%2Fy%3F/v2/a"


async def test_the_servers_setting_replaces_the_documents_url(harness, api):
    definition = connector(filetype="restapi", apiSpec={"paths": {"/a": {"get": {}}}})
    with pytest.raises(FlowmillError, match="no-server"):
        await harness().call(definition, "get-a")
    await harness(servers={"demo": f"{api.url}/mock?tenant=1"}).call(definition, "get-a", {"b": 2})
    assert api.requests[0].target == "/mock/a?tenant=1&b=2"
