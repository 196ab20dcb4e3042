"""Connector definitions, and a way to call them without an engine."""

import asyncio
import json
import os
import textwrap

from flowmill.access.network import Network
from flowmill.connectors import ConnectorCall, Connectors
from flowmill.core.caller import Caller
from flowmill.core.definition import Definition
from flowmill.core.problem import Position
from flowmill.core.settings import Settings


def connector(attachment="", name="demo", **body):
    return Definition("connector", name, body, "", Position("connectors/demo.yml", 1), attachment)


def rest(url, paths, **document):
    document = {"openapi": "3.0.3", "servers": [{"url": url}], "paths": paths, **document}
    return connector(json.dumps(document), filetype="restapi", filename="demo.json")


def script(source, **body):
    return connector(textwrap.dedent(source).lstrip("\n"), filetype="pyscript", filename="demo.py", **body)


class RunCaller(Caller):
    idempotency_key = "key-1"

    def __init__(self, path):
        super().__init__()
        self.path, self.lines = path, []

    def folder(self):
        self.path.mkdir(parents=True, exist_ok=True)
        return self.path

    def log(self, level, message):
        self.lines += message.splitlines()


class Harness:
    def __init__(self, home, environ=None, **settings):
        settings = Settings(home=home, environ={"PATH": os.environ["PATH"], **(environ or {})}, **settings)
        self.network = Network(settings)
        self.connectors = Connectors(settings, self.network)
        self.caller = RunCaller(home / "run")

    async def call(self, definition, command, inputs=None, attributes=None, variables=None, caller=None, **model):
        call = ConnectorCall(command, inputs or {}, attributes or {}, variables or {}, **model)
        return await self.connectors.call(definition, call, caller or self.caller)

    async def close(self):
        await self.connectors.close()
        await self.network.close()


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)
