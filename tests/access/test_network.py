"""No test here connects to anything but its own loopback server."""

import socket
from types import SimpleNamespace

import aiohttp
import pytest

from flowmill import Flowmill
from flowmill.access import network as module
from flowmill.access.network import Network, guarded
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings
from tests.support.api import Api, Reply
from tests.support.definitions import ask, install, task, workflow


@pytest.fixture
async def open_network(tmp_path):
    made = []

    def make(**environ):
        made.append(Network(Settings(home=tmp_path, environ=environ)))
        return made[-1]

    yield make
    for network in made:
        await network.close()


@pytest.fixture
def no_dns(monkeypatch):
    def refuse(*_, **__):
        raise socket.gaierror("no DNS in this test")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)


@pytest.mark.parametrize(
    "host",
    [
        *("169.254.169.254", "169.254.0.1:8080", "169.254.169.254.", "user:word@169.254.169.254"),
        *("2852039166", "0xa9fea9fe", "0251.0376.0251.0376", "169.254.43518", "169\u3002254\u3002169\u3002254"),
        *("[::ffff:169.254.169.254]", "[::ffff:a9fe:a9fe]", "[64:ff9b::a9fe:a9fe]", "[2002:a9fe:a9fe::]"),
        *("[fe80::1]", "[fe80::1%25eth0]", "[FD00:EC2:0::254]", "100.100.100.200", "Metadata.Google.Internal."),
    ],
)
def test_link_local_and_metadata_addresses_are_refused_in_any_spelling(open_network, host):
    with pytest.raises(FlowmillError, match="address-refused"):
        open_network().check(f"http://{host}/")


@pytest.mark.parametrize("url", ["file:///a", "ftp://a.test/", "a.test/?key=s3cret", "http://", "http://[", ""])
def test_only_http_urls_pass(open_network, url):
    with pytest.raises(FlowmillError, match="bad-url") as caught:
        open_network().check(url)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost:8080", "[::1]", "10.0.0.5", "169.253.0.1", "api.test"])
def test_loopback_private_and_public_addresses_pass(open_network, host):
    assert open_network().check(f"https://{host}/") is None


async def test_a_name_is_refused_if_any_of_its_addresses_is():
    answers = {"good.test": ["10.0.0.5"], "bad.test": ["10.0.0.5", "::ffff:169.254.169.254"]}

    async def resolve(host, port):
        return [{"host": address} for address in answers[host]]

    resolver = guarded(SimpleNamespace(resolve=resolve))
    assert await resolver.resolve("good.test", 80) == [{"host": "10.0.0.5"}]
    with pytest.raises(FlowmillError, match=r"bad\.test"):
        await resolver.resolve("bad.test", 80)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_the_session_guards_addresses_and_names_unasked(open_network, monkeypatch, host):
    monkeypatch.setattr(module, "_is_refused", lambda host: host == "127.0.0.1")
    with Api() as api, pytest.raises(FlowmillError, match="address-refused"):
        await open_network().session().get(api.url.replace("127.0.0.1", host))
    assert not api.requests


async def test_no_cookie_passes_from_one_call_to_the_next(open_network):
    network = open_network()
    with Api(Reply(headers={"Set-Cookie": "user=a"})) as api:
        for _ in range(2):
            (await network.session().get(api.url.replace("127.0.0.1", "localhost"))).release()
    assert "Cookie" not in api.requests[1].headers


async def test_a_proxy_is_used_except_for_loopback_and_listed_hosts(open_network, no_dns):
    with Api("proxied") as proxy, Api("direct") as api:
        session = open_network(HTTP_PROXY=proxy.url.replace("//", "//a:b@"), no_proxy=".inside.test").session()
        assert await (await session.get("http://outside.test/a")).text() == "proxied"
        assert await (await session.get(api.url)).text() == "direct"
        with pytest.raises(aiohttp.ClientConnectorDNSError):
            await session.get("http://db.inside.test/")
    assert [request.headers["Proxy-Authorization"] for request in proxy.requests] == ["Basic YTpi"]


@pytest.mark.parametrize(("login", "sent"), [("", None), ("ann:p%40ss@", "Basic YW5uOnBAc3M=")])
async def test_a_proxy_gets_no_model_key_and_its_password_is_in_no_error(tmp_path, login, sent):
    with Api(Reply(status=403)) as proxy:
        environ = {"OPENAI_API_KEY": "sk-of-the-model", "OPENAI_BASE_URL": "https://models.test/v1"}
        environ["HTTPS_PROXY"] = proxy.url.replace("//", f"//{login}")
        async with Flowmill(tmp_path / "home", environ=environ, model_attempts=1) as mill:
            get = task("http", "get", config={"url": "https://outside.test/"}, continue_on_error=True)
            await install(mill, workflow("w", get, ask("a", {"q": "'hi'"})))
            logs = await mill.runs.logs((await mill.run("w")).id)

    assert {request.headers["Host"] for request in proxy.requests} == {"outside.test", "models.test"}
    assert {request.headers.get("Proxy-Authorization") for request in proxy.requests} == {sent}
    assert "sk-of-the-model" not in str([dict(request.headers) for request in proxy.requests])
    assert "403" in str(logs)
    assert "ann:" not in str(logs)
