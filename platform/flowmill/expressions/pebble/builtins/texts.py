"""Filters of text. Any other value is first written as text."""

import hashlib
import re
import unicodedata
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import quote_plus, unquote_plus

from flowmill.expressions.pebble.library import filter_
from flowmill.expressions.pebble.scope import Scope
from flowmill.expressions.pebble.values import refuse
from flowmill.expressions.python import backwards, patterns
from flowmill.expressions.python.limits import check_text, too_much

_ESCAPES = {"single": ("'", "\\'"), "double": ('"', '\\"'), "shell": ("'", "'\\''")}
_REFERENCE = re.compile(r"\\(.)|\$(\d)|\$\{(\w+)\}|([^\\$]+|.)", re.DOTALL)


def _hasher(algorithm: str) -> Callable[[str], str]:
    return lambda text: hashlib.new(algorithm, text.encode(), usedforsecurity=False).hexdigest()


def _capitalized(word: re.Match[str]) -> str:
    return word[0][0].upper() + word[0][1:]


_SIMPLE: dict[str, Callable[..., Any]] = {
    "string": lambda text: text,
    "upper": lambda text: text.upper(),
    "lower": lambda text: text.lower(),
    "trim": lambda text: text.strip(),
    "title": lambda text: re.sub(r"\S+", _capitalized, text),
    "capitalize": lambda text: re.sub(r"\S", _capitalized, text, count=1),
    "base64encode": lambda text: b64encode(text.encode()).decode(),
    "urlencode": lambda text: quote_plus(text, safe="*").replace("~", "%7E"),
    "urldecode": lambda text: unquote_plus(text),
    "substringBefore": lambda text, separator: text.partition(separator)[0],
    "substringAfter": lambda text, separator: text.partition(separator)[2],
    "substringBeforeLast": lambda text, separator: backwards.rsplit(text, separator, 1)[0],
    "substringAfterLast": lambda text, separator: backwards.rpartition(text, separator)[2] if separator in text else "",
    **{algorithm: _hasher(algorithm) for algorithm in ("md5", "sha1", "sha256", "sha512")},
}
for _name, _run in _SIMPLE.items():
    filter_(_name, text=True)(_run)


@filter_("startsWith", nulls=True)
def starts_with(scope: Scope, text: Any, value: Any) -> bool:
    return text is not None and scope.text(text).startswith(scope.text(value))


@filter_("endsWith", nulls=True)
def ends_with(scope: Scope, text: Any, value: Any) -> bool:
    return text is not None and scope.text(text).endswith(scope.text(value))


@filter_("base64decode", text=True)
def base64decode(text: str) -> str:
    digits = "".join(text.split())
    return b64decode(digits + "=" * (-len(digits) % 4), validate=True).decode()


@filter_("abbreviate", text=True)
def abbreviate(text: str, length: int) -> str:
    if length < 0:
        refuse("the length to abbreviate to is negative")
    return text[:length] if len(text) <= length or length <= 3 else text[: length - 3] + "..."


@filter_("slugify", text=True)
def slugify(text: str) -> str:
    latin = unicodedata.normalize("NFD", re.sub(r"\s", "-", text))
    return re.sub(r"([-_])[-_]+", r"\1", re.sub(r"[^\w-]", "", latin, flags=re.ASCII)).strip("-").lower()


@filter_("escapeChar", text=True)
def escape_char(text: str, type_: str) -> str:
    if type_ not in _ESCAPES:
        refuse("escapeChar does not know this type", "use 'single', 'double' or 'shell'")
    return text.replace(*_ESCAPES[type_])


def _replaced(text: str, old: str, new: str) -> str:
    check_text(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def _line_end(text: str) -> str:
    return next((end for end in ("\r\n", "\r") if end in text), "\n")


@filter_("indent", text=True)
def indent(text: str, amount: int, prefix: str = " ") -> str:
    check_text(int(amount) * len(prefix))
    return _replaced(text, _line_end(text), _line_end(text) + prefix * int(amount))


@filter_("nindent", text=True)
def nindent(text: str, amount: int, prefix: str = " ") -> str:
    return text and indent(_line_end(text) + text, amount, prefix)


def _matches(scope: Scope, pattern: str, text: str) -> Iterator[Any]:
    try:
        yield from patterns.finditer(scope, str.__str__(pattern), text, patterns.FLAGS["ASCII"])
    except TimeoutError:
        too_much(f"a regular expression takes more than {patterns.MAX_MATCH_SECONDS:g} seconds")
    except ValueError:
        refuse("a regular expression is malformed", "put '\\' before any of . | ( [ * + ? that is meant as itself")


@filter_("split", text=True)
def split(scope: Scope, text: str, delimiter: str, limit: int = 0) -> list[str]:
    """As in Java: with no limit, empty pieces at the end are dropped."""
    pieces: list[str] = []
    start = 0
    for match in _matches(scope, delimiter, text):
        if len(pieces) == limit - 1:
            break
        if match.end():
            pieces.append(text[start : match.start()])
            start = match.end()
    pieces.append(text[start:])
    while text and not limit and pieces and not pieces[-1]:
        pieces.pop()
    scope.spend(len(text))
    return pieces


def _substituted(scope: Scope, text: str, pattern: str, replacement: str) -> str:
    parts = _REFERENCE.findall(replacement)
    pieces, start = [], 0
    for match in _matches(scope, pattern, text):
        pieces.append(text[start : match.start()])
        scope.step(len(parts))
        for escaped, number, name, literal in parts:
            pieces.append(escaped or literal or scope.made(match[name or int(number)] or ""))
        start = match.end()
    return scope.joined([*pieces, text[start:]])


@filter_("replace", text=True)
def replace(scope: Scope, text: str, replace_pairs: Any, regexp: bool = False) -> str:
    if not isinstance(replace_pairs, Mapping):
        refuse("replace takes a map", "write replace({'old': 'new'})")
    for pair in replace_pairs.items():
        old, new = map(scope.text, pair)
        text = _substituted(scope, text, old, new) if regexp else scope.made(_replaced(text, old, new))
    return text
