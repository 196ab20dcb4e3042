"""What commands' arguments have in common."""

import json
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from flowmill.cli.process import Work
from flowmill.core.problem import FlowmillError, Position

MAX_MEGABYTES = 128

Command = Callable[[Namespace], Work]


class Actions:
    """The subcommands of a command. With none named, it does `list`."""

    def __init__(self, parser: ArgumentParser) -> None:
        self._parsers = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
        parser.set_defaults(default_action="list")

    def add(self, name: str, command: Command, summary: str, *, lists: bool = False) -> ArgumentParser:
        parser: ArgumentParser = self._parsers.add_parser(name, help=summary, description=summary)
        parser.set_defaults(command=command)
        if lists:
            add_json(parser)
        add_url(parser)
        return parser


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_url(parser: ArgumentParser) -> None:
    parser.add_argument("--url", help="work on this server, with FLOWMILL_API_KEY's token (default: FLOWMILL_URL)")


def days(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 36_500:
            return float(text)
    raise ArgumentTypeError(f"{text[:40]!r} is not a number of days, above 0 and up to 36500")


def count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 16):
        raise ArgumentTypeError(f"{text[:40]!r} is not a whole number")
    return int(text)


def pair(word: str, example: str = 'question="Who won?"') -> tuple[str, str]:
    key, equals, value = word.partition("=")
    if not (key and equals):
        fix = f"write it like {example}, with quotes around a value that has spaces"
        raise FlowmillError("bad-input", f"{word[:60]!r} is not key=value", fix)
    return key, value


def typed(text: str) -> Any:
    """A JSON list or object; a number, `true`, `false` or `null` if it would be written back the same; else text."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text, parse_constant=_not_json)
        if isinstance(value, list | dict):
            return value
        if not isinstance(value, str) and json.dumps(value) == text:
            return value
    return text


def json_object(given: str, option: str) -> dict[str, Any]:
    """From JSON text, `@file` or `@-`."""
    source = given[1:] if given.startswith("@") else None
    text = given if source is None else read(source)
    try:
        value = json.loads(text, parse_constant=_not_json)
    except (ValueError, RecursionError) as error:
        cause, at = str(error), None
        fix = """write it like '{"key": "value"}', or name a file as @FILE"""
        if source:
            at = Position(_shown(source))
            fix = "write one object, with double quotes, and with no comment, code fence or comma before a bracket"
            if isinstance(error, json.JSONDecodeError):
                cause, at = error.msg, Position(at.file, error.lineno, error.colno)
        elif os.path.isfile(given):
            fix = f"write @{given}"
        cause = f"{option} is not JSON: {cause}" if text.strip() else f"{option} is empty"
        raise FlowmillError("bad-json", cause, fix, at) from None
    if not isinstance(value, dict):
        raise FlowmillError("bad-json", f"{option} is not a JSON object", 'put it under a key: {"key": ...}')
    return value


def read(source: str) -> str:
    """The text of a file or a pipe; of stdin for `-`."""
    try:
        return read_bytes(source).decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        at = Position(_shown(source))
        raise FlowmillError("file-not-utf8", "this is not UTF-8 text", "save it as UTF-8", at) from None


def read_bytes(source: str) -> bytes:
    with opened(source) as file:
        data = file.read(MAX_MEGABYTES * 2**20 + 1)
    if len(data) > MAX_MEGABYTES * 2**20:
        raise FlowmillError("file-too-large", f"this is over {MAX_MEGABYTES} MB", "split it", Position(_shown(source)))
    return data


@contextmanager
def opened(source: str) -> Iterator[BinaryIO]:
    at = Position(_shown(source))
    try:
        with sys.stdin.buffer if source == "-" else open(os.path.expanduser(source), "rb") as file:
            yield file
    except (OSError, ValueError) as error:
        cause = f"this cannot be read: {getattr(error, 'strerror', error)}"
        raise FlowmillError("file-unreadable", cause, "check its path and permissions", at) from None


def _shown(source: str) -> str:
    return "stdin" if source == "-" else source


def _not_json(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")
