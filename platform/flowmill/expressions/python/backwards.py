"""Searches of a text from its end, in time that follows its length.

Python's own take up to the product of both lengths, in one call that no limit can break off. Its search from the start
does not, so a long needle is looked for in the mirrored text.
"""

from typing import Any

_SHORT = 16


def _is_long(needle: Any) -> bool:
    return isinstance(needle, str) and len(needle) > _SHORT


def rfind(text: str, needle: str, start: int | None = None, end: int | None = None, /) -> int:
    if not _is_long(needle):
        return text.rfind(needle, start, end)
    start, end, _ = slice(start, end).indices(len(text))
    found = text[start:end][::-1].find(needle[::-1])
    return found if found < 0 else end - found - len(needle)


def rindex(text: str, needle: str, /, *bounds: int | None) -> int:
    if (found := rfind(text, needle, *bounds)) < 0:
        raise ValueError("substring not found")
    return found


def rpartition(text: str, separator: str, /) -> tuple[str, ...]:
    if not _is_long(separator):
        return text.rpartition(separator)
    return tuple(piece[::-1] for piece in reversed(text[::-1].partition(separator[::-1])))


def rsplit(text: str, /, sep: str | None = None, maxsplit: int = -1) -> list[str]:
    if sep is None or not _is_long(sep):
        return text.rsplit(sep, maxsplit)
    return [piece[::-1] for piece in reversed(text[::-1].split(sep[::-1], maxsplit))]
