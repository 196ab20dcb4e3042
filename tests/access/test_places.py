"""A caller chooses no path for a task, but a name within a folder that the author spelt out."""

import pytest

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.core.problem import Denied
from tests.support import agents
from tests.support.api import Api
from tests.support.definitions import compute, install, task, workflow
from tests.support.flows import flow_text, save, until
from tests.support.provider import Provider
from tests.support.server import served
from tests.support.teams import calling

INPUTS = {"v": "$.get('v', 'inbox/*.csv')"}
REFUSED = "place-not-allowed"


def file(action, source, **config):
    return task("file", action, config={"action": action, "from": source, **config}, outputs={"p": "$['files']"})


def mailing(attachments):
    return task("send", "mail", config={"to": "mailto:jo@example.com", "body": "Hi", "attachments": attachments})


def picking(expression):
    return compute("pick", {"p": expression})


def querying(**inputs):
    return task("sql", "ask", config={"url": "duckdb:", "query": "select * from read_csv(:p)"}, inputs=inputs)


def drawing(path):
    return task("connector", "draw", connector={"name": "google-genai", "command": "invoke_image"}, inputs=path)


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
        ([file("read", "$.get('v')[::-1]")], "vsc.yap", REFUSED),
        ([file("write", [{"a": 1}], to="$.get('v').replace('+', '')")], "p+ay.csv", REFUSED),
        ([file("read", "''.join(chr(n) for n in $.(v))")], [*b"pay.csv"], REFUSED),
        ([file("read", "list($.(v))[0]")], {"pay.csv": 1}, REFUSED),
        ([file("read", "f\"inbox/{$.(v).replace('all', '*')}\"")], "all", REFUSED),
        ([picking("f'p{$.(v)}'"), file("read", "$.(p)")], "ay.csv", REFUSED),
        ([picking("f'inbox/{$.(v)}'"), file("read", "$.(p)")], "a.*", REFUSED),
        ([picking("f'inbox/{$.(v)}'"), querying(p="$.(p)")], "../pay.csv", REFUSED),
        ([picking("'*'"), file("read", "$.get('v')[::-1]")], "vsc.yap", REFUSED),
        ([picking("'**/*.csv'"), file("read", "$.get('v')[::-1]")], "vsc.yap/tsoh//:lru", REFUSED),
        ([calling("row"), file("read", "$.get('v')")], "row", REFUSED),
        ([picking("$.get('pay.csv')"), file("read", "$.get('v')")], "pay.csv", REFUSED),
        ([querying(p="$.(v)")], "pay.csv", REFUSED),
        ([drawing({"prompt": "'a'", "image_path": "$.(v)"})], "pay.csv", REFUSED),
        ([querying(p="f'inbox/{$.(v)}.csv'")], "a", None),
        ([picking("'inbox/' + $.(v) + '.csv'"), file("read", "$.(p)")], "a", None),
        ([picking("f'inbox/{$.(v)}*.csv'"), file("read", "$.(p)")], "a", None),
        ([picking("$.get('folder', 'inbox')"), file("read", "f'{$.(p)}/{$.(v)}.csv'")], "a", None),
        ([picking("$PLACE"), file("read", "f'{$.(p)}/{$.(v)}.csv'")], "a", None),
        ([file("write", [{"a": 1}], to="f'sum-{$.(v)}.csv'"), file("read", "$.(p)")], "x", None),
    ],
)
async def test_a_runners_text_leads_nowhere_else(project, steps, given, code):
    async with Flowmill(project.parent / "home", project, {"FLOWMILL_SECRET_PLACE": "inbox"}) as mill:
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


async def test_a_model_and_an_uploads_rows_choose_no_more_than_their_caller(project):
    reading = workflow("read", file("read", "$.get('v')") | {"outputs": {"p": "$"}}, inputs=INPUTS, outputs=["p"])
    rows = task("batch", "rows", config={"from": "$.(v)", "workflow": "read"}, outputs={"p": "$"})
    with Provider() as provider:
        async with Flowmill(project.parent / "home", project, provider.environ) as mill:
            await install(mill, reading, agents.helper({"workflow": "read"}))
            await install(mill, workflow("all", rows, inputs=INPUTS, outputs=["p"]))
            runs = await runs_of(mill, "runner")
            provider.script(agents.calling("read", v="pay.csv"), agents.calling("read", v="inbox/a.csv"), "Done.")
            await runs.start("help", {"question": "What do people earn?"})
            upload = await Operations(mill).files.upload("a.csv", b"v\npay.csv\ninbox/a.csv\n")
            batch = (await runs.start("all", {"v": upload["reference"]}))["outputs"]["p"]
    refused, allowed = map(str, agents.results(provider))
    assert "may not choose a path" in refused and "kept" in allowed
    assert (batch["total"], batch["failed"]) == (2, 1)


async def test_a_file_of_the_run_does_not_open_the_projects_of_that_name(project):
    async with Flowmill(project.parent / "home", project, {}) as mill:
        await install(
            mill, workflow("w", task("wait", "hold", config={"for": 0.5}), file("read", "$.(v)"), inputs=INPUTS)
        )
        runs = await runs_of(mill, "runner")
        run = await runs.start("w", {"v": "pay.csv"}, wait=False)
        (folder := mill.settings.home / "runs" / run["id"]).mkdir(parents=True, exist_ok=True)
        (folder / "pay.csv").write_text("text\nits own\n")
        assert (await runs.result(run["id"]))["error"]["code"] == REFUSED


TAKES_FILE = """
inputs: [{id: v, type: FILE}]
tasks: [{id: show, type: core.debug.Return, format: "{{ read(inputs.v) }}"}]
"""
TAKES_TEXT = "inputs: [{id: v, type: STRING}]\ntasks: [{id: work, %s}]"
SUBFLOW = "type: core.flow.Subflow, namespace: acme, flowId: child, inputs: {v: '%s'}"
SFTP = "type: io.kestra.plugin.fs.sftp.Download, port: 1, "
DUCKDB = "type: io.kestra.plugin.jdbc.duckdb.Query, sql: 'select * from read_csv(:p)', parameters: {p: '%s'}"


@pytest.mark.parametrize(
    ("work", "given", "is_refused"),
    [
        (None, "pay.csv", True),
        (SUBFLOW % "{{ inputs.v | base64decode }}", "cGF5LmNzdg==", True),
        (SUBFLOW % "inbox/{{ inputs.v }}.csv", "a", False),
        (SUBFLOW % "pay.csv", "a", False),
        (DUCKDB % "{{ inputs.v }}", "PROJECT/pay.csv", True),
        (DUCKDB % "PROJECT/inbox/{{ inputs.v }}.csv", "a", False),
        ("type: io.kestra.plugin.jdbc.sqlite.Query, url: '{{ inputs.v }}', sql: select 1", "jdbc:sqlite:a.db", True),
        ("type: io.kestra.plugin.aws.s3.List, bucket: '{{ inputs.v }}'", "no/bucket", True),
        ("type: io.kestra.plugin.gcp.gcs.List, from: '{{ inputs.v }}'", "no-bucket", True),
        (SFTP + "host: '{{ inputs.v }}', from: a.csv", "no/host", True),
        (SFTP + "host: no/host, from: 'in/{{ inputs.v }}'", "../a.csv", True),
    ],
)
async def test_a_runner_chooses_no_place_for_a_flow(project, work, given, is_refused):
    async with Flowmill(project.parent / "home", project, {}) as mill:
        await save(mill, flow_text(TAKES_FILE, "child"))
        work, given = (each and each.replace("PROJECT", str(project)) for each in (work, given))
        name = await save(mill, flow_text(TAKES_TEXT % work)) if work else "acme/child"
        error = (await (await runs_of(mill, "runner")).start(name, {"v": given}))["error"]
        editors = (await (await runs_of(mill, "editor")).start(name, {"v": given}))["error"]
    assert bool(error) == ("may not choose a path" in str(error)) == is_refused
    assert "may not choose a path" not in str(editors)


async def test_a_flow_takes_an_upload_but_no_path_from_a_webhook_or_an_answer(project):
    hook = "triggers: [{id: hook, type: core.trigger.Webhook, key: k, inputs: {v: '{{ trigger.body.v }}'}}]"
    pause = "tasks: [{id: hold, type: core.flow.Pause, onResume: [{id: v, type: FILE}]}]"
    async with served(project.parent, project=project) as server:
        mill = server.mill
        ops, runner = Operations(mill), await runs_of(mill, "runner")
        name, upload = await save(mill, flow_text(TAKES_FILE + hook)), await ops.files.upload("a.csv", b"a")
        assert (await runner.start(name, {"v": upload["reference"]}))["error"] is None
        sent = await server.http.post("/api/v1/executions/webhook/acme/test/k", json={"v": "pay.csv"})
        assert (await ops.runs.result(sent.json()["id"]))["error"]["code"] == REFUSED
        paused = await ops.runs.start(await save(mill, flow_text(pause, "pause")), {}, wait=False)
        await until(mill, paused["id"], ["PAUSED"])
        with pytest.raises(Denied, match=REFUSED):
            await runner.answer(paused["id"], {"v": "pay.csv"})
        await runner.answer(paused["id"], {"v": upload["reference"]})
