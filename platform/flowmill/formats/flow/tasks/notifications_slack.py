"""Messages to Slack's incoming webhooks."""

import json
import re
from contextlib import suppress
from typing import Any, ClassVar

from flowmill.connectors.messages import Message
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.expressions.authored import MARK, each_text, own, pieces
from flowmill.formats.flow.base import Dynamic, FlowScope, FlowTask, Text, flow_task, spec
from flowmill.formats.flow.tasks.notifications import ExecutionReport, Notification

PACKAGES = ("notifications.slack", "slack", "slack.notifications")


@spec
class ToSlack(Notification):
    inert: ClassVar = (*FlowTask.inert, "options")

    url: Text

    async def content_for_slack(self, scope: FlowScope) -> Values:
        raise NotImplementedError

    async def message(self, message_id: str, scope: FlowScope) -> tuple[Message, Values]:
        url, body = (await scope.text(self.url)).strip(), await self.content_for_slack(scope)
        if not url.lower().startswith(("http://", "https://")):
            raise FlowmillError("bad-url", "`url` is not an HTTP URL", "give the incoming webhook's URL", self.at)
        return Message(id=message_id, to=url, body=body, format="slack"), {}


@flow_task(*(f"{package}.SlackIncomingWebhook" for package in PACKAGES))
@spec
class SlackIncomingWebhook(ToSlack):
    payload: Dynamic | None = None
    message_text: Text | None = None

    async def content_for_slack(self, scope: FlowScope) -> Values:
        payload = await self.content(self.payload, scope)
        if isinstance(payload, str):
            payload = _read_json(payload)
        if self.message_text and isinstance(payload, dict | None):
            payload = {"text": await self.content(self.message_text, scope)} | (payload or {})
        if not isinstance(payload, dict):
            fix = 'write `payload` as {"text": "..."}, or give `messageText`'
            raise FlowmillError("bad-value", "`payload` is not a JSON object", fix, self.at)
        return payload


@flow_task(*(f"{package}.SlackExecution" for package in PACKAGES))
@spec
class SlackExecution(ToSlack, ExecutionReport):
    channel: Text | None = None
    username: Text | None = None
    icon_url: Text | None = None
    icon_emoji: Text | None = None

    async def content_for_slack(self, scope: FlowScope) -> Values:
        headline, text = await self.report(scope)
        given = [name for name in ("channel", "username", "icon_url", "icon_emoji") if getattr(self, name)]
        looks = {name: own(await scope.text(getattr(self, name))) for name in given}
        return {"text": f"{own('*')}{headline}{own('*')}\n{text}", **looks}


def _read_json(text: str) -> Any:
    """Marked JSON as marked values, or None. A value fills one string or stands for one value, and adds no key."""
    # While it is JSON, the marks stand around the values and not around the author's words.
    source, in_string = [], False
    for piece, is_own in pieces(text):
        if is_own:
            in_string ^= re.sub(r"\\.", "", piece).count('"') % 2 == 1
            source.append(piece)
        elif in_string:
            source.append(MARK + json.dumps(_decoded(f'"{piece}"', piece))[1:-1] + MARK)
        else:
            source.append(json.dumps(own(_decoded(piece, piece))))
    return each_text(_decoded("".join(source), None), lambda each: each and f"{MARK}{each}{MARK}")


def _decoded(source: str, otherwise: Any) -> Any:
    """A template may have written its value as JSON already."""
    with suppress(ValueError, RecursionError):
        return json.loads(source, strict=False)
    return otherwise
