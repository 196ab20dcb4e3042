import json

import pytest

from tests.support.flows import run_flow
from tests.support.mail import PASSWORD

VALUE = 'say "hi",\n"channel": "<!channel>'
INPUTS = "inputs: [{id: v, type: STRING}]\n"


def step(type, **properties):
    return json.dumps({"id": "tell", "type": f"io.kestra.plugin.{type}", **properties})


@pytest.mark.parametrize(
    "properties",
    [
        {"payload": '{"text": "<!here> {{ inputs.v }}"}'},
        {"payload": '{"text": "<!here> {% if true %}{{ inputs.v }}{% endif %}"\n}'},
        {"payload": {"text": "<!here> {{ inputs.v }}"}},
        {"messageText": "<!here> {{ inputs.v }}"},
    ],
)
async def test_a_value_stays_text_in_a_slack_payload(mill, hook, properties):
    tell = step("notifications.slack.SlackIncomingWebhook", url=hook.url, **properties)
    await run_flow(mill, f"{INPUTS}tasks: [{tell}]", {"v": VALUE})

    assert hook.posts[0].body == {"text": '<!here> say "hi",\n"channel": "&lt;!channel&gt;'}


@pytest.mark.parametrize("payload", ['{"text": {{ inputs.v | toJson }} }', '{{ {"text": inputs.v} | toJson }}'])
async def test_a_payload_may_write_its_values_as_json(mill, hook, payload):
    tell = step("slack.notifications.SlackIncomingWebhook", url=hook.url, payload=payload)
    await run_flow(mill, f"{INPUTS}tasks: [{tell}]", {"v": VALUE})

    assert hook.posts[0].body == {"text": 'say "hi",\n"channel": "&lt;!channel&gt;'}


async def test_an_execution_is_reported_from_its_errors_or_by_id(mill, hook, inbox):
    tell = step("notifications.slack.SlackExecution", url=hook.url, channel="#ops", customFields={"Team": "data"})
    failed = await run_flow(mill, f"tasks: [{{id: load, type: core.execution.Fail}}]\nerrors: [{tell}]")
    await run_flow(mill, f"tasks: [{step('email.MailExecution', to='a@x.org', executionId=failed['id'])}]")

    assert hook.posts[0].body["channel"] == "#ops"
    assert all(words in hook.posts[0].body["text"] for words in ("Failed task: load", "Team: data", failed["id"]))
    assert inbox.mails[0]["subject"] == "acme.test is FAILED" and "load" in inbox.mails[0].get_content()


async def test_mail_goes_through_the_flows_own_server(mill, inbox):
    (mill.settings.project / "report.csv").write_text("a,b")
    tell = step(
        "notifications.mail.MailSend",
        **{"host": "127.0.0.1", "port": inbox.port, "transportStrategy": "SMTP_TLS", "from": "me@x.org"},
        username="me",
        password=PASSWORD,
        to="a@x.org; b@x.org",
        cc="{{ 'c@x.org;d@x.org' }}",
        htmlTextContent="<b>{{ inputs.v }}</b>",
        attachments=[{"name": "r.csv", "uri": "{{ inputs.f }}", "contentType": "text/csv"}],
    )
    inputs = "inputs: [{id: v, type: STRING}, {id: f, type: FILE}]"
    await run_flow(mill, f"{inputs}\ntasks: [{tell}]", {"v": "<i>", "f": "report.csv"})

    (mail,) = inbox.mails
    assert (mail.sender, len(mail.recipients), inbox.logins) == ("me@x.org", 4, [("me", PASSWORD)])
    assert mail.get_body().get_content().strip() == "<b>&lt;i&gt;</b>"
    assert [(each.get_filename(), each.get_content()) for each in mail.iter_attachments()] == [("r.csv", "a,b")]
