"""The `re` of expressions: the same calls, on the `regex` package, which can stop at a time limit."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib import import_module
from itertools import islice
from operator import index
from typing import Any

from flowmill.expressions.python.limits import Lazy, Meter, check_text, too_much

MAX_PATTERN = 10_000
MAX_REPEATS = 100_000
MAX_MATCH_SECONDS = 2.0
_LONGEST_LITERAL = 128

# The values that `regex` gives these flags, written out so that naming one does not import it.
FLAGS = {"I": 2, "IGNORECASE": 2, "M": 8, "MULTILINE": 8, "S": 16, "DOTALL": 16}
FLAGS |= {"U": 32, "UNICODE": 32, "X": 64, "VERBOSE": 64, "A": 128, "ASCII": 128}


class TooVast(ValueError):
    """A pattern that would take too much memory to compile."""


@cache
def _keep_literals_short() -> None:
    """At its first search for a literal, `regex` builds a table in up to the cube of the literal's length, and heeds no
    timeout meanwhile. It has no option for this, so its compiler is made to cut a long literal into several."""
    with suppress(ImportError, AttributeError):  # a version that has moved these still matches rightly
        sequence = import_module("regex._regex_core").Sequence
        flush = sequence._flush_characters

        def in_pieces(info: Any, characters: list[int], *rest: Any) -> None:
            for start in range(0, len(characters), _LONGEST_LITERAL):
                flush(info, characters[start : start + _LONGEST_LITERAL], *rest)
            characters.clear()

        sequence._flush_characters = staticmethod(in_pieces)


@lru_cache(256)
def compile_regex(pattern: str, flags: int = 0) -> Any:
    """For any pattern that a user wrote. Raises `ValueError`. Give each search with it a `timeout`."""
    import regex

    _keep_literals_short()
    if len(pattern) > MAX_PATTERN:
        raise TooVast(f"a regular expression is longer than {MAX_PATTERN:,} characters")
    # Compiling unrolls counted repeats, with no time limit, and those of groups can multiply.
    counts = re.findall(r"([)}#]?)\{(\d+)", re.sub(r"\s", "", pattern))
    nested = "#" in pattern and (flags & FLAGS["X"] or re.search(r"\(\?\w*x", pattern))
    single = sum(int(count) for after, count in counts if not (after or nested))
    body = max(single, len(pattern) // 10, 1)  # what the repeat of a group may copy
    if math.prod(int(count) or 1 for after, count in counts if after or nested) * body > MAX_REPEATS:
        raise TooVast(f"the counted repeats of a regular expression come to more than {MAX_REPEATS:,}")
    try:
        return regex.compile(pattern, flags & sum(set(FLAGS.values())), cache_pattern=False)
    except (regex.error, KeyError, RecursionError, OverflowError) as error:
        raise ValueError(f"the regular expression is malformed: {error}") from None


def matches_whole(pattern: str, text: str) -> bool:
    """Raises `ValueError` for a bad or a slow pattern."""
    try:
        return compile_regex(pattern).fullmatch(text, timeout=MAX_MATCH_SECONDS) is not None
    except TimeoutError:
        raise ValueError(f"the regular expression takes more than {MAX_MATCH_SECONDS:g} seconds") from None


def compile_pattern(meter: Meter, pattern: Any, flags: int = 0) -> Any:
    meter.step(32)
    try:
        return pattern if type(pattern).__name__ == "Pattern" else compile_regex(pattern, flags)
    except TooVast as error:
        too_much(str(error))


def _first(how: str) -> Callable[..., Any]:
    def find(meter: Meter, pattern: Any, string: str, flags: int = 0) -> Any:
        meter.step(128)
        return getattr(compile_pattern(meter, pattern, flags), how)(string, timeout=MAX_MATCH_SECONDS)

    return find


def _matches(meter: Meter, pattern: Any, string: str, flags: int) -> Iterator[Any]:
    meter.step(128)
    yield from meter.each(compile_pattern(meter, pattern, flags).finditer(string, timeout=MAX_MATCH_SECONDS), 16)


def finditer(meter: Meter, pattern: Any, string: str, flags: int = 0) -> Lazy:
    return Lazy(_matches(meter, pattern, string, flags))


def groups(meter: Meter, match: Any, default: Any = None) -> tuple[Any, ...]:
    return tuple(default if (text := match[n]) is None else meter.made(text) for n in range(1, len(match)))


def group(meter: Meter, match: Any, *names: int | str) -> Any:
    found = tuple(meter.made(match[name]) for name in names or (0,))
    return found if len(found) > 1 else found[0]


def groupdict(meter: Meter, match: Any, default: Any = None) -> dict[str, Any]:
    return {name: default if (text := match[name]) is None else meter.made(text) for name in match.re.groupindex}


def findall(meter: Meter, pattern: Any, string: str, flags: int = 0) -> list[Any]:
    found = (groups(meter, match, "") or (meter.made(match[0]),) for match in _matches(meter, pattern, string, flags))
    return [texts if len(texts) > 1 else texts[0] for texts in found]


def split(meter: Meter, pattern: Any, string: str, maxsplit: int = 0, flags: int = 0) -> list[Any]:
    pieces, start = [], 0
    for match in islice(_matches(meter, pattern, string, flags), max(index(maxsplit), 0) if maxsplit else None):
        pieces += [string[start : match.start()], *groups(meter, match)]
        start = match.end()
    meter.spend(len(string))
    return [*pieces, string[start:]]


def sub(meter: Meter, pattern: Any, repl: Any, string: str, count: int = 0, flags: int = 0) -> Any:
    size = 0
    references = 0 if callable(repl) else repl.count("\\")

    def replace(match: Any) -> Any:
        nonlocal size
        meter.step(16)
        if references:
            check_text(references * max(end - start for start, end in match.regs))
        text = match.expand(repl) if references else repl(match) if callable(repl) else repl
        size += len(text or "")
        check_text(size)
        return text

    meter.step(128)
    return meter.made(compile_pattern(meter, pattern, flags).sub(replace, string, count, timeout=MAX_MATCH_SECONDS))


CALLS: dict[str, Callable[..., Any]] = {how: _first(how) for how in ("search", "match", "fullmatch")}
CALLS |= {"finditer": finditer, "findall": findall, "split": split, "sub": sub}
