import httpx
import pytest

from tests.support.flows import task_run, until

HOOKED = """
inputs: [{id: n, type: INT, required: false}]
tasks: [{id: back, type: core.debug.Return, format: "{{ trigger.body.text }} {{ trigger.parameters.tag }}"}]
triggers:
  - id: hook
    type: core.trigger.Webhook
    key: "{{ secret('HOOK') }}"
    labels: {from: "{{ trigger.body.who }}"}
    inputs: {n: "{{ trigger.body.n ?? 1 }}"}
    conditions: [{type: core.condition.Expression, expression: "{{ trigger.body.who != 'nobody' }}"}]
  - {id: "off", type: core.trigger.Webhook, key: switched-off, disabled: true}
  - {id: unset, type: core.trigger.Webhook, key: "{{ secret('MISSING') }}"}
"""


@pytest.fixture
async def outsider(server):
    await server.add(HOOKED)
    async with httpx.AsyncClient(base_url=f"{server.url}/api/v1", trust_env=False) as http:
        yield http


@pytest.mark.parametrize("tenant", ["", "/main"])
async def test_the_key_alone_starts_a_run_and_the_body_stays_text(server, outsider, tenant):
    body, headers = {"who": "{{ 1 + 1 }}", "text": "{{ secret('HOOK') }}"}, {"Cookie": "a=b", "X-Event": "push"}
    path = f"{tenant}/executions/webhook/acme/test/open-sesame?tag=a&tag=b"
    answer = (await outsider.post(path, json=body, headers=headers)).json()
    assert answer["taskRunList"] == []
    run = await until(server.mill, answer["id"])
    assert task_run(run, "back")["outputs"]["value"] == """{{ secret('HOOK') }} ["a","b"]"""
    assert {"key": "from", "value": "{{ 1 + 1 }}"} in run["labels"]
    kept = run["trigger"]["variables"]["headers"]
    assert (kept["x-event"], "cookie" in kept) == (["push"], False)


async def test_every_wrong_address_gets_the_same_404(server, outsider):
    paths = ["test/wrong", "test/open-sesam", "test/switched-off", "test/é", "hello/open-sesame", "tset/open-sesame"]
    answers = [await outsider.get(f"/executions/webhook/acme/{path}") for path in paths]
    assert {(answer.status_code, answer.text) for answer in answers} == {(404, answers[0].text)}
    assert (await outsider.post("/executions/webhook/acme")).status_code == 401
    assert await server.mill.runs.find() == []


@pytest.mark.parametrize(("body", "status"), [({"who": "nobody"}, 204), ({}, 204), ({"who": "a", "n": "x"}, 422)])
async def test_a_body_that_does_not_fit_starts_nothing(server, outsider, body, status):
    assert (await outsider.put("/executions/webhook/acme/test/open-sesame", json=body)).status_code == status
    assert await server.mill.runs.find() == []


@pytest.mark.parametrize(
    "body",
    [b"\xff\xfe\x00", b'{"a": "\\ud800", "b": NaN, "c": 1e999, "d": 1%s}' % (b"0" * 30), b"[" * 2500 + b"]" * 2500],
)
async def test_an_odd_body_is_taken_or_refused_and_breaks_nothing(server, body):
    await server.add(
        "tasks: [{id: a, type: core.debug.Return}]\ntriggers: [{id: t, type: core.trigger.Webhook, key: k}]"
    )
    answer = await server.http.post("/api/v1/executions/webhook/acme/test/k", content=body)
    assert answer.status_code in (200, 422), answer.text
    assert (await server.http.get("/api/v1/executions/search")).json()["total"] == (answer.status_code == 200)
