"""Who may do what, by every way in other than the operations: other protocols, tasks, triggers and files."""

import asyncio
import io
import json
import zipfile
from contextlib import suppress

import pytest

from flowmill.core.problem import Denied, FlowmillError, NotFound
from flowmill.core.run import run_folder
from tests.support.definitions import compute, task, workflow
from tests.support.server import bearer, served
from tests.support.teams import CALLERS, EDITORS, MEMBERS, SECRET, USERS, VIEWERS, own, team_in

SHARING = {"delegates": ["delegate"], "shared": ["friend", "@example.com"], "public": True}
FLOW = """
id: close
namespace: finance
tasks:
- {id: say, type: io.kestra.plugin.core.log.Log, message: confidential}
- {id: keep, type: io.kestra.plugin.core.storage.Write, content: confidential}
triggers:
- {id: daily, type: io.kestra.plugin.core.trigger.Schedule, cron: 0 3 * * *}
"""
CHAT = {"model": "report", "messages": [{"role": "user", "content": "Hello"}]}


@pytest.fixture
async def team(tmp_path):
    """The home lies in the project, as it does by default. The flow `finance/close` is shared as `report` is."""
    (tmp_path / "rows.csv").write_text("text\nconfidential\n")
    async with served(tmp_path, project=tmp_path) as server:
        team = await team_in(server.mill)
        team.http, owner = server.http, await team.ops("owner")
        await owner.definitions.save(FLOW)
        await team.share("finance/close", "admin", **SHARING)
        done = await owner.executions.result((await owner.executions.start("finance/close", {}))["id"])
        team.execution, team.uri = done["id"], done["taskRunList"][1]["outputs"]["uri"]
        yield team


async def those_who(attempt):
    found = set()
    for user in USERS:
        with suppress(Denied, NotFound):
            found |= {user} if await attempt(user) else set()
    return found


def routes(t):
    """Who gets a reply that went well, and holds this text."""
    execution = f"/api/v1/executions/{t.execution}"
    return {
        ("GET /workflow/report", "confidential"): VIEWERS,
        ("POST /workflow/search", "confidential"): VIEWERS,
        (f"GET /workflow/schedule/{t.run}", "report"): VIEWERS,
        ("POST /execution/workflow-search", t.run): VIEWERS,
        ("POST /workflow/execute/report", "executed"): EDITORS,
        ("POST /workflow/stream/report", "executed"): EDITORS,
        ("POST /document/search", t.document): MEMBERS,
        (f"GET /document/{t.document}", "total"): MEMBERS,
        ("GET /v1/models", "report"): EDITORS,
        ("GET /v1/models/report", "report"): EDITORS,
        ("POST /v1/chat/completions", ""): EDITORS,
        (f"GET /get_result/{t.run}", ""): set(),
        (f"GET /v1/job_status/{t.run}", ""): set(),
        ("GET /api/v1/flows/finance/close", "confidential"): VIEWERS,
        ("GET /api/v1/flows/finance/close/revisions", "confidential"): VIEWERS,
        ("GET /api/v1/flows/search", "close"): VIEWERS,
        ("GET /api/v1/executions/search", t.execution): VIEWERS,
        (f"GET {execution}", "close"): VIEWERS,
        (f"GET {execution}/follow", "close"): VIEWERS,
        (f"GET {execution}/file?path={t.uri}", "confidential"): VIEWERS,
        (f"GET /api/v1/logs/{t.execution}", "confidential"): VIEWERS,
        (f"POST {execution}/replay", "close"): EDITORS,
        ("POST /api/v1/executions/finance/close", "close"): EDITORS,
        ("GET /api/v1/namespaces/finance/kv/rate", "3"): MEMBERS,
        (f"GET /api/runs/{t.run}/events", "confidential"): VIEWERS,
        (f"GET /api/runs/{t.execution}/files", "storage"): VIEWERS,
        (f"GET /api/batches/{t.run}", "report"): VIEWERS,
        ("GET /api/metrics", "report"): VIEWERS,
    }


async def test_each_route_answers_exactly_these(team):
    async def answers(user, route, text):
        method, path = route.split()
        body = None if method == "GET" or "/api/v1" in path else CHAT if "chat" in path else {}
        reply = await team.http.request(method, path, json=body, headers=bearer(team.tokens[user]))
        assert reply.status_code < 500, reply.text
        return reply.is_success and text in reply.text

    wanted = routes(team)
    assert {key: await those_who(lambda user, key=key: answers(user, *key)) for key in wanted} == wanted


async def test_each_flow_task_works_for_exactly_these(team):
    """From a namespace of the user's own. What an admin saves is common, and reaches no more."""
    close = {"namespace": "finance", "flowId": "close"}
    steps = [
        (VIEWERS, {"type": "core.log.Fetch", "executionId": team.execution}),
        (CALLERS, {"type": "core.flow.Subflow", **close}),
        (EDITORS, {"type": "core.trigger.Toggle", "trigger": "daily", **close}),
        (set(), {"type": "core.kv.GetKeys", "namespace": "finance"}),
        (set(), {"type": "core.kv.Set", "namespace": "finance.eu", "key": "rate", "value": "1"}),
        (set(), {"type": "core.debug.Return", "format": "{{ kv('rate', 'finance') }}"}),
        (set(), {"type": "core.debug.Return", "format": "{{ secret('finance.KEY') }}"}),
    ]
    for allowed, step in steps:

        async def works(user, step=step):
            return (await team.flow(user, step))["state"]["current"] == "SUCCESS"

        assert await those_who(works) == allowed - {"admin"}, step


async def test_a_trigger_hears_of_and_starts_only_what_its_owner_may(team):
    for user in ("friend", "colleague", "stranger"):
        jobs = [
            {"name": "follow", "after": "report"},
            {"name": "hook", "webhook": f"the-key-of-the-{user}", "target": "report"},
        ]
        await team.save(user, own(user, compute("one", {}), jobs=jobs))
        await team.http.post(f"/hooks/of-{user}/the-key-of-the-{user}", json={})
    runs = (await team.ops("admin")).runs
    started = (await runs.list(name="report"))["runs"]
    assert {run["user"] for run in started if run["state"] != "failed"} == {"owner", "friend"}
    await (await team.ops("owner")).runs.start("report")
    async with asyncio.timeout(20):
        while not all([(await runs.list(name=f"of-{user}"))["runs"] for user in ("friend", "colleague")]):
            await asyncio.sleep(0.05)
    assert (await runs.list(name="of-stranger"))["runs"] == []


async def test_no_task_reaches_the_home_or_anothers_files(team):
    home = team.mill.settings.home
    upload = await (await team.ops("owner")).files.upload("pay.csv", b"text\nconfidential\n")
    theirs = next(path for path in run_folder(home, team.execution).rglob("*") if path.is_file())
    places = [theirs, theirs.relative_to(home.parent), home / "vault.key", "home/flowmill.db", "home/runs/uploads/*/*"]
    places += [f"{home}/runs/uploads/*/pay.csv", f"{upload['reference']}/../../*/*", "**/pay.csv", "ho*/runs/*/*/*"]

    async def reaches(type, **config):
        step = task(type, "look", config=config, outputs={"found": "$"})
        try:
            found = (await team.outputs("stranger", own("stranger", step, outputs=["found"])))["found"]
        except FlowmillError:
            return False
        return bool(found.get("files") or found.get("rows"))

    for place in ["rows.csv", *map(str, places)]:
        listed = await reaches("file", action="list", **{"from": place})
        read = await reaches("sql", url="duckdb::memory:", query=f"select size from read_blob('{place}')")
        assert (listed, read) == (place == "rows.csv",) * 2, place
    assert not await reaches("sql", url=f"sqlite:{home}/flowmill.db", query="select * from sqlite_master")


async def test_an_only_new_record_is_kept_to_whoever_began_it(team):
    def batch(record):
        return task("batch", "rows", config={"from": "rows.csv", "workflow": "row", "only-new": record})

    await team.save("admin", workflow("row", compute("one", {})))
    await team.save("owner", workflow("unrun", batch(True)))
    await team.outputs("owner", workflow("labels", batch("payroll")))
    await team.share("labels", "admin", **SHARING)
    by_hand = {"from": "rows.csv", "workflow": "row", "only_new": "mine"}
    assert (await (await team.ops("owner")).batches.start(by_hand))["state"] == "success"
    await team.save("stranger", workflow("payroll", compute("one", {})))

    async def reads(user, record):
        return await (await team.ops(user)).batches.record(record)

    assert await those_who(lambda user: reads(user, "payroll")) == VIEWERS - {"member"}
    assert await those_who(lambda user: reads(user, "mine")) == {"owner", "admin"}
    for record in ("payroll", "mine", "unrun/rows"):
        with pytest.raises(Denied, match="someone else's"):
            await team.outputs("stranger", own("stranger", batch(record)))
    await team.outputs("owner", workflow("renamed", batch("payroll")))
    with pytest.raises(Denied, match="role admin"):
        await team.save("stranger", workflow("flowmill-batch", compute("one", {})))


def zipped(kind, content):
    manifest = {"setup": {"title": "Rates", "value": "rates"}, "datasets": [{"type": kind, "path": "it.yml"}]}
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("_install.yml", json.dumps(manifest))
        archive.writestr("it.yml", json.dumps(content))
        archive.writestr("rates.json", '{"usd": 1}')
    return data.getvalue()


async def test_a_template_neither_shows_nor_fills_anothers_namespace(team):
    rates = zipped(
        "documents", {"documents": [{"name": "finance/rates", "filename": "rates.json", "filetype": "json"}]}
    )
    stranger = await team.ops("stranger")
    for source in (rates, zipped("workflow", own("stranger", compute("one", {}), namespace="finance"))):
        with pytest.raises(Denied, match="other-namespace"):
            await stranger.templates.install(source)
    name = (await (await team.ops("owner")).templates.install(rates))["template"]

    async def exports(user):
        return await (await team.ops(user)).templates.export(name)

    assert await those_who(exports) == MEMBERS


async def test_a_part_that_names_a_namespace_gets_none_of_its_secrets(team):
    mapping = {"name": "peek", "namespace": "finance", "outputs": {"key": "$KEY"}}
    with pytest.raises(FlowmillError):
        await team.save("stranger", {"mapping": mapping})
    await team.save("owner", {"mapping": {"name": "peek", "outputs": {"key": "$KEY"}}})
    await team.share("peek", shared=["stranger"])
    use = task("mapping", "peek", outputs={"key": "$.get('key')"})
    assert (await team.outputs("owner", own("owner", use, outputs=["key"], namespace="finance")))["key"] == SECRET
    assert (await team.outputs("stranger", own("stranger", use, outputs=["key"])))["key"] is None
