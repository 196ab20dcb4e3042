import asyncio

import pytest

from flowmill.app.operations import Operations
from flowmill.core.problem import Denied
from flowmill.triggers.events import Held
from tests.support.definitions import compute, task, workflow
from tests.support.events import ended, listed, polled, reacting, relayed


async def owned_by(mill, user, definition, **sharing):
    await mill.users.save(user, "editor")
    ops = Operations(mill)
    await ops.definitions.save_body("workflow", definition["workflow"])
    await ops.teams.share(definition["workflow"]["name"], owner=user, **sharing)


async def test_a_job_follows_only_runs_that_its_owner_may_see_and_runs_as_that_owner(mill):
    await owned_by(mill, "one", workflow("private", compute("count", {"n": "1"})))
    await owned_by(mill, "one", reacting(after="private"))
    await owned_by(mill, "two", reacting(name="curious", after="private"))
    await mill.run("private")
    assert (len(await relayed(mill)), await ended(mill, "curious")) == (1, [])
    assert [run.account for run in await ended(mill)] == ["one"]


async def test_a_poll_stops_when_its_owner_is_gone(mill):
    await owned_by(mill, "one", reacting(poll=compute("look", {"n": "1"}), interval=0.1))
    assert [run.account for run in await polled(mill)] == ["one"]
    await mill.users.remove("one")
    with pytest.raises(Held):
        await polled(mill)
    assert (await listed(mill))["problem"]["code"] == "owner-gone"


async def test_a_key_cannot_be_read_by_copying_its_workflow(mill):
    await mill.users.save("two", "editor")
    await owned_by(mill, "one", reacting(webhook="a-long-random-key"), shared=["two"])
    other = Operations(mill, await mill.users.authenticate((await mill.users.issue("two"))[1]))
    assert (await other.definitions.get("react"))["body"]["jobs"][0]["webhook"] == "***"
    with pytest.raises(Denied):
        await other.definitions.copy("react", "mine")


async def test_workflows_of_two_owners_that_start_and_follow_each_other_come_to_an_end(mill):
    await mill.users.save("two", "editor")
    await owned_by(mill, "one", workflow("theirs", compute("count", {"n": "1"})), shared=["two"])
    await owned_by(mill, "two", reacting(task("workflow", "theirs", config={"wait": False}), after="theirs"))
    await mill.run("theirs")
    async with asyncio.timeout(10):
        assert (len(await relayed(mill)), len(await ended(mill, "theirs"))) == (1, 2)
