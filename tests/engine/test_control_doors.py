"""Answers, kept values and labels, over the API and by command."""

import json
import re
import subprocess
import sys

import pytest

from flowmill.client import AsyncClient
from flowmill.core.problem import FlowmillError
from tests.support.control import wait, waits
from tests.support.definitions import compute, install, task, workflow, write
from tests.support.server import ADMIN_KEY, bearer, served

QUESTION = {"resume": {"required": ["n"]}, "approvers": ["a-runner"]}
ASKING = workflow("main", wait("approve", QUESTION, outputs={"n": "$['n']"}), keep={"n": 0}, labels={"a": "b=c"})


async def test_only_an_approver_with_a_whole_token_may_answer(tmp_path):
    async with served(tmp_path) as server, AsyncClient(server.url, ADMIN_KEY) as client:
        await install(server.mill, ASKING)
        limited = bearer(await server.token("runner", workflows=["main"]))
        started = await server.http.post("/api/runs", json={"name": "main", "wait": False}, headers=limited)
        await waits(server.mill, run_id := started.json()["id"])
        assert [each["approvers"] for each in await client.runs.waits(run_id)] == [["a-runner"]]
        with pytest.raises(FlowmillError, match="not-an-approver"):
            await client.runs.answer(run_id, {"n": 1})
        route, approver = f"/api/runs/{run_id}/answer", bearer(await server.token("runner"))
        for headers, answer, status in ((limited, {"n": 2}, 403), (approver, {}, 422), (approver, {"n": 3}, 200)):
            assert (await server.http.post(route, json={"answer": answer}, headers=headers)).status_code == status
        await client.runs.result(run_id)
        assert (await client.runs.kept("main"), await client.runs.reset_kept("main")) == ({"n": 3}, {"n": 0})
        assert await client.runs.reset_counter("main", kind="workflow") is None
        found = [len((await client.runs.list(labels={"a": value}))["runs"]) for value in ("b=c", "b")]
        assert found == [1, 0]


async def test_a_limited_token_cannot_look_into_a_run_that_its_own_started(tmp_path):
    async with served(tmp_path) as server:
        apart = task("workflow", "inner", config={"wait": False}, outputs={"id": "$['run-id']"})
        await install(server.mill, workflow("inner", compute("a", {})), workflow("main", apart, outputs=["id"]))
        limited = bearer(await server.token("runner", workflows=["main"]))
        run = (await server.http.post("/api/runs", json={"name": "main"}, headers=limited)).json()
        route = f"/api/runs/{run['outputs']['id']}"
        assert [(await server.http.get(route, headers=each)).status_code for each in (limited, {})] == [404, 200]


@pytest.mark.one_machine("the command carries out its own runs")
def test_the_command_says_what_it_waits_for_takes_the_answer_and_stays_for_what_it_started(tmp_path):
    def start(*words):
        command = [sys.executable, "-m", "flowmill", *words]
        return subprocess.Popen(command, cwd=tmp_path, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    apart = task("workflow", "later", config={"wait": False})
    write(tmp_path, {"workflow": ASKING["workflow"] | {"tasks": [*ASKING["workflow"]["tasks"], apart]}})
    write(tmp_path, workflow("later", wait("nap", {"for": 0.2}), compute("a", {}), labels={"late": "yes"}))
    with start("run", "main") as running:
        try:
            advice = next(line for line in running.stderr if "runs answer" in line)
            words = re.search(r"flowmill (.*) --input", advice)[1].split()
            assert "has its answer" in start(*words, "--input", '{"n": 7}').communicate()[1]
            assert running.wait() == 0
        finally:
            running.kill()
    assert json.loads(start("keep", "show", "main").communicate()[0]) == {"n": 7}
    listed = json.loads(start("runs", "list", "--label", "late=yes", "--json").communicate()[0])
    assert [(run["name"], run["state"]) for run in listed] == [("later", "success")]
