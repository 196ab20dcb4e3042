"""The one installation that all features use, with its three doors and the stand-in for all that it calls."""

import asyncio
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult

import aiohttp
import orjson
import yaml

from benchmarks.harness import HERE, Failed, Provider, started, workspace
from benchmarks.servers import Server, flowmill_server, multiply
from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.client import AsyncClient


@dataclass
class Site:
    folder: Path
    mock: Provider
    mill: Flowmill
    server: Server
    client: AsyncClient
    session: aiohttp.ClientSession
    types: set[str] = field(default_factory=set)
    """Of all the tasks that were defined."""
    closing: AsyncExitStack = field(default_factory=AsyncExitStack)
    """What a job has opened or made on other servers."""

    @property
    def address(self) -> str:
        return f"http://127.0.0.1:{self.mock.port}"

    def path(self, name: str) -> Path:
        """For a file that a definition reaches as `data/NAME`."""
        path = self.folder / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    async def clear(self) -> None:
        await self.closing.aclose()
        shutil.rmtree(self.folder / "data", ignore_errors=True)

    async def define(self, definition: dict[str, Any], attachment: str | None = None) -> None:
        self.types.update(_types_in(definition))
        await Operations(self.mill).definitions.save(as_yaml(definition), attachment=attachment)

    def command(self, *words: object, folder: Path | None = None) -> bytes:
        """What `flowmill` prints."""
        with started([sys.executable, "-m", "flowmill", *words], folder or self.folder, **self.mock.variables) as cli:
            output = cli.stdout.read()
            if cli.child.wait():
                raise cli.failure(f"exited with {cli.child.returncode}")
        return output

    async def post(self, path: str, body: object) -> Any:
        """A call to the stand-in, on bare aiohttp."""
        async with self.session.post(self.address + path, data=orjson.dumps(body)) as reply:
            if not reply.ok:
                raise Failed(f"the stand-in answered {reply.status} to {path}")
            return orjson.loads(await reply.read())

    async def ask(self, text: str, **options: Any) -> str:
        reply = await self.post("/v1/chat/completions", chat(text) | options)
        return str(reply["choices"][0]["message"]["content"])


@asynccontextmanager
async def opened(stored_runs: int) -> AsyncIterator[Site]:
    with workspace() as folder, started([sys.executable, "-m", f"{__package__}.stand_in"], HERE) as stand_in:
        if not (port := stand_in.stdout.readline()):
            raise stand_in.failure("did not start")
        mock = Provider(int(port))
        async with Flowmill(project=folder, environ=mock.variables) as mill:
            await asyncio.gather(*(mill.run("ten-mappings", {"id": n, "n": n}) for n in range(min(stored_runs, 500))))
        multiply(folder, stored_runs)
        with flowmill_server(folder, mock) as (server, _):
            async with (
                Flowmill(project=folder, environ=mock.variables) as mill,
                AsyncClient(f"http://127.0.0.1:{server.port}", server.key) as client,
                aiohttp.ClientSession() as session,
            ):
                site = Site(folder, mock, mill, server, client, session)
                async with site.closing:
                    yield site


def located(server: SplitResult) -> tuple[str, dict[str, Any]]:
    """A server's URL without its login, and the keys of a workflow that logs in to it."""
    root, login = f"{server.scheme}://{server.hostname}", {"username": server.username, "password": server.password}
    return f"{root}:{server.port}", {"context-variables": {root: login}}


def chat(text: str) -> dict[str, Any]:
    return {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}


def as_yaml(value: object) -> str:
    return yaml.dump(orjson.loads(orjson.dumps(value)), Dumper=yaml.CSafeDumper, sort_keys=False)


def program(*words: str, given: bytes = b"") -> bytes:
    return subprocess.run(words, input=given, stdout=subprocess.PIPE, check=True).stdout


async def each(call: Callable[[Any], Awaitable[Any]], items: Iterable[Any], at_once: int = 16) -> list[Any]:
    """The bare form of a loop."""
    turns = asyncio.Semaphore(at_once)

    async def one(item: Any) -> Any:
        async with turns:
            return await call(item)

    return await asyncio.gather(*map(one, items))


def _types_in(value: Any) -> Iterable[str]:
    if isinstance(value, dict) and "type" in value:
        yield str(value["type"])
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _types_in(part)
