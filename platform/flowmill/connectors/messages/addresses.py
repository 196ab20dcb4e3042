"""Reads `mailto:` URLs and lists of addresses, in which a value can fill one address and never add another."""

import re
from collections import defaultdict
from email.header import Header
from email.utils import formataddr
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from flowmill.core.problem import FlowmillError, nearest
from flowmill.expressions.authored import escaped, own, pieces, plain

FIELDS = ("to", "cc", "bcc", "reply-to", "subject", "body")
"""Those that a `mailto:` URL may give after its `?`."""
LONGEST = 254

_ITEM = re.compile(r'(?:"[^"]*"|[^,;])+')
_NAMED = re.compile(r"(.*)<([^<>]*)>", re.DOTALL)
_ATOM = r"[\w!#$&'*+/=?^`{|}~-]+"
_ADDRESS = re.compile(rf"(?!.*=\?){_ATOM}(?:\.{_ATOM})*@[a-zA-Z0-9-]+(?:\.[a-zA-Z0-9-]+)*", re.ASCII)


class Mailbox(NamedTuple):
    name: str
    address: str

    def header(self) -> str:
        encoded = header_text(self.name)
        return formataddr(self) if encoded == self.name else f"{encoded} <{self.address}>"


def is_address(text: str) -> bool:
    return len(text) <= LONGEST and _ADDRESS.fullmatch(text) is not None


def mailboxes(given: Any) -> list[Mailbox]:
    """From marked text, or a list of it. Only the author's commas and semicolons part addresses."""
    if isinstance(given, list | tuple):
        return [box for each in given for box in mailboxes(each)]
    return _listed(escaped(str(given), _quoted)) if given else []


def read_targets(to: Any) -> dict[str, list[str]]:
    """By field, what these `mailto:` URLs and bare addresses give, as marked text."""
    fields = defaultdict(list)
    for target in to if isinstance(to, list) else [to]:
        if not plain(target).lstrip().lower().startswith("mailto:"):
            fields["to"].append(target)
            continue
        # A value that is the whole URL was meant to choose all of it.
        is_value = target is to and not any(is_own for _, is_own in pieces(target))
        text = target if is_value else escaped(target, _quoted)
        addresses, _, query = re.sub(r"(?i)^\s*mailto(?::|%3A)(?://)?", "", text).partition("?")
        fields["to"].append(own(addresses))
        for name, _, value in (pair.partition("=") for pair in query.split("&") if pair):
            if (name := name.lower()) not in FIELDS:
                raise FlowmillError("bad-target", f"a mailto: URL takes no {name[:40]!r}", nearest(name, FIELDS))
            fields[name].append(unquote(value) if name in ("subject", "body") else own(value))
    return fields


def one_line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text).strip()


def header_text(text: str) -> str:
    """Encoded unless it is short, plain ASCII. Text that looks encoded is too, or a reader would decode it."""
    if text.isascii() and "=?" not in text and len(text) < 900:
        return text
    return Header(text, "utf-8", maxlinelen=66).encode()


def _quoted(value: str) -> str:
    return quote(value, safe="")


def _listed(text: str) -> list[Mailbox]:
    return [_mailbox(item) for each in _ITEM.findall(text) if (item := unquote(each).strip())]


def _mailbox(text: str) -> Mailbox:
    name, address = named.groups() if (named := _NAMED.fullmatch(text)) else ("", text)
    local, at, domain = address.strip().rpartition("@")
    try:
        address = local + at + domain.encode("idna").decode()
    except UnicodeError:
        address = ""
    if not is_address(address):
        fix = "write ann@example.com or Ann <ann@example.com>; a value gives several addresses as a list"
        raise FlowmillError("bad-address", f"{text[:100]!r} is not one mail address", fix)
    return Mailbox(one_line(name).strip('"'), address)
