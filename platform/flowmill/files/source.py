"""The plain values that every kind of storage deals in."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import BinaryIO, NamedTuple

from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.ids import new_id
from flowmill.core.problem import Conflict, FlowmillError, Unavailable

Fill = Callable[[BinaryIO], None]


class Source(NamedTuple):
    """A file as it was when it was listed."""

    url: str
    """`s3://bucket/key` with the key as it is, or an absolute path without links."""
    version: str
    """Changes when the content does."""
    size: int
    modified: datetime | None = None
    """Only to be shown: a bucket tells it more exactly in a listing than for one file."""


Sources = list[Source]


@dataclass(frozen=True)
class Access:
    """On whose behalf files are reached."""

    variables: Callable[[str], Values]
    """The `context-variables` entry of a name such as `s3://bucket`, with secrets resolved."""
    caller: Caller
    granted: tuple[str, ...] = ()
    """Absolute paths, folders and globs that the person at this machine named on the command line."""
    admit: Callable[[list[str]], Awaitable[None]] | None = None
    """Raises if these paths, which a query was given as values, are not the caller's to choose."""


def draft_name() -> str:
    """For a file that is being written. No listing takes it."""
    return f".flowmill-{new_id()}.tmp"


def already_there(url: str) -> Conflict:
    return Conflict("file-exists", f"there is a file {url} already", "choose another name, or replace it")


def not_a_file(url: str) -> FlowmillError:
    fix = f"give a file's name, such as {url.rstrip('/')}/results.jsonl"
    return FlowmillError("file-not-writable", f"{url} is not a file", fix)


def changed(source: Source) -> Unavailable:
    cause = f"{source.url} was changed or removed while it was being read"
    return Unavailable("file-changed", cause, "run this again once the file is complete")
