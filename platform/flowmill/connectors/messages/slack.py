"""Slack, by an incoming webhook or a bot's token."""

import html
import re
from typing import Any
from urllib.parse import unquote

from flowmill.connectors import Connectors
from flowmill.connectors.messages.message import Message, Variables, as_text
from flowmill.connectors.messages.webhook import post
from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.expressions.authored import escaped, own, pieces, plain

API = "https://slack.com/api"
FIXES = {
    "channel_not_found": "check the channel's name, and invite the bot if it is private",
    "not_in_channel": "invite the bot to the channel",
    "missing_scope": "give the bot the scope chat:write",
    "invalid_auth": "check `token` under `slack` in context-variables",
}
_NOT_PROSE = re.compile(r"(?:url|link|icon|_id|_ts|channel)$")
_MENTION = re.compile(r"(?<!\w)@(?=\w)")


async def post_to_hook(message: Message, variables: Variables, connectors: Connectors, caller: Caller) -> Values:
    return {"status": (await post(message.url, _payload(message), message, variables, connectors, caller)).status}


async def post_to_channel(message: Message, variables: Variables, connectors: Connectors, caller: Caller) -> Values:
    channel = unquote(message.url.partition(":")[2].strip("/"))
    login = variables(f"slack://{channel}") or variables("slack")
    if not login.get("token"):
        fix = "add `slack: {token: $SLACK_TOKEN}` to context-variables, and set that secret"
        raise FlowmillError("missing-credentials", "posting to a Slack channel takes a bot's token", fix)
    url = f"{str(login.get('endpoint') or API).rstrip('/')}/chat.postMessage"
    body = _payload(message) | {"channel": channel}
    answer = (await post(url, body, message, lambda _: {"token": login["token"]}, connectors, caller)).value()
    if not (isinstance(answer, dict) and answer.get("ok")):
        reason = str(answer.get("error"))[:100] if isinstance(answer, dict) else "its reply is not JSON"
        raise FlowmillError("slack-refused", f"Slack refused the message: {reason}", FIXES.get(reason, "check `body`"))
    return {"channel": answer.get("channel"), "ts": answer.get("ts")}


def _payload(message: Message) -> Values:
    """A map is Slack's own payload, and anything else is its text."""
    payload = message.body if isinstance(message.body, dict) else {"text": as_text(message.body)}
    if message.subject:
        heading = own("*") + as_text(message.subject) + own("*")
        payload = payload | {"text": "\n".join(filter(None, [heading, as_text(payload.get("text"))]))}
    if any(not is_own and "." in piece for piece, is_own in pieces(as_text(payload.get("text")))):
        # Slack would make a link of an address in a value, and fetch it for a preview.
        payload = {"parse": "none", "unfurl_links": False, "unfurl_media": False} | payload
    safe: Values = _defused(payload)
    return safe


def _defused(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        if plain(value.get("type")) == "mrkdwn" and not all(is_own for _, is_own in pieces(as_text(value.get("text")))):
            value = {"verbatim": True} | value  # or Slack finds links and mentions in the plain words
        return {name: _defused(item, str(name)) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_defused(item, key) for item in value]
    if isinstance(value, str):
        return plain(value) if _NOT_PROSE.search(key) else escaped(value, _as_words)
    return value


def _as_words(text: str) -> str:
    """Slack's pings and links stand between `<` and `>`. Servers that imitate it also ping on a bare `@name`."""
    return _MENTION.sub("@\N{ZERO WIDTH SPACE}", html.escape(text, quote=False))
