"""What a REST connector makes of replies, good and bad."""

import asyncio
import gzip
import socket

import pytest

from flowmill.connectors.restapi import exchange
from flowmill.core.problem import FlowmillError
from tests.support.api import Api, Reply
from tests.support.connectors import rest, until

SCHEMES = {
    "h": {"type": "apiKey", "in": "header", "name": "X-Key"},
    "q": {"type": "apiKey", "in": "query", "name": "k"},
}
SECRETS = {"h": "header-s3cret", "q": "query/s3cret +1", "authorization": "bearer-s3cret"}
JSON = {"Content-Type": "application/json"}


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(exchange, "FIRST_PAUSE", 0.001)


def service(url):
    return rest(url, {"/a": {"get": {}, "post": {}}}, securitySchemes=SCHEMES)


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        ({"id": 2**70 + 1}, {"id": 2**70 + 1}),
        (Reply(b'\xef\xbb\xbf["\xc3\xa9"]', headers=JSON), ["é"]),
        ('{"labelled": "as text"}', {"labelled": "as text"}),
        ("1e5", "1e5"),
        (Reply("<html>", headers=JSON), "<html>"),
        (Reply(b"caf\xe9", headers={"Content-Type": "text/plain; charset=latin-1"}), "café"),
        (b"\x89PNG\xff", b"\x89PNG\xff"),
        (Reply(status=204), {}),
    ],
)
async def test_the_result_is_json_else_text_else_bytes(mill, api, reply, result):
    api.on("GET /a", reply)
    assert await mill.call(service(api.url), "get-a") == result


async def test_an_error_says_what_failed_without_the_query_or_credentials(mill, api):
    def echo(request):
        seen = [request.target, request.query["k"], request.headers["X-Key"], request.headers["Authorization"]]
        return Reply({"denied": seen, "more": "x" * 10**6}, 403)

    api.on("GET /a", echo)
    with pytest.raises(FlowmillError, match=r"connector 'demo', command 'get-a': HTTP 403.*denied") as caught:
        await mill.call(service(api.url), "get-a", {"who": "private"}, variables=SECRETS)
    message = str(caught.value)
    assert "s3cret" not in message and "private" not in message and len(message) < 600


async def test_a_refused_connection_is_retried_and_reported_without_the_query(mill):
    with socket.socket() as closed, pytest.raises(FlowmillError, match="Connection refused") as caught:
        closed.bind(("127.0.0.1", 0))
        await mill.call(service(f"http://127.0.0.1:{closed.getsockname()[1]}"), "post-a", variables=SECRETS)
    assert len(mill.caller.lines) == 2
    assert "s3cret" not in f"{caught.value}{mill.caller.lines}"


@pytest.mark.parametrize(
    ("method", "reply", "attempts"),
    [
        ("get", Reply(status=503), 3),
        ("get", Reply(status=500), 1),
        ("get", Reply(status=404), 1),
        ("post", Reply(status=503), 1),
        ("post", Reply(drop=True), 1),
        ("post", Reply(status=429, headers={"Retry-After": "0"}), 3),
        ("post", Reply(status=503, headers={"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}), 3),
        ("get", Reply(status=429, headers={"Retry-After": "3600"}), 1),
    ],
)
async def test_a_call_is_repeated_only_where_that_is_safe(mill, api, method, reply, attempts):
    api.on("*", reply)
    with pytest.raises(FlowmillError):
        await mill.call(service(api.url), f"{method}-a")
    assert len(api.requests) == attempts


async def test_a_get_survives_dropped_connections(mill, api):
    api.on("GET /a", Reply(drop=True), Reply(drop=True), [1])
    assert await mill.call(service(api.url), "get-a") == [1]


async def test_credentials_follow_a_redirect_only_within_the_origin(mill, api):
    with Api([1]) as other:
        api.on("GET /a", lambda request: Reply(status=301, headers={"Location": request.target.replace("/a", "/b")}))
        api.on("GET /b", lambda request: Reply(status=302, headers={"Location": other.url + request.target}))
        assert await mill.call(service(api.url), "get-a", {"page": 2}, variables=SECRETS) == [1]
    assert api.requests[1].headers["X-Key"] == SECRETS["h"]
    assert other.requests[0].target == "/b?page=2"
    assert "s3cret" not in str(other.requests[0].headers)


async def test_a_signed_redirect_is_followed_byte_for_byte(mill, api):
    target = "/file%3Aa?sig=a%2Fb%3D&name=a%20b"
    with Api([1]) as other:
        api.on("POST /a", Reply(status=303, headers={"Location": other.url + target}))
        await mill.call(service(api.url), "post-a", {"body": {}})
    assert (other.requests[0].method, other.requests[0].target, other.requests[0].body) == ("GET", target, b"")


async def test_a_body_does_not_follow_a_redirect_to_another_origin(mill, api):
    with Api() as other, pytest.raises(FlowmillError, match="another origin"):
        api.on("POST /a", Reply(status=307, headers={"Location": other.url}))
        await mill.call(service(api.url), "post-a", {"body": {"token": "s3cret"}})
    assert not other.requests


@pytest.mark.parametrize(
    ("location", "code"), [("file:///a", "bad-url"), ("/a", "bad-redirect"), ("//[", "bad-redirect")]
)
async def test_each_redirect_is_checked(mill, api, location, code):
    api.on("GET /a", Reply(status=302, headers={"Location": location}))
    with pytest.raises(FlowmillError, match=code):
        await mill.call(service(api.url), "get-a")


async def test_a_reply_over_the_limit_fails_at_once_and_one_at_it_is_whole(harness, api):
    mill, packed = harness(max_result_mb=1), gzip.compress(b"x" * 30 * 2**20)
    api.on("GET /a", "x" * 3 * 2**20, Reply(packed, headers={"Content-Encoding": "gzip"}), "x" * 2**20)
    for size in (r"3\.0", r"at least 1\.\d"):
        with pytest.raises(FlowmillError, match=rf"(?s)is {size} MB, over the limit of 1 MB.*max-result-mb"):
            await mill.call(service(api.url), "get-a")
    assert len(await mill.call(service(api.url), "get-a")) == 2**20
    assert len(api.requests) == 3


async def test_a_timeout_names_its_setting(harness, api):
    api.on("GET /a", Reply(delay=60))
    with pytest.raises(FlowmillError, match="FLOWMILL_CONNECTOR_TIMEOUT"):
        await harness(connector_timeout=0.2).call(service(api.url), "get-a")


async def test_cancelling_closes_every_open_request(mill, api):
    api.on("GET /a", Reply(delay=60))
    calls = [asyncio.create_task(mill.call(service(api.url), "get-a")) for _ in range(120)]
    await until(lambda: len(api.requests) == 120)
    for call in calls:
        call.cancel()
    await until(lambda: all(request.abandoned for request in api.requests))
    assert len(api.requests) == 120
