import json

import pytest

from tests.support.flows import flow_text, states, task_run, until
from tests.support.server import ADMIN_KEY, bearer

API = "/api/v1"
LOG = "tasks: [{id: say, type: core.log.Log, message: %s}]"
PAUSING = """
tasks:
  - {id: wait, type: core.flow.Pause, onResume: [{id: n, type: INT}]}
  - {id: after, type: core.debug.Return, format: "{{ outputs.wait.onResume.n + 1 }}"}
"""


async def start(server, name="hello", query="wait=true", **sent):
    answer = await server.http.post(f"{API}/executions/acme/{name}?{query}", **sent)
    assert answer.status_code == 200, answer.text
    return answer.json()


async def test_a_flow_is_created_changed_run_at_any_revision_and_deleted(server):
    http, path = server.http, f"{API}/flows/acme/test"
    assert (await http.put(path, content=flow_text(LOG % "one"))).status_code == 404
    await server.add(LOG % "one")
    assert (await http.post(f"{API}/flows", content=flow_text(LOG % "other"))).status_code == 409
    assert (await http.put(path, content=flow_text(LOG % "two", "another"))).status_code == 422
    changed = await http.put(path, content="\ufeff" + flow_text(LOG % "two").replace("\n", "\r\n"))
    assert (changed.json()["revision"], changed.json()["tasks"][0]["message"]) == (2, "two")
    assert [each["revision"] for each in (await http.get(f"{path}/revisions")).json()] == [1, 2]

    old = await start(server, "test", "wait=true&revision=1")
    assert [line["message"] for line in (await http.get(f"{API}/logs/{old['id']}")).json()] == ["one"]
    assert (await http.post(f"{API}/executions/acme/test?revision=3")).status_code == 404
    found = (await http.get(f"{API}/flows/search?namespace=acme&size=1&page=2")).json()
    assert (found["total"], [each["id"] for each in found["results"]]) == (2, ["test"])

    assert (await http.delete(path)).status_code == 204
    assert (await http.get(path)).status_code == (await http.post(f"{API}/executions/acme/test")).status_code == 404
    assert (await http.get(f"{API}/executions/{old['id']}")).json()["flowRevision"] == 1


async def test_a_mistake_in_a_flow_is_placed_and_nothing_is_saved(server):
    text = flow_text("tasks: [{id: say, type: core.log.Lgo, message: hi}]")
    answer = await server.http.post(f"{API}/flows", content=text)
    assert (answer.status_code, list(answer.json())) == (422, ["message"])
    assert ":3:" in answer.text and "log.Log" in answer.text
    assert "line 3" in (await server.http.post(f"{API}/flows/validate", content=text)).json()[0]["constraints"]
    assert (await server.http.get(f"{API}/flows/search")).json()["total"] == 1


async def test_a_flow_with_a_script_takes_the_right_to_run_code(server):
    text = flow_text("tasks: [{id: sh, type: io.kestra.plugin.scripts.shell.Commands, commands: ['true']}]")
    answer = await server.http.post(f"{API}/flows", content=text, headers=bearer(await server.token("editor")))
    assert (answer.status_code, "run-code" in answer.text) == (403, True)


@pytest.mark.parametrize(
    ("query", "sent", "named"),
    [
        ("", {"data": {"count": "many"}}, "count"),
        ("", {"files": {"count": (None, "10")}}, "count"),
        ("", {"content": "count=3", "headers": {"content-type": "text/plain"}}, "not JSON"),
        ("labels=bare", {}, "key:value"),
        ("labels=system.replayOf:x", {}, "system."),
        ("revision=first", {}, "revision"),
    ],
)
async def test_a_bad_request_is_refused_before_a_run_exists(server, query, sent, named):
    answer = await server.http.post(f"{API}/executions/acme/hello?{query}", **sent)
    assert (answer.status_code, named in answer.json()["message"]) == (422, True)
    assert await server.mill.runs.find() == []


async def test_a_disabled_flow_is_a_conflict(server):
    await server.add(f"disabled: true\n{LOG % 'hi'}")
    assert (await server.http.post(f"{API}/executions/acme/test")).status_code == 409


async def test_a_file_goes_in_and_comes_out_only_for_those_who_may_see_it(server):
    run = await start(server, files={"files": ("file", b"from a file"), "greeting": ("greeting", b"as a part")})
    assert (task_run(run, "back")["outputs"]["value"], run["inputs"]["greeting"]) == ("from a file", "as a part")
    uri = {"path": run["inputs"]["file"]}
    assert (await server.http.get(f"{API}/executions/{run['id']}/file", params=uri)).content == b"from a file"

    limited = bearer(await server.token("runner", workflows=["acme/hello"]))
    own = await start(server, files={"file": ("a.txt", b"mine")}, headers=limited)
    assert task_run(own, "back")["outputs"] == {}
    path = f"{API}/executions/{own['id']}/file"
    assert (await server.http.get(path, params={"path": own["inputs"]["file"]}, headers=limited)).content == b"mine"
    assert (await server.http.get(path, params=uri, headers=limited)).status_code == 404
    assert (await server.http.get(f"{API}/executions/{run['id']}", headers=limited)).status_code == 404
    found = (await server.http.get(f"{API}/executions/search", headers=limited)).json()
    assert [each["id"] for each in found["results"]] == [own["id"]]


async def test_secrets_are_masked(server):
    await server.add("inputs: [{id: s, type: SECRET}]\n" + LOG % "'{{ inputs.s }}'")
    run = await start(server, "test", data={"s": "hunter-two"})
    log = await server.http.get(f"{API}/logs/{run['id']}/download")
    assert "hunter-two" not in json.dumps(run) + log.text
    assert log.text.endswith(" INFO ***\n")


async def test_executions_are_found_by_flow_state_and_label(server):
    await server.add("tasks: [{id: no, type: core.execution.Fail}]")
    first, failed = await start(server, query="wait=true&labels=team:a:b"), await start(server, "test")
    last = await start(server)

    async def found(query):
        page = (await server.http.get(f"{API}/main/executions/search?{query}")).json()
        return [each["id"] for each in page["results"]], page["total"]

    assert await found("namespace=acme&flowId=hello") == ([last["id"], first["id"]], 2)
    assert await found("labels=team:a:b") == ([first["id"]], 1)
    assert await found("state=FAILED&state=SUCCESS&size=1&page=2") == ([failed["id"]], 3)
    assert await found("namespace=ac") == ([], 0)


async def test_a_pause_is_followed_and_resumed_with_checked_inputs(server):
    await server.add(PAUSING)
    path = f"{API}/executions/{(await start(server, 'test', ''))['id']}"
    seen = []
    async with server.http.stream("GET", f"{path}/follow") as stream:
        async for line in stream.aiter_lines():
            if line.startswith("data:"):
                seen.append(json.loads(line[5:]))
                if seen[-1]["state"]["current"] == "PAUSED":
                    assert (await server.http.post(f"{path}/restart")).status_code == 409
                    assert (await server.http.post(f"{path}/resume", files={"n": (None, "x")})).status_code == 422
                    assert (await server.http.post(f"{path}/resume", files={"n": (None, "4")})).status_code == 204
    assert (seen[-1]["state"]["current"], task_run(seen[-1], "after")["outputs"]) == ("SUCCESS", {"value": "5"})
    assert (await server.http.post(f"{path}/resume")).status_code == 409


async def test_a_kill_stops_a_run_once(server):
    await server.add(PAUSING)
    path = f"{API}/executions/{(await start(server, 'test', ''))['id']}"
    assert [(await server.http.delete(f"{path}/kill")).status_code for _ in range(2)] == [202, 409]
    assert (await server.http.get(path)).json()["state"]["current"] == "KILLED"


async def test_restart_and_replay_keep_what_came_before(server):
    await server.add("""
        tasks:
          - {id: first, type: core.debug.Return, format: "{{ uuid() }}"}
          - {id: second, type: core.debug.Return, format: "{{ kv('k', errorOnMissing=true) }}"}
    """)
    failed = await start(server, "test")
    assert states(failed) == [("first", "SUCCESS"), ("second", "FAILED")]
    await server.http.put(f"{API}/namespaces/acme/kv/k", json="there")
    for verb in (f"replay?taskRunId={task_run(failed, 'second')['id']}", "restart"):
        answer = await server.http.post(f"{API}/executions/{failed['id']}/{verb}")
        run = await until(server.mill, answer.json()["id"])
        assert (run["id"] == failed["id"], run["state"]["current"]) == (verb == "restart", "SUCCESS")
        assert task_run(run, "first")["outputs"] == task_run(failed, "first")["outputs"]
    assert (await server.http.post(f"{API}/executions/{failed['id']}/replay?taskRunId=no")).status_code == 404


@pytest.mark.parametrize(
    ("body", "kind", "value"),
    [
        ('"2030-01-31"', "STRING", "2030-01-31"),
        ("2030-01-31", "DATE", "2030-01-31"),
        ("2030-01-31T09:00:00Z", "DATETIME", "2030-01-31T09:00:00Z"),
        ("PT5M", "DURATION", "PT5M"),
        ("1.5", "NUMBER", 1.5),
        ('{"a": [true]}', "JSON", {"a": [True]}),
    ],
)
async def test_a_value_keeps_its_type(server, body, kind, value):
    path = f"{API}/namespaces/acme/kv"
    await server.http.put(f"{path}/k", content=body, headers={"ttl": "PT1H"})
    assert (await server.http.get(f"{path}/k")).json() == {"type": kind, "value": value}
    (listed,) = (await server.http.get(path)).json()
    assert listed["expirationDate"] > listed["creationDate"]


async def test_basic_auth_carries_a_token_as_its_password(server):
    path = f"{API}/flows/search"
    assert (await server.http.get(path, auth=("anyone", ADMIN_KEY))).status_code == 200
    for refused in ({"auth": (ADMIN_KEY, "")}, {"headers": {"authorization": "Basic ?"}}):
        answer = await server.http.get(path, **refused)
        assert (answer.status_code, list(answer.json())) == (401, ["message"])
    assert API not in (await server.http.get("/api/openapi.json")).text
