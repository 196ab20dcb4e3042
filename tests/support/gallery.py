"""Flowmill with Machina's gallery, where nothing can be reached but two scripted servers on loopback."""

import socket
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache

import yaml

from flowmill import Flowmill
from flowmill.formats.workflow import secret_names
from tests.support.api import Api
from tests.support.needs import shared
from tests.support.provider import Provider

API_KEY = "test-api-key"


@dataclass
class World:
    mill: Flowmill
    provider: Provider
    api: Api

    async def install(self, *templates):
        for template in templates:
            await self.mill.install(shared("corpus/gallery") / template)

    async def outputs(self, name, /, **inputs):
        run = await self.mill.run(name, inputs)
        assert run.state == "success", run.error
        return run.outputs

    async def stored(self, name):
        return await self.mill.documents.search({"name": name}, limit=1000)


@cache
def connectors_and_secrets():
    connectors, secrets = set(), set()
    for path in shared("corpus/gallery").rglob("*.yml"):
        document = yaml.load(path.read_text(), yaml.CSafeLoader) or {}
        connectors.add(document.get("connector", {}).get("name", ""))
        secrets.update(secret_names(document))
    return connectors, secrets


@asynccontextmanager
async def gallery_world(home, monkeypatch):
    connectors, secrets = connectors_and_secrets()
    with Provider() as provider, Api() as api:
        refused = allow_only(monkeypatch, [provider.url, api.url])
        environ = {name: f"{provider.url}/v1" if "URL" in name else API_KEY for name in secrets} | provider.environ
        servers = dict.fromkeys(connectors, api.url)
        async with Flowmill(home=home, environ=environ, servers=servers, model_attempts=1) as mill:
            yield World(mill, provider, api)
    assert refused == []


def allow_only(monkeypatch, urls):
    """Refuses any other connection or name before it leaves the process, and returns the list of those tried."""
    refused, connect, resolve = [], socket.socket.connect, socket.getaddrinfo

    def check(host, port):
        if f"http://{host}:{port}" not in urls:
            refused.append((host, port))
            raise ConnectionRefusedError(f"{host} is not one of this test's servers")

    monkeypatch.setattr(socket.socket, "connect", lambda self, to: check(*to[:2]) or connect(self, to))
    monkeypatch.setattr(socket, "getaddrinfo", lambda h, p, *a, **k: check(h, p) or resolve(h, p, *a, **k))
    return refused
