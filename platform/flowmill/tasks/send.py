"""The `send` task."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar, Literal

from flowmill.connectors.messages.message import Attachment, Message, as_page, as_text, check_attached, route_of
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, NotFound, Problem
from flowmill.engine.attempt import Attempt
from flowmill.expressions.authored import each_text, marking_expression, own
from flowmill.tasks.base import Task, TaskScope, task
from flowmill.tasks.spec import Locate, Spec, Text, refusal, spec

MARKED = ("to", "subject", "body", "html", "cc", "bcc", "reply_to", "sender", "headers")
ATTACHMENT_KEYS = {"from", "name", "text", "type", "inline"}


@spec
class SendConfig(Spec):
    closed: ClassVar = True
    aliases: ClassVar = {"from": "sender"}

    to: Text
    """Mail addresses, `slack://CHANNEL`, or the URL of a webhook or a broker."""
    subject: Text | None = None
    body: Text | None = None
    """Plain text. A webhook or a broker also takes a map or a list."""
    html: Text | None = None
    """For mail, beside `body` or in its place."""
    cc: Text | None = None
    bcc: Text | None = None
    reply_to: Text | None = None
    sender: Text | None = None
    """The sender of a mail, only with a mail server of the definition's own."""
    attachments: Text | None = None
    """For mail. Each is a file's URL or glob, `{from, name}` or `{name, text}`."""
    headers: Text | None = None
    """For a webhook."""
    format: Literal["slack"] | None = None
    """For a server that imitates Slack's webhooks."""
    escape: bool = True
    """With false, values in `html` and in Slack's text are taken as markup."""

    def problems_at(self, at: Locate) -> Iterable[Problem]:
        to = self.written["to"]
        return [] if "$" in str(to) else refusal(at(self.written, "to"), check_target, to)

    def message(self, message_id: str, scope: TaskScope) -> Message:
        """Without its attachments."""
        written = {self.aliases.get(key, key.replace("-", "_")): value for key, value in self.written.items()}

        def marked(name: str) -> Any:
            def evaluate(text: str) -> Any:
                if name == "to" and text.startswith("$") and text[1:].isidentifier():
                    return own(scope.secret(text[1:]))
                return (
                    marking_expression(text, getattr(self, name).at)(scope.state, scope) if "$." in text else own(text)
                )

            value = each_text(written.get(name), evaluate)
            return own(value) if not self.escape and name in ("subject", "body", "html") else value

        parts = {name: marked(name) for name in MARKED}
        parts["html"] = as_page(parts["html"], written.get("html"))
        is_slack = route_of(parts["to"], self.format) in ("slack", "channel")
        if is_slack and self.escape and "{" not in str(written.get("body")):
            # A map that the author did not spell out could hold any block, and so a ping.
            parts["body"] = parts["body"] and as_text(parts["body"])
        return Message(id=message_id, format=self.format, **parts)


@task("send")
@spec
class SendTask(Task):
    """Send one message by mail, to Slack, to a webhook or to a broker. The result holds its `id`.

    Example:
        type: send
        name: tell
        config: {to: "mailto:ops@example.com", subject: Export done, body: "f'{$.(count)} rows'"}
    """

    config: SendConfig

    async def run(self, attempt: Attempt, scope: TaskScope) -> Values:
        async def call() -> Values:
            message = self.config.message(attempt.idempotency_key, scope)
            if given := self.config.attachments and self.config.attachments(scope.state, scope):
                message = replace(message, attachments=await _attachments(given, self.config, attempt, scope))
            if not message.reply_to and route_of(message.to) == "mail":
                message = replace(message, reply_to=await _owners_address(attempt, scope))
            return await scope.services.messages.send(message, scope.variables, attempt)

        # Not by its content, which may hold the time, and would then be sent again on a resume.
        return await attempt.once(attempt.idempotency_key, call)


def check_target(to: Any) -> None:
    """Raises unless a message can go to what is written."""
    if route_of(to) == "mail":
        from flowmill.connectors.messages.addresses import mailboxes, read_targets

        fields = read_targets(own(to))
        mailboxes([fields[name] for name in ("to", "cc", "bcc", "reply-to")])


async def _owners_address(attempt: Attempt, scope: TaskScope) -> str | None:
    from flowmill.connectors.messages.addresses import is_address

    owner = await scope.services.teams.owner_of(attempt.run.kind, attempt.run.name)
    return owner if is_address(owner) else None


async def _attachments(given: Any, config: SendConfig, attempt: Attempt, scope: TaskScope) -> list[Attachment]:
    from flowmill.files import Access
    from flowmill.tasks.places import check_places

    await check_places(config, attempt, scope, reads=["attachments"], among=_places)
    files, access = scope.services.files, Access(scope.variables, attempt)
    found: list[Attachment] = []
    for each in given if isinstance(given, list) else [given]:
        entry = _entry(each)
        name, details = str(entry.get("name") or ""), (str(entry.get("type") or ""), bool(entry.get("inline")))
        if "text" in entry:
            text = entry["text"]
            found.append(
                Attachment(name, text if isinstance(text, bytes) else as_text(text).encode(errors="replace"), *details)
            )
            continue
        if not (sources := await files.list(str(entry["from"]), access)):
            raise NotFound("file-not-found", f"no file to attach matches {entry['from']!r:.200}", "check the pattern")
        check_attached(sum(source.size for source in sources) + sum(len(one.content) for one in found))
        for source in sources:
            found.append(Attachment(name or source.url.rpartition("/")[2], await files.read(source, access), *details))
    return found


def _places(given: Any) -> list[Any]:
    return [_entry(each).get("from") for each in (given if isinstance(given, list) else [given])]


def _entry(given: Any) -> Values:
    entry = {"from": given} if isinstance(given, str) else given
    is_sound = isinstance(entry, dict) and entry.keys() <= ATTACHMENT_KEYS and ("from" in entry) != ("text" in entry)
    if not (is_sound and (entry.get("from") or entry.get("name"))):
        fix = "write a file's URL, {from: URL, name: NAME} or {name: NAME, text: TEXT}"
        raise FlowmillError("bad-attachment", "an item of `attachments` is neither a file nor a named text", fix)
    return dict(entry)
