"""What is sent, and which way it goes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from flowmill.core.codec import Values
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError, TooLarge
from flowmill.expressions.authored import own, pieces, plain

Route = Literal["mail", "slack", "channel", "webhook", "broker"]
Variables = Callable[[str], Values]
"""Gives the `context-variables` entry of a name."""

MOST_ATTACHED_MB = 25
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*):")
_SLACK_HOOK = re.compile(r"https://hooks\.slack(?:-gov)?\.com/services/")


class Attachment(NamedTuple):
    name: str
    content: bytes
    media_type: str = ""
    """By default it follows the name."""
    inline: bool = False
    """An image that the HTML shows, as `cid:NAME`."""


@dataclass(frozen=True, kw_only=True)
class Message:
    """Its texts are marked (see `expressions.authored`), and each route escapes the values in its own way."""

    id: str
    """The same each time that this message is tried, so that a receiver can drop a repeat."""
    to: Any
    subject: Any = None
    body: Any = None
    format: Literal["slack"] | None = None
    headers: Any = None
    html: Any = None
    cc: Any = None
    bcc: Any = None
    reply_to: Any = None
    sender: Any = None
    attachments: Sequence[Attachment] = ()

    @property
    def url(self) -> str:
        return str(plain(self.to)).strip()

    def payload(self) -> Any:
        """For a webhook or a broker."""
        return plain(self.body if self.subject is None else {"subject": self.subject, "body": self.body})


def route_of(to: Any, format: str | None = None) -> Route:
    """No error quotes `to`, which may be a secret."""
    if isinstance(to, list) and to:
        if any(route_of(each) != "mail" for each in to):
            raise FlowmillError("bad-target", "only mail goes to a list of targets", "use `foreach` for the others")
        return "mail"
    if not isinstance(to, str) or not (text := plain(to).strip().lower()):
        raise FlowmillError("bad-target", "`to` gives no address", "check the value, or set the secret that it names")
    scheme = found[1] if (found := _SCHEME.match(text)) else ""
    if scheme == "mailto" or _is_bare_address(to):
        return "mail"
    if scheme == "slack":
        return "channel"
    if scheme in ("http", "https"):
        return "slack" if format == "slack" or _SLACK_HOOK.match(text) else "webhook"
    from flowmill.connectors.brokers import is_broker_url

    if is_broker_url(text):
        return "broker"
    fix = "write mailto:ADDRESS, slack://CHANNEL, an https:// URL or a broker's URL"
    raise FlowmillError("bad-target", "`to` is not an address that a message can go to", fix)


def _is_bare_address(to: str) -> bool:
    """If the author's own words spell one, no value at its start can turn it into a URL."""
    written = "".join(piece for piece, is_own in pieces(to) if is_own)
    return any("/" not in text and ("@" in text or "<" in text) for text in (written, plain(to).rpartition("<")[2]))


def as_text(value: Any) -> str:
    """Marked text stays marked, and other values are written as JSON."""
    return "" if value is None else value if isinstance(value, str) else to_json(plain(value)).decode()


def as_page(html: Any, written: Any) -> str:
    """A value with nothing of the author's around it is the page itself, and is not escaped."""
    text = as_text(html)
    is_framed = "<" in str(written) or any(is_own and piece.strip() for piece, is_own in pieces(text))
    return text if is_framed else str(own(text))


def check_attached(size: int) -> None:
    if size > MOST_ATTACHED_MB * 2**20:
        cause = f"the attachments are over the limit of {MOST_ATTACHED_MB} MB in all"
        raise TooLarge("attachments-too-large", cause, "put the files in storage, and send a link")
