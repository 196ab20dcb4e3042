"""Steps that a task makes up as it goes."""

import asyncio

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.core.problem import Problem
from flowmill.engine.parts import run_part
from flowmill.tasks.base import Task, task
from flowmill.tasks.spec import spec
from tests.support.definitions import install, workflow
from tests.support.probe import Outside


@task("rounds")
@spec
class Rounds(Task):
    async def run(self, attempt, scope):
        async def call(key, **options):
            async def work(part):
                return await (part.ask({}) if key == "ask" else part.once(key, lambda: Outside.current.call(key, part)))

            result = await run_part(attempt, key, {"key": key}, work, **options)
            return result.code if isinstance(result, Problem) else result

        return {"results": [await call("tolerated", may_fail=True), *[await call(key) for key in scope.inputs["keys"]]]}


def rounds(*keys):
    step = {"type": "rounds", "name": "agent", "inputs": {"keys": repr(list(keys))}, "outputs": {"all": "$['results']"}}
    return workflow("rounds", step, outputs=["all"])


async def test_a_resume_does_only_the_part_that_failed(mill, outside):
    outside.failing = {"tolerated", "two"}
    await install(mill, rounds("one", "two"))
    run = await mill.run("rounds")
    assert run.error.cause == "task 'agent' failed: the service refused two"
    outside.failing = set()
    run = await mill.runs.resume(run.id)
    assert (run.state, run.outputs["all"]) == ("success", ["refused", {"echo": "one"}, {"echo": "two"}])
    assert (outside.calls, run.usage[0].calls) == ({"tolerated": 1, "one": 1, "two": 2}, 2)


async def test_a_part_waits_for_an_answer_across_a_restart(tmp_path, outside):
    async with Flowmill(tmp_path / "home", None, {}) as mill:
        await install(mill, rounds("one", "ask"))
        active = await mill.start("rounds")
        while not (waits := await Operations(mill).runs.waits(active.run.id)):
            await asyncio.sleep(0.01)
    async with Flowmill(tmp_path / "home", None, {}) as mill:
        await Operations(mill).runs.answer(active.run.id, {"ok": True}, task=waits[0]["task"])
        assert (await mill.runs.resume(active.run.id)).outputs["all"][1:] == [{"echo": "one"}, {"ok": True}]
    assert (waits[0]["task"], outside.calls) == ("agent/ask", {"tolerated": 1, "one": 1})
