"""Where a cursor stands in YAML that is half typed, going by indentation alone."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

LINE = re.compile(r"(?P<indent> *)(?P<dashes>(?:- +)*)(?:(?P<key>[\w.-]+):(?: +|$))?(?P<rest>.*)")


@dataclass
class Map:
    column: int
    under: str
    """The key that holds it, or the list that it is in."""
    values: dict[str, str] = field(default_factory=dict)
    """What follows each key on its own line."""
    last: str = ""


class Place(NamedTuple):
    maps: list[Map]
    """Those around the cursor, outermost first. None within text that goes on for several lines."""
    key: str | None
    """The one whose value is being typed. None while a key is."""
    typed: str


def place_of(before: str, after: str) -> Place:
    """The cursor is between the two texts."""
    lines = before.split("\n")
    cursor = len(lines) - 1
    around: list[Map] = []
    found: list[Map] = []
    for number, line in enumerate([*lines, *after.split("\n")[1:]]):
        parts = LINE.match(line)
        assert parts
        if number != cursor and line.lstrip()[:1] in ("", "#"):
            continue
        if around and around[-1].values.get(around[-1].last) and parts.end("indent") > around[-1].column:
            continue
        column = parts.end("dashes")
        while around and around[-1].column > (parts.end("indent") if parts["dashes"] else column):
            around.pop()
        if not around or around[-1].column < column:
            around.append(Map(column, around[-1].last if around else ""))
        if key := parts["key"]:
            around[-1].last, around[-1].values[key] = key, parts["rest"].split("#")[0].strip(" \"'")
        if number == cursor:
            found = list(around)
    own = LINE.match(lines[-1])
    assert own
    return Place(found, own["key"], own["rest"])
