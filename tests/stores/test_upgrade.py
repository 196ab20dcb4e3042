"""Stores that earlier versions wrote. Each holds a finished and a paused run, both started by a user."""

import shutil
from pathlib import Path

import pytest

from flowmill import Flowmill
from flowmill.app.operations import Operations

FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("format-*.db"))
ENVIRON = {"FLOWMILL_VAULT_KEY": "fixture-key-0123456789abcdef0123456789"}


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
async def test_an_earlier_store_opens_whole_and_its_paused_run_goes_on(tmp_path, fixture):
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
