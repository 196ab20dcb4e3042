from datetime import UTC, datetime, timedelta

import pytest

from flowmill import FlowmillError, State
from flowmill.core.problem import Conflict, Denied, Invalid, NotFound, Unauthenticated
from tests.support.folders import workflow


@pytest.mark.parametrize("name", ["echo", "a/b c?#%2F", "..", "größe"])
async def test_names_and_values_arrive_as_they_are(client, name):
    await client.definitions.save(workflow("echo", answer="$.get('n')").replace("echo", f'"{name}"', 1))
    assert (await client.definitions.get(name))["name"] == name
    value = [10**30, "line\u2028break", {"a": None}]
    run = await client.run(name, {"n": value})
    assert run["outputs"]["answer"] == value
    assert [event async for event in client.runs.follow(run["id"])][-1]["run"]["outputs"]["answer"] == value


async def test_runs_are_listed_newest_first_and_paged(client):
    await client.definitions.save(workflow("one", answer="1"))
    ids = [(await client.run("one"))["id"] for _ in range(6)]
    first = await client.runs.list(limit=4, state=State.SUCCESS, since=datetime.now(UTC) - timedelta(hours=1))
    rest = await client.runs.list(before=first["next"])
    assert [run["id"] for run in first["runs"] + rest["runs"]] == ids[::-1]
    assert (await client.runs.replay(ids[0]))["outputs"]["answer"] == 1
    assert await client.runs.prune(days=0, keep=2) == 5


async def test_documents_and_files_make_the_round_trip(client):
    saved = await client.documents.save("notes", {"a": 1}, {"topic": "x"})
    await client.documents.update(saved["_id"], {"a": 2})
    assert (await client.documents.search("notes", sort=("value.a",)))["documents"][0]["value"] == {"a": 2}
    assert await client.documents.delete(name="notes") == 1
    assert (await client.files.upload("a b.bin", b"\0\xff"))["size"] == 2
    assert await client.ready() is None and "flowmill_" in await client.metrics()


async def test_errors_are_those_that_the_server_raised(client, server, connect):
    with pytest.raises(Invalid) as refused:
        await client.definitions.save("mapping:\n  name: bad\n  titel: A\n  ouputs: {}")
    assert [problem.at.line for problem in refused.value.problems if problem.code != "missing-key"] == [3, 4]
    await client.definitions.save(source := workflow("one", answer="1"))
    with pytest.raises(NotFound, match="write 'one'"):
        await client.run("onee")
    with pytest.raises(Conflict):
        await client.definitions.save(source, base_revision=0)
    with pytest.raises(Denied):
        await connect(server.url, await server.token("viewer")).run("one")
    with pytest.raises(Unauthenticated, match="FLOWMILL_API_KEY"):
        await connect(server.url, "").runs.list()
    with pytest.raises(NotFound):
        await anext(client.runs.follow("f" * 24))


@pytest.mark.parametrize(
    "url", ["localhost:8080", "ftp://127.0.0.1", "http://", "http://u:hunter2@127.0.0.1", "http://["]
)
async def test_a_bad_address_is_refused_and_not_repeated(connect, url):
    with pytest.raises(FlowmillError, match="bad-url") as refused:
        connect(url)
    assert "hunter2" not in str(refused.value)
