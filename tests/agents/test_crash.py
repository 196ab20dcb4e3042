"""A real process, killed in the middle of a tool loop."""

import asyncio
import os
import subprocess
import sys
from collections import Counter

from flowmill import Flowmill
from tests.support.agents import helper
from tests.support.definitions import ask, workflow, write
from tests.support.provider import Say


async def test_a_kill_in_the_third_round_repeats_no_finished_call(tmp_path, provider):
    def name_of(request):
        return f"round {len(request.results) + 1}" if request.tools else request.user.split()[-1]

    async def reply(request):
        name = name_of(request)
        if name == "round 3" and process.poll() is None:
            await asyncio.Future()
        if name in ("round 1", "round 2", "round 3"):
            return Say(calls=[("work", {"job": f"job-{name[-1]}"})])
        return "done"

    provider.reply = reply
    project, home = tmp_path / "project", tmp_path / "home"
    write(project / "workflows", workflow("work", ask("do", {"job": "$.get('job')"}), inputs={"job": "$['job']"}))
    write(project / "workflows", helper({"workflow": "work"}, keys={"context": {"question": "?"}}))
    environ = os.environ | provider.environ | {"FLOWMILL_HOME": str(home)}
    with subprocess.Popen([sys.executable, "-m", "flowmill", "run", "help"], cwd=project, env=environ) as process:
        try:
            await provider.until(lambda: len(provider.chats) == 5, 50)
        finally:
            process.kill()

    async with Flowmill(home, project, provider.environ) as mill:
        (run,) = await mill.runs.unfinished()
        assert (await mill.runs.resume(run.id)).outputs["answer"] == "done"
    once = dict.fromkeys(["round 1", "job-1", "round 2", "job-2", "job-3", "round 4"], 1)
    assert Counter(map(name_of, provider.chats)) == once | {"round 3": 2}
