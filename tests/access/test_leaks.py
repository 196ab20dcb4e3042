"""What one user's runs make stays out of another's reach."""

import json

import pytest

from flowmill import Flowmill
from flowmill.core.problem import Denied, NotFound
from tests.support.definitions import task, workflow
from tests.support.teams import calling, own, saving, searching, team_in


@pytest.fixture
async def team(tmp_path):
    (tmp_path / "inbox").mkdir()
    for name in ("pay.csv", "inbox/a.csv", "inbox/b.csv"):
        (tmp_path / name).write_text(f"text\n{name}\n")
    async with Flowmill(tmp_path / "home", tmp_path, {}) as mill:
        yield await team_in(mill)


def file(name, outputs=None, **config):
    return task("file", name, config={key.rstrip("_"): value for key, value in config.items()}, outputs=outputs or {})


def making(source):
    return file("make", {"made": "$['files'][0]"}, action="split", from_=source, rows=1)


async def test_a_hidden_childs_files_are_reached_only_by_a_path_that_it_hands_out(team):
    given = {"given": "$.get('given')"}
    read = file("read", {"rows": "$['rows']"}, action="read", from_="$.get('given')")
    await team.save("owner", workflow("private", read, making("pay.csv"), inputs=given))
    steps = calling("private", inputs=given), making("inbox/b.csv")
    await team.save("owner", workflow("front", *steps, inputs=given, outputs=["made"]))
    await team.share("front", "admin", shared=["friend"], as_owner=True)
    mine = own(
        "friend",
        making("inbox/a.csv"),
        calling("front", inputs={"given": "$.get('made')"}),
        file("handed", {"rows": "$['rows']"}, action="read", from_="$.get('result')['made']"),
        file("look", {"found": "$['files']"}, action="list", from_="$.get('made').rsplit('/', 2)[0] + '/**'"),
        outputs=["rows", "found", "made"],
    )
    outputs = await team.outputs("friend", mine)
    assert (outputs["rows"], outputs["found"]) == ([{"text": "inbox/b.csv"}], [outputs["made"]])
    run = (await (await team.ops("friend")).runs.list(name="of-friend"))["runs"][0]["id"]

    async def contents(user):
        files = (await team.ops(user)).files
        return {(await files.download(run, each["path"])).split()[1] for each in await files.list(run)}

    assert await contents("friend") == {b"inbox/a.csv", b"inbox/b.csv"}
    assert await contents("admin") == {b"inbox/a.csv", b"inbox/b.csv", b"pay.csv"}


async def test_a_hidden_subflows_files_are_not_listed(team):
    owner, write = await team.ops("owner"), {"id": "keep", "type": "io.kestra.plugin.core.storage.Write"}
    call = {"id": "call", "type": "io.kestra.plugin.core.flow.Subflow", "namespace": "finance", "flowId": "inner"}
    for name, more in (("inner", []), ("outer", [call])):
        flow = {"id": name, "namespace": "finance", "tasks": [write | {"content": name}, *more]}
        await owner.definitions.save(json.dumps(flow))
    await team.share("finance/outer", shared=["friend"])
    run = (await owner.executions.result((await owner.executions.start("finance/outer", {}))["id"]))["id"]
    for user, wanted in (("owner", {b"inner", b"outer"}), ("friend", {b"outer"})):
        files = (await team.ops(user)).files
        assert {await files.download(run, each["path"]) for each in await files.list(run)} == wanted


async def found_by(team, user, *steps, **filters):
    outputs = await team.outputs(user, own(user, *steps, searching(**filters), outputs=["found"]))
    return [(each["name"], each["value"]) for each in outputs["found"]]


async def test_what_a_workflow_with_no_namespace_saves_is_its_owners(team):
    assert await found_by(team, "friend", saving("diary", "mine"), name="'diary'") == [("diary", "mine")]
    friend, stranger = (await team.ops("friend")).documents, (await team.ops("stranger")).documents
    [saved] = (await friend.search("diary"))["documents"]
    assert saved["name"] == "~friend/diary"
    for user in ("stranger", "admin"):  # what an admin saves is common
        for filters in ({}, {"name": "'diary'"}, {"name": "'/~friend/diary'"}, {"_id": repr(saved["_id"])}):
            assert await found_by(team, user, **filters) == []
    assert (await stranger.collections(), await stranger.count(), await stranger.delete(name=saved["name"])) == (
        [],
        0,
        0,
    )
    with pytest.raises(NotFound):
        await stranger.get(saved["_id"])
    with pytest.raises(Denied):
        await stranger.save(saved["name"], "planted")
    assert await (await team.ops("admin")).documents.count(saved["name"]) == 1


async def test_such_a_workflow_reads_common_documents_and_changes_them_only_by_id(team):
    common = await team.mill.documents.save("faq", "common")
    assert await found_by(team, "friend", name="'faq'") == [("faq", "common")]

    def updating(value, **filters):
        return task("document", "update", config={"action": "update"}, documents={"faq": repr(value)}, filters=filters)

    assert await found_by(team, "friend", updating("mine", name="'faq'"), name="'faq'") == [("faq", "mine")]
    assert await found_by(team, "friend", name="'/faq'") == [("faq", "common")]
    await found_by(team, "friend", updating("corrected", _id=repr(common["_id"])))
    assert await found_by(team, "stranger", name="'faq'") == [("faq", "corrected")]
