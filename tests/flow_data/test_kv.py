import json
import subprocess
import sys
import time

import pytest

from flowmill.app.operations import Operations
from flowmill.client import AsyncClient
from flowmill.core.problem import Conflict, FlowmillError, NotFound
from tests.support.server import ADMIN_KEY, served


@pytest.fixture
def kv(mill):
    return Operations(mill).kv


@pytest.mark.parametrize(
    ("given", "kind", "shown"),
    [
        ("007", None, ("STRING", "007")),
        ({"a": [1]}, None, ("JSON", {"a": [1]})),
        (False, None, ("BOOLEAN", False)),
        (12, "STRING", ("STRING", "12")),
        (" 1.5", "NUMBER", ("NUMBER", 1.5)),
        ("True", "BOOLEAN", ("BOOLEAN", True)),
        ("2030-01-31T09:00:00Z", "DATETIME", ("DATETIME", "2030-01-31T09:00:00Z")),
        ("2030-01-31", "DATE", ("DATE", "2030-01-31")),
        ("pt90m", "DURATION", ("DURATION", "PT1H30M")),
        ("[1]", "JSON", ("JSON", [1])),
    ],
)
async def test_a_value_keeps_its_type(kv, given, kind, shown):
    await kv.set("team", "key", given, kind)
    pair = await kv.get("team", "key")
    assert (pair["type"], pair["value"]) == shown


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (("team", "k", "ten", "NUMBER"), "bad-value"),
        (("team", "k", "NaN", "NUMBER"), "bad-value"),
        (("team", "k", "1", "NUMBR"), "bad-value"),
        (("team", "k", 1, None, "soon"), "bad-duration"),
        (("team", "k", 1, None, "PT0S"), "bad-value"),
        (("team", "", 1), "bad-key"),
        (("Team/x", "k", 1), "bad-namespace"),
        (("team", "k", "x" * 2**24), "value-too-large"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_bad_input_is_refused_and_changes_nothing(kv, arguments, code):
    await kv.set("team", "k", "before")
    with pytest.raises(FlowmillError, match=code):
        await kv.set(*arguments)
    assert (await kv.get("team", "k"))["value"] == "before"


async def test_an_expired_key_is_gone_at_once_and_swept_later(mill, kv, monkeypatch):
    for key in ("brief", "renewed"):
        await kv.set("team", key, 1, ttl="PT1H")
    await kv.set("team", "renewed", 2)
    assert len(await kv.list("team")) == 2
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3601)
    with pytest.raises(NotFound):
        await kv.get("team", "brief")
    assert [key["key"] for key in await kv.list("team")] == ["renewed"]
    assert [await mill.services.kv.sweep() for _ in range(2)] == [1, 0]
    assert list(await mill.store.shelf("kv:team").items()) == ["renewed"]


async def test_a_key_is_kept_unless_it_may_be_overwritten(mill, kv):
    await kv.set("team", "k", "first")
    with pytest.raises(Conflict):
        await mill.store.commit(mill.services.kv.setting("team", "k", "second", overwrite=False))
    assert (await kv.get("team", "k"))["value"] == "first"


async def test_a_secret_in_a_value_is_encrypted_and_masked(mill, kv):
    await mill.secrets.set("KEY", "open-sesame")
    await kv.set("team", "k", "say open-sesame")
    assert b"sesame" not in await mill.store.shelf("kv:team").get("k")
    assert "sesame" not in (await kv.get("team", "k"))["value"]
    assert (await mill.services.kv.get("team", "k")).value == "say open-sesame"


async def test_the_client_does_the_same_on_a_server(tmp_path):
    async with served(tmp_path) as server, AsyncClient(server.url, ADMIN_KEY) as client:
        await client.kv.set("a.b", "x/y z", "5", "NUMBER", "P1D")
        await client.kv.set("a.b", "other", None)
        assert (await client.kv.get("a.b", "x/y z"))["value"] == 5
        assert [(key["key"], bool(key["expires"])) for key in await client.kv.list("a.b", "x")] == [("x/y z", True)]
        assert [await client.kv.delete("a.b", "x/y z") for _ in range(2)] == [True, False]


def test_the_command_stores_and_prints(tmp_path):
    def command(*words):
        line = [sys.executable, "-m", "flowmill", "kv", *words]
        return subprocess.run(
            line,
            cwd=tmp_path,
            env={"FLOWMILL_HOME": str(tmp_path / "home")},
            capture_output=True,
            text=True,
            check=False,
        )

    assert command("set", "team", "limit", "25", "--type", "number").returncode == 0
    assert json.loads(command("get", "team", "limit").stdout) == 25
    assert "write 'limit'" in command("get", "team", "limt").stderr
