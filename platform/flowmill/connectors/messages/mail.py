"""Writes a message as a mail."""

import html
import mimetypes
import re
from collections.abc import Iterable
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate
from typing import NamedTuple
from urllib.parse import quote

from flowmill.connectors.messages.addresses import Mailbox, header_text, mailboxes, one_line, read_targets
from flowmill.connectors.messages.message import Attachment, Message, as_text, check_attached
from flowmill.core.codec import Values
from flowmill.core.ids import derived_id
from flowmill.core.problem import FlowmillError
from flowmill.expressions.authored import escaped, plain

MOST_RECIPIENTS = 1000
POLICY = SMTP.clone(cte_type="7bit", refold_source="none")
_PLAIN_ID = re.compile(r"[\w.@+-]{1,60}", re.ASCII)
_MEDIA_TYPE = re.compile(r"(?!multipart/|message/)([\w.+-]+)/([\w.+-]+)", re.ASCII)


class Mail(NamedTuple):
    id: str
    recipients: list[str]
    """Those in `bcc` are here, and nowhere in `data`."""
    data: bytes


def compose(message: Message, sender: Mailbox) -> Mail:
    url = read_targets(message.to)
    to, cc, bcc = mailboxes(url["to"]), mailboxes([url["cc"], message.cc]), mailboxes([url["bcc"], message.bcc])
    recipients = list(dict.fromkeys(box.address for box in (*to, *cc, *bcc)))
    if not 0 < len(recipients) <= MOST_RECIPIENTS:
        cause = f"a mail takes 1 to {MOST_RECIPIENTS:,} recipients, and this has {len(recipients):,}"
        raise FlowmillError("bad-target", cause, "check `to`, `cc` and `bcc`")
    check_attached(sum(len(each.content) for each in message.attachments))
    mail = _content(message, plain(as_text(message.body)) or "".join(url["body"]))
    mail_id = f"<{message.id}@{sender.address.rpartition('@')[2]}>"
    headers = {
        "From": sender.header(),
        "To": _joined(to) or "undisclosed-recipients:;",
        "Cc": _joined(cc),
        "Reply-To": _joined(mailboxes(url["reply-to"] or message.reply_to)),
        "Subject": header_text(one_line(plain(as_text(message.subject)) or " ".join(url["subject"]))),
        "Date": formatdate(usegmt=True),
        "Message-ID": mail_id,
        "Auto-Submitted": "auto-generated",  # so that no out-of-office reply comes back
    }
    for name, text in headers.items():
        if text:
            mail.set_raw(name, text)
    return Mail(mail_id, recipients, mail.as_bytes())


def _content(message: Message, text: str) -> EmailMessage:
    mail, page = EmailMessage(POLICY), escaped(as_text(message.html), html.escape)
    for name in sorted((one_line(each.name) for each in message.attachments if each.inline), key=len, reverse=True):
        for spelling in (name, html.escape(name), quote(name)):
            page = page.replace(f"cid:{spelling}", f"cid:{_content_id(name)}") if name else page
    mail.set_content(text if text or not page else page, "plain" if text or not page else "html")
    if text and page:
        mail.add_alternative(page, "html")
    shown = mail.get_body(("html",))
    for each in sorted(message.attachments, key=lambda each: not each.inline):
        name = one_line(each.name).replace("=?", "=_") or "attachment"
        main, sub = _media_type(each)
        params = {"charset": "utf-8"} if main == "text" else {}
        options: Values = {"maintype": main, "subtype": sub, "filename": name, "params": params}
        if each.inline and shown:
            shown.add_related(
                each.content, cid=f"<{_content_id(one_line(each.name))}>", disposition="inline", **options
            )
        else:
            mail.add_attachment(each.content, **options)
    return mail


def _content_id(name: str) -> str:
    """A header that had to be encoded or folded would no longer match the page's `cid:`."""
    return name if _PLAIN_ID.fullmatch(name) else derived_id(name)


def _joined(boxes: Iterable[Mailbox]) -> str:
    return ",\n ".join(box.header() for box in boxes)


def _media_type(attachment: Attachment) -> tuple[str, str]:
    guess, packing = mimetypes.guess_type(attachment.name)
    found = _MEDIA_TYPE.match(attachment.media_type or (not packing and guess) or "")
    return (found[1], found[2]) if found else ("application", "octet-stream")
