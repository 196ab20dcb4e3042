"""A store of each format, as its own version wrote it. Each holds a finished and a paused run, started by a user."""

import shutil

import pytest

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.stores.sqlite.store import FORMATS
from tests.stores.fixtures.make import ENVIRON, HERE

FIXTURES = [HERE / f"format-{number}.db" for number in range(1, len(FORMATS) + 1)]


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
async def test_a_store_of_each_format_opens_whole_and_its_paused_run_goes_on(tmp_path, fixture):
    shutil.copy(fixture, tmp_path / "flowmill.db")
    async with Flowmill(tmp_path, None, ENVIRON) as mill:
        ops = Operations(mill, await mill.users.authenticate((await mill.users.issue("editor"))[1]))
        paused, finished = (await ops.runs.list())["runs"]
        assert (paused["state"], (await ops.runs.get(finished["id"]))["outputs"]["total"]) == ("paused", 3)
        assert len((await ops.runs.search_logs("priced"))["lines"]) == 2
        assert (await ops.definitions.get("approve-order"))["revision"] == 1
        assert await mill.secrets.get("KEY") == "a stored secret"
        assert [tuple(each) for each in await mill.documents.names()] == [
            ("notes", 1, 1, "test/model"),
            ("orders", 2, 0, None),
        ]

        await ops.runs.answer(paused["id"], {"ok": True})
        outputs = (await ops.runs.resume(paused["id"]))["outputs"]

        assert (outputs["total"], outputs["ok"]) == (6, True)
        assert await mill.documents.count({"name": "orders"}) == 2
        assert [(each["group"], each["runs"]) for each in await ops.teams.totals(["user"])] == [({"user": "editor"}, 2)]
