from contextlib import AsyncExitStack

import pytest

from flowmill import Flowmill
from tests.support.definitions import install, task, workflow


class Desk:
    """A project's folder, and workflows that run in it."""

    def __init__(self, mill, folder):
        self.mill, self.folder = mill, folder

    def put(self, name, content):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def text(self, name):
        return (self.folder / name).read_bytes().decode()

    def names(self, under=""):
        base = self.folder / under
        return sorted(str(path.relative_to(base)) for path in base.rglob("*") if path.is_file())

    async def run(self, *tasks, given=None, **keys):
        reads = {key: f"$.get({key!r})" for key in given or ()}
        await install(self.mill, workflow("main", *tasks, outputs=["result"], inputs=reads, **keys))
        return await self.mill.run("main", given)

    async def attempt(self, action, source, to=None, **config):
        """Rows, and text that is written, come as an input."""
        given = {"given": source} if action == "write" else None
        config = {"action": action, "from": "$.get('given')" if given else source, **config}
        config = {key.replace("_", "-"): value for key, value in config.items()} | ({"to": to} if to else {})
        return await self.run(task("file", "it", config=config, outputs={"result": "$"}), given=given)

    async def do(self, *arguments, **config):
        run = await self.attempt(*arguments, **config)
        assert not run.error, run.error
        return run.outputs["result"]

    async def refused(self, *arguments, **config):
        run = await self.attempt(*arguments, **config)
        assert run.error
        return str(run.error)

    async def rows(self, name, **config):
        return (await self.do("read", name, **config))["rows"]


@pytest.fixture
async def desk_with(tmp_path):
    (folder := tmp_path.resolve() / "project").mkdir()

    async def make(environ):
        mill = Flowmill(home=tmp_path / "home", project=folder, environ=environ)
        return Desk(await stack.enter_async_context(mill), folder)

    async with AsyncExitStack() as stack:
        yield make


@pytest.fixture
async def desk(desk_with):
    return await desk_with({})
