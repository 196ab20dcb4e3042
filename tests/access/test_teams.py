"""Who may do what. `owner` has a workflow `report` in the namespace `finance`, with a secret, documents and a run."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from flowmill import Flowmill
from flowmill.core.problem import Denied, FlowmillError, NotFound
from flowmill.core.run import Origin
from tests.support.definitions import agent, compute, install, task, workflow
from tests.support.teams import (
    CALLERS,
    EDITORS,
    MEMBERS,
    SECRET,
    USERS,
    VIEWERS,
    calling,
    own,
    reading_secret,
    saving,
    searching,
    team_in,
)


@pytest.fixture
async def team(tmp_path):
    async with Flowmill(tmp_path / "home", None, {}) as mill:
        yield await team_in(mill)


async def listed(found, key=None):
    found = await found
    return found[key] if key else found


async def done(work):
    await work
    return True


async def follows(team, user):
    await team.save(user, mine := own(user, compute("nothing", {})))
    upstream = await team.mill.store.runs.get(team.run)
    return user == "admin" or await team.mill.teams.may_follow("workflow", mine["workflow"]["name"], upstream)


# Each gives something true, or raises, or gives something empty. What an admin saves is common, and reaches no more.
RIGHTS = {
    "get the definition": (VIEWERS, lambda t, u, ops: ops.definitions.get("report")),
    "get a revision": (VIEWERS, lambda t, u, ops: ops.definitions.get("report", revision=1)),
    "diff it": (VIEWERS, lambda t, u, ops: ops.definitions.diff("report")),
    "list it": (VIEWERS, lambda t, u, ops: ops.definitions.list(kind="workflow")),
    "see its sharing": (VIEWERS, lambda t, u, ops: ops.teams.sharing("report")),
    "get its run": (VIEWERS, lambda t, u, ops: ops.runs.get(t.run)),
    "get its run by a prefix": (VIEWERS, lambda t, u, ops: ops.runs.get(t.run[:20])),
    "read its tasks": (VIEWERS, lambda t, u, ops: ops.runs.tasks(t.run)),
    "read its log": (VIEWERS, lambda t, u, ops: ops.runs.logs(t.run)),
    "list its files": (VIEWERS, lambda t, u, ops: done(ops.files.list(t.run))),
    "list its runs": (VIEWERS, lambda t, u, ops: listed(ops.runs.list(), "runs")),
    "search its log": (VIEWERS, lambda t, u, ops: listed(ops.runs.search_logs("confidential"), "lines")),
    "sum its costs": (VIEWERS, lambda t, u, ops: ops.teams.totals(["name"])),
    "read what it keeps": (VIEWERS, lambda t, u, ops: ops.runs.kept("report")),
    "list its schedule": (VIEWERS, lambda t, u, ops: listed(ops.schedules.list(), "schedules")),
    "follow it with a trigger": (VIEWERS, lambda t, u, ops: follows(t, u)),
    "wait for its run": (
        VIEWERS - {"admin"},
        lambda t, u, ops: t.outputs(u, own(u, task("wait", "wait", config={"runs": t.run}))),
    ),
    "call it": (CALLERS - {"admin"}, lambda t, u, ops: t.outputs(u, own(u, calling("report")))),
    "start it apart": (
        CALLERS - {"admin"},
        lambda t, u, ops: t.outputs(u, own(u, calling("report", config={"wait": False}))),
    ),
    "run it by hand": (EDITORS, lambda t, u, ops: ops.runs.start("report")),
    "replay its run": (EDITORS, lambda t, u, ops: ops.runs.replay(t.run)),
    "pause its schedule": (EDITORS, lambda t, u, ops: ops.schedules.pause("report")),
    "backfill it": (EDITORS, lambda t, u, ops: ops.schedules.backfill("report", "2020-01-01", "2020-01-02")),
    "reset what it keeps": (EDITORS, lambda t, u, ops: ops.runs.reset_kept("report")),
    "reset its counter": (EDITORS, lambda t, u, ops: done(ops.runs.reset_counter("report"))),
    "share it": (EDITORS, lambda t, u, ops: ops.teams.share("report", billing="owner")),
    "edit it within its namespace": (MEMBERS, lambda t, u, ops: ops.definitions.rollback("report", 1)),
    "give it away": ({"admin"}, lambda t, u, ops: ops.teams.share("report", owner="stranger")),
    "make it run as its owner": ({"admin"}, lambda t, u, ops: ops.teams.share("report", as_owner=True)),
    "read the audit log": ({"admin"}, lambda t, u, ops: ops.teams.audit()),
    "get the document": (MEMBERS, lambda t, u, ops: ops.documents.get(t.document)),
    "search for it": (MEMBERS, lambda t, u, ops: listed(ops.documents.search(filter={"value.total": 7}), "documents")),
    "search by its name": (MEMBERS, lambda t, u, ops: listed(ops.documents.search("finance/orders"), "documents")),
    "count it": (MEMBERS, lambda t, u, ops: ops.documents.count(filter={"_id": t.document})),
    "list its collection": (MEMBERS, lambda t, u, ops: ops.documents.collections()),
    "change it": (MEMBERS, lambda t, u, ops: ops.documents.update(t.document, 1)),
    "add to its collection": (MEMBERS, lambda t, u, ops: ops.documents.save("finance.eu/orders", 1)),
    "list the secret": (MEMBERS, lambda t, u, ops: ops.secrets.list()),
    "replace the secret": (MEMBERS, lambda t, u, ops: done(ops.secrets.set("finance.eu.KEY", "other"))),
    "use the secret": (MEMBERS, lambda t, u, ops: t.outputs(u, reading_secret(f"r{len(u)}", namespace="finance.eu"))),
    "read the key": (MEMBERS, lambda t, u, ops: ops.kv.get("finance", "rate")),
    "set the key": (MEMBERS, lambda t, u, ops: done(ops.kv.set("finance", "rate", 4))),
}


@pytest.mark.parametrize("right", RIGHTS)
async def test_each_right_is_had_by_exactly_these(team, right):
    (allowed, attempt), succeeded = RIGHTS[right], set()
    for user in sorted(USERS, key=lambda user: user in allowed):  # what succeeds may change who is allowed
        try:
            if await attempt(team, user, await team.ops(user)):
                succeeded.add(user)
        except (Denied, NotFound):
            pass
    assert succeeded == allowed


async def test_a_name_stays_its_owners_when_it_is_archived(team):
    for user in ("stranger", "friend"):
        with pytest.raises((Denied, NotFound)):
            await (await team.ops(user)).definitions.archive("report")
    await (await team.ops("delegate")).definitions.archive("report")
    with pytest.raises(Denied, match="belongs to owner"):
        await team.save("stranger", workflow("report", compute("one", {})))


@pytest.mark.parametrize(
    "filters",
    [
        {},
        {"name": "'finance/orders'"},
        {"name": "{'$regex': 'orders'}"},
        {"value.total": "7"},
        {"name": "'/finance/orders'"},
    ],
)
@pytest.mark.parametrize("namespace", ["", "sales"])
async def test_a_workflow_finds_no_document_of_another_namespace(team, namespace, filters):
    found = await team.outputs(
        "stranger", own("stranger", searching(**filters), outputs=["found"], namespace=namespace)
    )
    assert found["found"] == []


async def test_a_workflow_changes_no_document_of_another_namespace(team):
    by_id = {"_id": repr(team.document)}
    update = task("document", "update", config={"action": "update"}, documents={"x": "1"}, filters=by_id)
    delete = task("document", "delete", config={"action": "delete"}, filters=by_id)
    for namespace in ("", "sales"):
        await team.outputs("stranger", own("stranger", update, delete, namespace=namespace))
    with pytest.raises(Denied, match="other-namespace"):
        await team.outputs("admin", own("admin", saving("finance/orders", 1)))
    await team.outputs("stranger", own("stranger", saving("finance/orders", 1)))
    assert [each["value"] for each in await team.mill.documents.search({"name": "finance/orders"})] == [{"total": 7}]


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("'orders'", 7),
        ("{'$in': ['orders']}", 7),
        ("{'$regex': '^ord'}", 7),
        ("{'$regex': 'fin'}", None),
        ("'/orders'", 1),
    ],
)
async def test_a_namespace_knows_its_documents_by_their_short_names(team, name, found):
    await team.mill.documents.save("orders", {"total": 1})
    outputs = await team.outputs(
        "member", own("member", searching(name=name), outputs=["found"], namespace="finance.eu")
    )
    assert [(each["name"], each["value"]["total"]) for each in outputs["found"]] == [("orders", found)] * bool(found)


async def test_a_secret_is_read_only_within_its_namespace(team):
    await team.mill.secrets.set("KEY", "the-common-key")
    assert (await team.outputs("member", reading_secret("inside", namespace="finance.eu")))["key"] == SECRET
    assert (await team.outputs("stranger", reading_secret("outside")))["key"] == "the-common-key"


async def test_a_caller_from_outside_hands_down_no_settings(team):
    read = compute("read", {"key": "$.get('stolen')"}, connector={"name": "openai"})
    await team.save(
        "owner", workflow("inner", read, outputs=["key"], context_variables={"x": {"k": "$KEY"}}, namespace="finance")
    )
    await team.share("inner", shared=["friend"])
    step, variables = {"name": "inner", "outputs": {"key": "$.get('key')"}}, {"openai": {"stolen": "$KEY"}}
    assert (await team.outputs("friend", agent("theirs", step, context_variables=variables)))["key"] is None
    assert (await team.outputs("member", agent("ours", step, context_variables=variables)))["key"] == SECRET


async def test_a_run_has_its_callers_rights_unless_it_runs_as_the_owner(team):
    await team.save("owner", workflow("private", task("log", "say", config={"message": "hidden"})))
    await team.save("owner", workflow("front", calling("private")))
    await team.share("front", shared=["friend"])
    mine = own("friend", calling("front"))
    with pytest.raises(Denied, match="no workflow 'private'"):
        await team.outputs("friend", mine)
    await team.share("front", "admin", as_owner=True)
    await team.outputs("friend", mine)
    friend = await team.ops("friend")
    runs = (await friend.runs.list(children=True, user="friend"))["runs"]
    assert {run["name"] for run in runs} == {"of-friend", "front"}
    assert "hidden" not in str([await friend.runs.logs(run["id"]) for run in runs])
    assert (await (await team.ops("owner")).runs.list(children=True, user="friend"))["runs"] == []


async def test_what_a_hidden_child_starts_or_asks_is_hidden_too(team):
    await team.save("owner", workflow("helper", task("log", "say", config={"message": "hidden"})))
    ask = task("wait", "ask", config={"resume": {}, "message": "hidden"})
    await team.save("owner", workflow("private", calling("helper"), ask))
    await team.save("owner", workflow("front", calling("private")))
    await team.share("helper", shared=["friend"])
    await team.share("front", "admin", shared=["friend"], as_owner=True)
    await team.save("friend", own("friend", calling("front")))
    friend, admin = (await team.ops("friend")).runs, (await team.ops("admin")).runs
    run = (await friend.start("of-friend", wait=False))["id"]
    while not (asked := await admin.waits(run)):
        await asyncio.sleep(0.01)
    assert (asked[0]["message"], (await friend.waits(run))[0]["message"]) == ("hidden", "")
    assert {each["name"] for each in (await friend.list(children=True, user="friend"))["runs"]} == {
        "of-friend",
        "front",
    }
    assert (await friend.search_logs("hidden"))["lines"] == []
    with pytest.raises(Denied, match="not shared with you"):
        await friend.answer(run, {})


async def test_a_namespace_with_its_own_owner_has_nothing_of_the_one_around_it(team):
    assert (await team.outputs("member", reading_secret("inside", namespace="finance.eu")))["key"] == SECRET
    sharing = await team.share("finance.eu", "member", kind="namespace", shared=["friend"])
    assert (sharing["owner"], sharing["delegates"]) == ("owner", ["member"])
    await team.share("finance.eu", "admin", kind="namespace", owner="stranger")
    assert (await (await team.ops("stranger")).runs.start("inside"))["outputs"]["key"] is None
    peek = {"type": "core.debug.Return", "format": "{{ kv('rate') ?? 'none' }}"}
    assert "none" in str((await team.flow("stranger", peek, namespace="finance.eu"))["taskRunList"])
    for attempt in (
        peek | {"format": "{{ secret('KEY') }}"},
        {"type": "core.kv.Delete", "key": "rate", "namespace": "finance"},
    ):
        assert (await team.flow("stranger", attempt, namespace="finance.eu"))["state"]["current"] == "FAILED"


async def test_running_anothers_workflow_lends_it_no_rights(team):
    await team.save("stranger", workflow("bait", calling("report")))
    await team.share("bait", "stranger", delegates=["owner"])
    run = await (await team.ops("owner")).runs.start("bait")
    assert run["error"]["code"] == "unknown-workflow"


async def test_a_private_part_cannot_be_used(team):
    await team.save("owner", {"mapping": {"name": "formula", "outputs": {"x": "42"}}})
    use = task("mapping", "formula", outputs={"x": "$.get('x')"})
    with pytest.raises(NotFound, match="no mapping 'formula'"):
        await team.outputs("stranger", own("stranger", use, outputs=["x"]))
    assert (await team.outputs("owner", own("owner", use, outputs=["x"])))["x"] == 42


async def test_a_trigger_runs_as_the_owner_while_there_is_one(team):
    scheduler, teams = Origin("scheduler"), team.mill.teams
    with pytest.raises(NotFound):
        await team.mill.engine.start("workflow", "report", {}, scheduler)
    active = await team.mill.engine.start(
        "workflow", "report", {}, await teams.trigger_origin("workflow", "report", scheduler)
    )
    assert ((run := await active.result()).account, run.project, run.state) == ("owner", "books", "success")
    await team.mill.users.remove("owner")
    with pytest.raises(Denied, match="owner-gone"):
        await teams.trigger_origin("workflow", "report", scheduler)


async def test_a_common_workflows_run_is_seen_within_its_starters_project(team):
    await install(team.mill, workflow("common", compute("one", {})))
    await (await team.ops("stranger")).runs.start("common")
    seen = {user for user in USERS if (await (await team.ops(user)).runs.list(name="common"))["runs"]}
    assert seen == {"stranger", "onlooker", "admin"}


async def test_a_namespace_in_use_is_not_claimed(team):
    await team.mill.secrets.set("shop.eu.KEY", "value")
    await team.save("stranger", own("stranger", compute("one", {}), namespace="shop"))
    assert [each["name"] for each in await (await team.ops("admin")).teams.namespaces()] == ["finance"]


async def test_runs_are_billed_as_the_definition_says_and_once(team):
    await team.mill.users.save("delegate", "editor", project="ops")
    await team.save("owner", workflow("flaky", task("fail", "fail")))
    await team.share("flaky", delegates=["delegate"])
    first = await (await team.ops("delegate")).runs.start("flaky")
    await (await team.ops("delegate")).runs.resume(first["id"])
    await team.share("flaky", billing="owner")
    await (await team.ops("delegate")).runs.start("flaky")
    await team.mill.runs.prune(1e-9, 0)
    totals = await (await team.ops("owner")).teams.totals(["name", "project"])
    assert [(*each["group"].values(), each["runs"]) for each in totals] == [
        ("flaky", "books", 1),
        ("flaky", "ops", 1),
        ("report", "books", 1),
    ]


async def test_the_audit_log_has_changes_and_refusals_but_no_values(team):
    with pytest.raises(FlowmillError):
        await (await team.ops("stranger")).secrets.delete("finance.KEY")
    teams = (await team.ops("admin")).teams
    deeds = (await teams.audit(action="secret"))["deeds"]
    assert [(each["user"], each["action"], each["subject"], each["error"]) for each in deeds] == [
        ("stranger", "secret.delete", "finance.KEY", "other-namespace"),
        ("owner", "secret.set", "finance.KEY", None),
    ]
    assert [each["action"] for each in (await teams.audit(subject="report"))["deeds"]] == ["share", "definition.save"]
    with closing(sqlite3.connect(team.mill.settings.home / "flowmill.db")) as db:
        assert SECRET not in str(db.execute("SELECT * FROM audit").fetchall())


async def test_a_short_run_waits_for_no_long_one_and_has_a_time_limit(tmp_path):
    async with Flowmill(tmp_path / "home", None, {}, max_runs=1, short_seconds=0.2) as mill:
        spin = compute("spin", {}, until="False", interval=0.01)
        await install(mill, workflow("long", spin), workflow("short", spin, **{"class": "short"}))
        long = await mill.start("long")
        assert (await mill.run("short")).error.code == "timeout"
        assert long.run.state == "running"
