import pytest
from aiohttp import web

from flowmill.connectors.messages import route_of
from tests.support.control import ran
from tests.support.definitions import task

LOUD = "<!channel> & <https://evil.org|bank> @here"
QUIET = "&lt;!channel&gt; &amp; &lt;https://evil.org|bank&gt; @\u200bhere"


def send(to, **config):
    return task("send", "tell", config={"to": to, **config}, outputs={"sent": "$"})


async def test_a_webhook_gets_the_body_and_one_key_for_all_tries(mill, hook):
    keys = []
    hook.answer = lambda request: web.Response(
        status=200 if keys.append(request.headers["idempotency-key"]) or keys[1:] else 500
    )
    await mill.secrets.set("HOOK", f"{hook.url}/in")
    tell = send("$HOOK", body={"n": "$.(n)", "text": "f'<{$.(n)}>'"}, headers={"X-Team": "data"})
    run = await ran(mill, tell | {"retry": {"attempts": 2, "delay": 0.01}}, given={"n": 3})

    assert (hook.posts[0].body, hook.posts[0].headers["x-team"]) == ({"n": 3, "text": "<3>"}, "data")
    assert keys == [run.outputs["state"]["sent"]["id"]] * 2


@pytest.mark.parametrize("status", [302, 404])
async def test_a_refusal_fails_the_task_and_shows_nothing_of_the_url(mill, hook, status):
    hook.answer = lambda request: web.Response(
        status=status, text=f"no {request.url}, no T0KEN-T0KEN", headers={"location": "/"}
    )
    run = await ran(mill, send(f"{hook.url}/hooks/T0KEN-T0KEN?sig=S1G", body="x"))

    assert run.state == "failed" and hook.tries == 1
    shown = f"{run.error} {await mill.store.runs.logs(run.id)}"
    assert "T0KEN" not in shown and "S1G" not in shown


async def test_in_slack_only_the_author_pings_and_links(mill, hook):
    await ran(mill, send(hook.url, format="slack", subject="News", body="f'<!here> {$.(v)}'"), given={"v": LOUD})
    await ran(mill, send(hook.url, format="slack", body="$.(v)", escape=False), given={"v": LOUD})

    assert hook.posts[0].body["text"] == f"*News*\n<!here> {QUIET}"
    assert hook.posts[0].body["unfurl_links"] is False
    assert hook.posts[1].body == {"text": LOUD}


async def test_slack_blocks_are_escaped_but_their_urls_are_not(mill, hook):
    block = {"text": {"type": "mrkdwn", "text": "$.(v)"}, "accessory": {"url": "$.(url)"}}
    given = {"v": LOUD, "url": "https://x.org/?a=1&b=2"}
    await ran(mill, send(hook.url, format="slack", body={"blocks": [block]}), given=given)

    (sent,) = hook.posts[0].body["blocks"]
    assert sent == {"text": {"type": "mrkdwn", "text": QUIET, "verbatim": True}, "accessory": {"url": given["url"]}}


async def test_a_map_from_a_value_is_text_to_slack(mill, hook):
    await ran(mill, send(hook.url, format="slack", body="$.(v)"), given={"v": {"blocks": [{"type": "broadcast"}]}})

    assert hook.posts[0].body == {"text": '{"blocks":[{"type":"broadcast"}]}'}


async def test_a_channel_is_posted_to_with_the_bots_token(mill, hook):
    bot = {"slack": {"token": "xoxb-1234", "endpoint": hook.url}}
    run = await ran(mill, send("slack://alerts", body="Hi"), context_variables=bot)

    (post,) = hook.posts
    assert (post.path, post.body) == ("/chat.postMessage", {"channel": "alerts", "text": "Hi"})
    assert post.headers["authorization"] == "Bearer xoxb-1234" and run.outputs["state"]["sent"]["ts"] == "1.2"
    hook.answer = lambda request: web.json_response({"ok": False, "error": "not_in_channel"})
    assert "invite" in (await ran(mill, send("slack://alerts", body="Hi"), context_variables=bot)).error.fix


async def test_a_brokers_url_is_published_to(mill, monkeypatch):
    published = []

    async def publish(url, credentials, messages):
        published.append((url, credentials, messages[0].body, messages[0].id))

    monkeypatch.setattr(mill.services.brokers, "publish", publish)
    login = {"redis://127.0.0.1": {"password": "p"}}
    run = await ran(mill, send("redis://127.0.0.1/jobs", body={"a": "b"}), context_variables=login)

    assert published == [
        ("redis://127.0.0.1/jobs", {"password": "p"}, b'{"a":"b"}', run.outputs["state"]["sent"]["id"])
    ]


async def test_what_would_be_left_out_is_refused(mill, hook):
    run = await ran(mill, send(hook.url, body="x", attachments=[{"name": "a", "text": "b"}]))

    assert run.error.cause.endswith("`attachments` is only for mail") and not hook.tries
    assert (await ran(mill, send("$UNSET", body="x"))).error.code == "bad-target"


def test_slack_is_known_by_its_url():
    assert route_of("https://hooks.slack.com/services/T/B/X") == "slack"
    assert route_of("https://hooks.slack.com/triggers/T/1/X") == "webhook"
