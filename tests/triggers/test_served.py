"""With real servers, on the real clock."""

import json
import os
import subprocess
import sys
import time
from datetime import datetime
from itertools import pairwise

from flowmill import Client
from tests.support.definitions import agent, install, write
from tests.support.schedules import ticking
from tests.support.server import ADMIN_KEY, serve_command, served


def project_of(folder, definition):
    (folder / "flowmill.yml").touch()
    write(folder, definition)
    return folder


def flowmill(project, *words):
    environ = os.environ | {"FLOWMILL_API_KEY": ADMIN_KEY}
    command = [sys.executable, "-m", "flowmill", "schedules", *words]
    return subprocess.run(command, cwd=project, env=environ, capture_output=True, text=True, check=False)


def slots_after_more(server, more):
    with Client(server.url, ADMIN_KEY) as client:
        before = len(client.runs.list(state="success", limit=1000)["runs"])
        while len(runs := client.runs.list(state="success", limit=1000)["runs"]) < before + more:
            time.sleep(0.05)
        return sorted(datetime.fromisoformat(client.runs.result(run["id"])["outputs"]["slot"]) for run in runs)


def test_p14_two_servers_fire_each_slot_once_though_each_is_killed(tmp_path):
    project = project_of(tmp_path, ticking(interval=0.25, missed="all", overlap=True))
    with serve_command(project) as first, serve_command(project) as second:
        slots_after_more(second, 3)
        first.kill()
        with serve_command(project) as third:
            slots_after_more(third, 3)
            second.kill()
            # Long enough for it to adopt a run that the kill left unfinished.
            slots = slots_after_more(third, 14)
    assert {(later - earlier).total_seconds() for earlier, later in pairwise(slots)} == {0.25}


def test_the_command_works_here_and_on_a_server_and_says_when_nothing_fires(tmp_path):
    project = project_of(tmp_path, ticking(cron="@daily"))
    alone = flowmill(project, "pause", "tick")
    assert ("paused" in alone.stdout, "No server is running" in alone.stderr) == (True, True)
    with serve_command(project) as server:
        [listed] = json.loads(flowmill(project, "resume", "tick/job", "--json", "--url", server.url).stdout)[
            "schedules"
        ]
        asked = flowmill(project, "backfill", "tick", "--from", "2020-01-01", "--to", "2020-01-02", "--url", server.url)
        while (shown := flowmill(project, "show", "tick")).stdout.count("success") < 2:
            assert shown.returncode == 0, shown.stderr
    assert (listed["state"], listed["next"][11:19]) == ("active", "00:00:00")
    assert ("2 will be run" in asked.stderr, shown.stderr) == (True, "")
    assert flowmill(project, "show", "tock").returncode == 2


async def test_p26_machinas_clients_see_and_change_what_really_holds(tmp_path):
    async def fields(answer):
        record = (await answer).json()["data"]
        return record["status"], record["scheduled"]

    async with served(tmp_path) as server:
        http, written = server.http, agent("a", {"name": "w"}, context={"config-frequency": 600})
        await install(server.mill, written)
        assert await fields(http.get("/agent/a")) == ("inactive", False)
        await http.post("/api/schedules/a/resume")
        assert await fields(http.get("/agent/a")) == ("active", True)
        for status in ("inactive", "active"):
            saved = http.put("/agent/a", json=written["agent"] | {"status": status})
            assert await fields(saved) == (status, status == "active")
