"""How two values differ, in few lines."""

from collections.abc import Iterator
from difflib import SequenceMatcher, unified_diff
from itertools import islice, takewhile
from typing import Any

MOST_LINES = 40
WIDTH = 160
SHORT_TEXT = 60
MOST_ALIGNED = 2000
"""Items or lines. Aligning more would take time that grows with their square."""


def brief(value: Any, width: int = WIDTH) -> str:
    text = repr(value)
    return text if len(text) <= width else f"{text[: width - 3]}..."


def clipped(text: str) -> str:
    """Keeps both ends, since a prompt's inputs come last."""
    lines = [line if len(line) <= WIDTH else f"{line[: WIDTH - 3]}..." for line in text.split("\n")]
    if (over := len(lines) - MOST_LINES) > 0:
        lines[MOST_LINES // 2 : MOST_LINES // 2 + over] = [f"... {over:,} more lines"]
    return "\n".join(lines)


def differences(old: Any, new: Any, old_name: str = "expected", new_name: str = "got") -> list[str]:
    lines = list(islice(_between(old, new, ""), MOST_LINES + 1))
    return [f"- {old_name}, + {new_name}", *lines[:MOST_LINES], *["... and more"] * (len(lines) > MOST_LINES)]


def are_long(*texts: str) -> bool:
    return any(len(text) > SHORT_TEXT or "\n" in text for text in texts)


def _between(old: Any, new: Any, path: str) -> Iterator[str]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            if key in old and key in new:
                yield from _between(old[key], new[key], f"{path}[{key!r}]")
            else:
                yield f"- {path}[{key!r}]: {brief(old[key])}" if key in old else f"+ {path}[{key!r}]: {brief(new[key])}"
    elif isinstance(old, list | tuple) and type(old) is type(new):
        yield from _between_lists(old, new, path)
    elif isinstance(old, str) and isinstance(new, str) and are_long(old, new):
        yield from _between_texts(old, new, path)
    else:
        yield from (f"{sign} {path}{': ' if path else ''}{brief(each)}" for sign, each in (("-", old), ("+", new)))


def _between_lists(old: Any, new: Any, path: str) -> Iterator[str]:
    spans = [("replace", 0, len(old), 0, len(new))]
    if len(old) != len(new) and max(len(old), len(new)) <= MOST_ALIGNED:
        spans = list(SequenceMatcher(None, [*map(repr, old)], [*map(repr, new)]).get_opcodes())
    for _, start, end, new_start, new_end in spans:
        paired = min(end - start, new_end - new_start)
        for offset in range(paired):
            yield from _between(old[start + offset], new[new_start + offset], f"{path}[{new_start + offset}]")
        yield from (f"- {path}[{index}]: {brief(old[index])}" for index in range(start + paired, end))
        yield from (f"+ {path}[{index}]: {brief(new[index])}" for index in range(new_start + paired, new_end))


def _between_texts(old: str, new: str, path: str) -> Iterator[str]:
    first = sum(1 for _ in takewhile(bool, map(str.__eq__, old, new)))
    line = old.count("\n", 0, first)
    start = max(line - 1, 0)
    olds, news = (text.split("\n")[start : start + MOST_ALIGNED] for text in (old, new))
    changes = list(unified_diff(olds, news, n=1, lineterm=""))[3:]
    # A change at the far end of a line, or of white space, shows only in quotes.
    if "\n" in old + new and all(len(each) <= WIDTH and each[1:] == each[1:].rstrip() for each in changes):
        yield f"  {path or 'the text'}, from line {start + 1}:"
        yield from ("  ..." if each.startswith("@@") else f"{each[0]}   {each[1:]}" for each in changes)
        return
    start = max(first - SHORT_TEXT // 2, 0)
    yield f"  {path or 'the text'}, at character {first + 1:,}:"
    yield from (f"{sign}   {'...' * (start > 0)}{brief(text[start:])}" for sign, text in (("-", old), ("+", new)))
