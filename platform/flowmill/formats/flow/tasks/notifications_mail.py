"""Mail."""

import asyncio
from dataclasses import replace
from typing import ClassVar, Literal

from flowmill.connectors.messages import Attachment, Message
from flowmill.connectors.messages.message import as_page, check_attached
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.expressions.authored import MARK
from flowmill.formats.flow.base import Dynamic, FlowScope, FlowTask, Text, flow_task, spec
from flowmill.formats.flow.dynamic import unpacked
from flowmill.formats.flow.places import marked
from flowmill.formats.flow.tasks.notifications import ExecutionReport, Notification

PACKAGES = ("notifications.mail", "email")


@flow_task(*(f"{package}.MailSend" for package in PACKAGES))
@spec
class MailSend(Notification):
    inert: ClassVar = (*FlowTask.inert, "sessionTimeout")

    host: Text | None = None
    port: int | None = None
    username: Text | None = None
    password: Text | None = None
    transport_strategy: Literal["SMTPS", "SMTP_TLS", "SMTP"] = "SMTPS"
    from_: Text | None = None
    to: Text
    cc: Text | None = None
    bcc: Text | None = None
    reply_to: Text | None = None
    subject: Text | None = None
    html_text_content: Text | None = None
    plain_text_content: Text | None = None
    attachments: Dynamic | None = None
    embedded_images: Dynamic | None = None

    async def message(self, message_id: str, scope: FlowScope) -> tuple[Message, Values]:
        page = self.html_text_content
        attached = await _attached(self.attachments, scope, inline=False)
        message = Message(
            id=message_id,
            to=await _addresses(self.to, scope),
            cc=await _addresses(self.cc, scope),
            bcc=await _addresses(self.bcc, scope),
            reply_to=await _addresses(self.reply_to, scope),
            sender=await marked(self.from_, scope),
            subject=await scope.text(self.subject),
            body=await scope.text(self.plain_text_content),
            html=page and as_page(await self.content(page, scope), page.written),
            attachments=attached + await _attached(self.embedded_images, scope, inline=True),
        )
        return message, await self._server(scope)

    async def _server(self, scope: FlowScope) -> Values:
        """Empty for the operator's."""
        login = {key: await scope.text(each) for key in ("username", "password") if (each := getattr(self, key))}
        if not self.host:
            return login
        host = (await scope.text(self.host)).strip()
        address = (f"[{host}]" if ":" in host else host) + (f":{self.port}" if self.port else "")
        if self.transport_strategy == "SMTPS":
            return login | {"url": f"smtps://{address}"}
        if self.transport_strategy == "SMTP_TLS":
            return login | {"url": f"smtp://{address}"}
        return login | {"url": f"smtp://{address}{'' if self.port else ':25'}{'' if login else '?tls=false'}"}


@flow_task(*(f"{package}.MailExecution" for package in PACKAGES))
@spec
class MailExecution(MailSend, ExecutionReport):
    async def message(self, message_id: str, scope: FlowScope) -> tuple[Message, Values]:
        (message, server), (headline, text) = await super().message(message_id, scope), await self.report(scope)
        return replace(message, subject=message.subject or headline, body=message.body or text), server


async def _addresses(given: Dynamic | None, scope: FlowScope) -> list[str]:
    """A value that is the whole property may list several, with semicolons between them."""
    text = await marked(given, scope) or ""
    found = [text] if MARK in text else [each for each in text.split(";") if each.strip()]
    if any("://" in each or each.lstrip().lower().startswith("mailto:") for each in found):
        raise FlowmillError("bad-address", "a URL is not a mail address", "write ann@example.com")
    return found


async def _attached(given: Dynamic | None, scope: FlowScope, *, inline: bool) -> list[Attachment]:
    listed = unpacked(await scope.value(given) or [])
    if not (isinstance(listed, list) and all(isinstance(each, dict) and each.get("uri") for each in listed)):
        fix = "write a list of {uri, name, contentType}"
        raise FlowmillError("bad-attachment", "an attachment has no `uri`", fix)
    paths = [scope.storage.path(str(each["uri"])) for each in listed]
    check_attached(sum(path.stat().st_size for path in paths))
    return [
        Attachment(
            str(each.get("name") or path.name),
            await asyncio.to_thread(path.read_bytes),
            each.get("contentType", ""),
            inline,
        )
        for each, path in zip(listed, paths, strict=True)
    ]
