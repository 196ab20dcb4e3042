"""A caller chooses no path for a task, but a name within a folder that the author spelt out."""

import pytest

from flowmill import Flowmill
from flowmill.app.operations import Operations
from tests.support.api import Api
from tests.support.definitions import compute, install, task, workflow
from tests.support.server import served
from tests.support.teams import calling

INPUTS = {"v": "$.get('v', 'inbox/*.csv')"}
REFUSED = "place-not-allowed"


def file(action, source, **config):
    return task("file", action, config={"action": action, "from": source, **config}, outputs={"p": "$['files']"})


def mailing(attachments):
    return task("send", "mail", config={"to": "mailto:jo@example.com", "body": "Hi", "attachments": attachments})


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project/inbox").mkdir(parents=True)
    for name in ("pay.csv", "inbox/a.csv"):
        (tmp_path / "project" / name).write_text("text\nkept\n")
    return tmp_path / "project"


async def runs_of(mill, role):
    await mill.users.save(role, role)
    return Operations(mill, await mill.users.authenticate((await mill.users.issue(role))[1])).runs


@pytest.mark.parametrize(
    ("steps", "given", "code"),
    [
        ([file("read", "$.get('v')")], "pay.csv", REFUSED),
        ([file("read", "$.get('v')")], ["pay.csv"], REFUSED),
        ([file("read", "f'{$.(v).lower()}.csv'")], "PAY", REFUSED),
        ([file("write", [{"a": 1}], to="$.get('v')")], "pay.csv", REFUSED),
        ([compute("pick", {"p": "$.get('v').split()[1]"}), file("delete", "$.(p)")], "drop pay.csv", REFUSED),
        ([file("read", "f'inbox/{$.(v)}.csv'")], "?", REFUSED),
        ([mailing("$.get('v')")], {"from": "pay.csv"}, REFUSED),
        ([mailing([{"from": "f'inbox/{$.(v)}'"}])], "../pay.csv", REFUSED),
        ([task("sql", "ask", config={"url": "sqlite:a.db", "query": "select 1", "to": "$.(v)"})], "pay.csv", REFUSED),
        ([task("script", "sh", config={"language": "shell", "source": "true", "files": "$.(v)"})], "pay.csv", REFUSED),
        ([task("document", "sync", config={"action": "sync", "from": "$.(v)"}, document_name="'a'")], "inbox", REFUSED),
        ([task("batch", "rows", config={"from": "$.(v)", "workflow": "row"})], "pay.csv", REFUSED),
        ([compute("each", {}, foreach={"value": "$['v']", "format": "csv"})], "pay.csv", REFUSED),
        ([compute("each", {}, foreach={"value": "f'inbox/{$.(v)}.csv'"})], "a", None),
        ([task("batch", "rows", config={"from": "$.(v)", "workflow": "row"})], ["pay.csv"], None),
        ([file("read", "f'inbox/{$.(v)}.csv'")], "a", None),
        ([file("read", "$.get('v')")], "inbox/*.csv", None),
        ([file("write", "$.get('v')", to="f'notes/{$.(v)}.txt'")], "why?", None),
        ([file("list", "inbox/"), file("read", "$.(p)")], "inbox", None),
    ],
)
async def test_a_runners_text_leads_nowhere_else(project, steps, given, code):
    async with Flowmill(project.parent / "home", project, {}) as mill:
        await install(mill, workflow("row", compute("one", {})), workflow("direct", *steps, inputs=INPUTS))
        await install(mill, workflow("parent", calling("direct", inputs=INPUTS), inputs=INPUTS))
        runs = await runs_of(mill, "runner")
        direct, called = [(await runs.start(name, {"v": given}))["error"] for name in ("direct", "parent")]
    assert (direct and direct["code"], bool(called)) == (code, bool(code))
    assert "kept" in (project / "pay.csv").read_text()


async def test_a_download_is_refused_before_it_is_fetched(project):
    with Api("new") as api:
        async with Flowmill(project.parent / "home", project, {}) as mill:
            await install(
                mill, workflow("w", task("http", "get", config={"url": api.url, "to": "$.(v)"}), inputs=INPUTS)
            )
            run = await (await runs_of(mill, "runner")).start("w", {"v": "pay.csv"})
    assert (run["error"]["code"], api.requests) == (REFUSED, [])


async def test_an_upload_and_an_editors_or_a_parents_path_are_read_and_a_webhooks_is_not(project):
    jobs = [{"name": "hook", "webhook": "the-key", "inputs": {"v": "$['body']['v']"}}]
    async with served(project.parent, project=project) as server:
        await install(server.mill, workflow("w", file("read", "$.get('v')"), inputs=INPUTS, jobs=jobs))
        await install(server.mill, workflow("parent", calling("w", inputs={"v": "'pay.csv'"})))
        ops, runner = Operations(server.mill), await runs_of(server.mill, "runner")
        upload = await ops.files.upload("a.csv", b"a\n1\n")
        assert (await runner.start("w", {"v": upload["reference"]}))["error"] is None
        assert (await runner.start("parent", {"v": "other"}))["error"] is None
        assert (await (await runs_of(server.mill, "editor")).start("w", {"v": "pay.csv"}))["error"] is None
        run = (await server.http.post("/hooks/w/the-key", json={"v": "pay.csv"})).json()["run"]
        assert (await ops.runs.result(run))["error"]["code"] == REFUSED
