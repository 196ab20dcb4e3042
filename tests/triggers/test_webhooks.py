import asyncio
import hmac
import time

import pytest

from flowmill.core.problem import Invalid, StoreDown
from tests.support.definitions import agent, install, task
from tests.support.events import ended, events, listed, reacting
from tests.support.flows import flow_text, save
from tests.support.server import bearer, served

KEY = "a-long-random-key"
HOOK = f"/hooks/react/{KEY}"


async def post(server, path=HOOK, headers=None, **request):
    return await server.http.post(path, headers={"Authorization": "Bearer of-the-sender"} | (headers or {}), **request)


async def test_a_request_is_the_event_and_never_an_input_or_an_expression(server):
    await install(server.mill, reacting(webhook=KEY, context={"who": "author"}))
    body = {"who": "outsider", "text": "$HOOK", "code": "$.get('who')"}
    headers = {"X-Kind": "push", "X-Gitlab-Token": "hush", "X-Original-URI": HOOK}
    answer = await post(server, f"{HOOK}?who=outsider&n=1&n=2", headers, json=body)
    (run,) = await ended(server.mill)
    event = run.outputs["event"]
    assert (answer.status_code, answer.json(), run.outputs["who"]) == (202, {"run": run.id}, "author")
    assert (event["body"], event["query"]) == (body, {"who": "outsider", "n": ["1", "2"]})
    assert event["headers"]["x-kind"] == "push"
    assert event["headers"].keys().isdisjoint({"authorization", "x-gitlab-token", "x-original-uri"})
    view = await listed(server.mill)
    assert (view["trigger"], view["state"], view["last"]["run"]) == ("webhook", "active", run.id)
    assert KEY not in str(view)


async def test_a_request_whose_run_is_stored_is_accepted_though_the_store_then_fails(server, monkeypatch):
    async def down(*_, **__):
        raise StoreDown("store-unavailable", "the disk is full")

    await install(server.mill, reacting(webhook=KEY))
    monkeypatch.setattr(server.mill.events.ledger, "note_fired", down)
    answer = await post(server)
    (run,) = await ended(server.mill)
    assert (answer.status_code, answer.json()) == (202, {"run": run.id})


async def test_bodies_are_read_as_senders_write_them(server):
    await install(server.mill, reacting(webhook=KEY))
    form = {"content-type": "application/x-www-form-urlencoded"}
    for content in (b'\xef\xbb\xbf{"a": "b=c"}', b"a=1&b=x+y", b"\xff plain", b""):
        await post(server, headers=form, content=content)
    bodies = [event["body"] for event in await events(server.mill)]
    assert bodies == [{"a": "b=c"}, {"a": "1", "b": "x y"}, "\ufffd plain", None]


async def test_a_signed_webhook_takes_only_what_its_sender_signed_lately(server):
    body, now = b'{"a":  "\xc3\xa9"}', int(time.time())

    def digest(before):
        return hmac.new(b"shared", before.encode() + body, "sha256").hexdigest()

    def stripe(at):
        return {"Stripe-Signature": f"t={at},v1=replaced,v1={digest(f'{at}.')}"}

    def slack(at):
        return {"X-Slack-Signature": f"v0={digest(f'v0:{at}:')}", "X-Slack-Request-Timestamp": str(at)}

    async def statuses(*signatures, content=body):
        return {(await post(server, headers=each, content=content)).status_code for each in signatures}

    sound = {"X-Hub-Signature-256": f"sha256={digest('')}"}, stripe(now), slack(now)
    await install(server.mill, reacting(webhook=KEY, **{"signed-with": "$SIGNING"}))
    assert await statuses(*sound, {}) == {503}
    await server.mill.secrets.set("SIGNING", "shared")
    assert await statuses({}, stripe(now - 400), slack(now - 400), stripe("x"), {"X-Slack-Signature": b"\xff"}) == {401}
    assert await statuses(*sound, content=body + b" ") == {401}
    assert await statuses({"X-Hub-Signature-256": digest("1.")}, content=b"1." + body) == {401}
    assert await statuses(*sound) == {202}
    assert [event["body"] for event in await events(server.mill)] == [{"a": "é"}] * 3


@pytest.mark.parametrize(("written", "unset"), [("{{ secret('SIGNING') }}", 503), ("shared", 401)])
async def test_a_flows_webhook_can_want_a_signature_too(server, written, unset):
    hook = f'triggers: [{{id: hook, type: core.trigger.Webhook, key: {KEY}, signedWith: "{written}"}}]'
    await save(server.mill, flow_text(f"tasks: [{{id: say, type: core.log.Log, message: Hi}}]\n{hook}"))
    signed = {"X-Hub-Signature-256": f"sha256={hmac.new(b'shared', b'{}', 'sha256').hexdigest()}"}

    async def status(headers, body=b"{}"):
        return (await post(server, f"/api/v1/executions/webhook/acme/test/{KEY}", headers, content=body)).status_code

    assert await status({}) == unset
    await server.mill.secrets.set("SIGNING", "shared")
    assert [await status({}), await status(signed, b"{ }"), await status(signed)] == [401, 401, 200]
    assert len(await server.mill.runs.find()) == 1
    shown = await server.http.get("/api/v1/flows/acme/test", headers=bearer(await server.token("viewer")))
    assert "signedWith" in shown.text and "shared" not in shown.text


async def test_only_the_right_key_of_a_job_that_is_on_opens(server):
    await install(server.mill, reacting(webhook="$HOOK"), reacting(name="over", webhook=KEY, end="2020-01-01"))
    await install(
        server.mill, reacting(name="unset", webhook="$UNSET"), reacting(name="off", webhook=KEY, enabled=False)
    )
    wrong = ("react/$HOOK", "react/key", f"none/{KEY}", f"over/{KEY}", f"off/{KEY}", "unset/$UNSET", "unset/None")
    answers = {((answer := await post(server, f"/hooks/{path}")).status_code, answer.text) for path in wrong}
    assert [status for status, _ in answers] == [404]
    assert (await listed(server.mill, "unset/on"))["problem"]["code"] == "missing-secret"
    assert (await listed(server.mill, "over/on"))["state"] == "ended"
    for action, status in (("pause", 404), ("resume", 202)):
        await server.http.post(f"/api/schedules/react/on/{action}")
        assert (await post(server, "/hooks/react/key-from-a-secret")).status_code == status


async def test_a_delivery_that_is_sent_again_has_one_run(server):
    await install(server.mill, reacting(webhook=KEY))
    answers = await asyncio.gather(*(post(server, headers={"Idempotency-Key": key}) for key in "aaaab"))
    assert sorted(answer.status_code for answer in answers) == [200, 200, 200, 202, 202]
    assert {answer.json()["run"] for answer in answers} == {run.id for run in await ended(server.mill)}


async def test_a_condition_turns_requests_away_and_one_that_does_not_fit_leaves_a_failed_run(server):
    schema = {"schema": {"inputs": {"properties": {"who": {"type": "string"}}}}}
    job = {"webhook": KEY, "condition": "$['body']['n'] > 1", "inputs": {"who": "$['body']['who']"}}
    await install(server.mill, reacting(keys=schema, **job))
    bodies = ({"n": 1}, {"n": 2, "who": "me"}, {"n": 2, "who": 7}, {"n": "two"})
    assert [(await post(server, json=body)).status_code for body in bodies] == [204, 202, 400, 400]
    good, misfit, unreadable = await ended(server.mill)
    assert (good.outputs["who"], misfit.error.code, unreadable.state) == ("me", "bad-input", "failed")
    assert (await server.http.get(f"/api/runs/{misfit.id}")).json()["state"] == "failed"


async def test_without_overlap_runs_take_turns_and_none_is_dropped(server):
    await install(server.mill, reacting(task("wait", "nap", config={"for": 0.03}), webhook=KEY, overlap=False))
    await asyncio.gather(*(post(server) for _ in range(3)))
    first, second, third = await ended(server.mill)
    assert first.finished <= second.started < second.finished <= third.started


async def test_an_agents_steps_see_its_event(server):
    jobs = [{"name": "on", "webhook": KEY}]
    step = {"name": "react", "outputs": {"event": "$.get('event')"}}
    await install(server.mill, reacting(interval=9999, enabled=False), agent("boss", step, status="active", jobs=jobs))
    await post(server, f"/hooks/boss/{KEY}", json=[1])
    assert (await events(server.mill, "boss"))[0]["body"] == [1]


async def test_a_missing_target_asks_the_sender_to_come_back(server):
    await install(server.mill, reacting(webhook=KEY, target="later"))
    answer = await post(server)
    assert (answer.status_code, "later'" in answer.text, (await listed(server.mill))["state"]) == (503, False, "broken")
    await install(server.mill, reacting(name="later", interval=9999, enabled=False))
    assert ((await post(server)).status_code, (await listed(server.mill))["state"]) == (202, "active")


async def test_a_body_past_the_limit_starts_nothing(tmp_path):
    async with served(tmp_path, max_request_mb=1) as server:
        await install(server.mill, reacting(webhook=KEY))
        assert (await post(server, content=b"x" * (2**20 + 1))).status_code == 413
        assert await ended(server.mill) == []


async def test_a_viewer_cannot_read_a_key_that_is_spelt_out(server):
    await install(server.mill, reacting(webhook="the-first-key", overlap=True), reacting(webhook=KEY))
    viewer, http = bearer(await server.token("viewer")), server.http
    assert KEY in (await http.get("/api/definitions/react")).text
    for path in ("/api/definitions/react", "/api/diff/react", "/workflow/react"):
        text = (await http.get(path, headers=viewer)).text
        assert "***" in text and KEY not in text and "the-first-key" not in text
    text = (await http.post("/workflow/search", json={}, headers=viewer)).text
    assert "***" in text and KEY not in text


@pytest.mark.parametrize(
    "job",
    [
        {"webhook": KEY, "cron": "@daily"},
        {"webhook": ""},
        {"webhook": KEY, "window": "1h"},
        {"webhook": KEY, "context": {"a": 1}, "inputs": {"a": "$"}},
        {"after": []},
        {"after": {"workflows": ["a"], "states": ["done"]}},
        {"interval": 5, "condition": "True"},
        {"poll": {"type": "wait", "config": {"for": 1}}},
        {"listen": "orders"},
    ],
)
async def test_a_job_that_could_not_work_is_refused(mill, job):
    with pytest.raises(Invalid):
        await install(mill, reacting(**job))


async def test_an_error_goes_once_its_cause_is_put_right(server):
    await install(server.mill, reacting(webhook="$LATE", target="later"))
    await post(server)
    assert (await listed(server.mill))["problem"]["code"] == "unknown-workflow"
    await install(server.mill, reacting(name="later", interval=9999, enabled=False))
    assert (await listed(server.mill))["problem"]["code"] == "missing-secret"
    await server.mill.secrets.set("LATE", KEY)
    assert (await listed(server.mill))["state"] == "active"
