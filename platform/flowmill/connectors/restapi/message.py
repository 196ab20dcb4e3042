"""An HTTP request and its reply, whoever made it: a connector, a workflow's task or a flow's."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from yarl import URL

from flowmill.core.problem import FlowmillError

Parts = list[tuple[str, str | bytes | Path]]
"""The fields of a multipart body."""

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(slots=True)
class Request:
    method: str
    url: URL
    headers: dict[str, str]
    """By name in lower case."""
    body: bytes | Parts | None
    secrets: list[str]
    """Text to keep out of errors."""
    keys: list[str]
    """The credentials among them, which no other origin may see."""


class Handling(NamedTuple):
    """How a request is sent and its reply taken."""

    follows_redirects: bool = True
    takes_errors: bool = False
    """A status of 400 or more is a reply like any other."""
    connect_seconds: float | None = None
    silent_seconds: float | None = None
    """The longest wait for the next bytes. It takes the place of the limit on the whole call."""
    target: Path | None = None
    """The body goes into this file, and not into memory."""


class Reply(NamedTuple):
    """`list(reply)` is a plain value."""

    status: int
    headers: Mapping[str, list[str]]
    """By name in lower case."""
    body: bytes
    size: int
    media_type: str
    charset: str

    def text(self) -> str:
        try:
            return self.body.decode(self.charset, errors="replace").removeprefix("\ufeff")
        except LookupError:
            return self._replace(charset="utf-8").text()

    def value(self) -> Any:
        """JSON, else text, else bytes. An empty reply is an empty dict, so that `$.get(...)` works on it."""
        if not self.body:
            return {}
        try:
            text = self.body.decode(self.charset).removeprefix("\ufeff")
        except (UnicodeError, LookupError):
            return self.body.decode(errors="replace") if self.media_type.startswith("text/") else self.body
        if "json" in self.media_type or text.lstrip().startswith(("{", "[")):
            # Not orjson: it would round an id that is longer than 64 bits.
            with suppress(ValueError, RecursionError):
                return json.loads(text)
        return text


def check_header(place: str, name: str, text: str) -> None:
    if _CONTROL.search(name + text):
        cause = f"the {place} {name!r} holds a line break or other control character"
        raise FlowmillError("bad-header", cause, "remove it, or send the text in the body")


def bad_text() -> FlowmillError:
    return FlowmillError("bad-text", "a value holds half of a surrogate pair", "pass valid Unicode text")
