"""Two texts side by side, where they differ."""

import re
from collections.abc import Iterator
from itertools import groupby, islice, zip_longest

from nicegui import ui

from flowmill.console import kit

MOST_ROWS = 600
HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")

Side = tuple[int, str, str] | None
"""A line's number, its text, and how it changed."""
Row = tuple[Side, Side] | str


def side_by_side(diff: str, left: str, right: str) -> None:
    """From a unified diff."""
    if not diff:
        ui.label("They are the same.").classes("muted same")
        return
    rows = list(islice(_rows(diff), MOST_ROWS + 1))
    with ui.element("table").classes("diff"):
        with ui.element("thead"), ui.element("tr"):
            for title in (left, right):
                kit.text("th", title).props("scope=col")
        with ui.element("tbody"):
            for row in rows[:MOST_ROWS]:
                _row(row)
            if len(rows) > MOST_ROWS:
                _row(f"Only the first {MOST_ROWS} lines are shown")


def _row(row: Row) -> None:
    with ui.element("tr"):
        if isinstance(row, str):
            kit.text("td", row).props("colspan=2").classes("gap")
            return
        for number, text, change in (side or ("", "", "absent") for side in row):
            kit.text("td", text).classes(change).props["data-line"] = number


def _rows(diff: str) -> Iterator[Row]:
    lines, part = iter(diff.splitlines()), ""
    for line in lines:
        if not (hunk := HUNK.match(line)):
            part = "attachment" if "attachment" in line else "source"
            continue
        old, removes, new, adds = (int(number or 1) for number in hunk.groups())
        yield f"Line {new} of the {part}"
        body = []
        while removes or adds:  # counted, since a line of the text may look like a header
            body.append(each := next(lines))
            removes, adds = removes - (each[0] != "+"), adds - (each[0] != "-")
        for is_same, group in groupby(body, key=lambda each: each[0] == " "):
            run = list(group)
            left = [(n, text, "" if is_same else "removed") for n, text in enumerate(_without(run, "+"), old)]
            right = [(n, text, "" if is_same else "added") for n, text in enumerate(_without(run, "-"), new)]
            old, new = old + len(left), new + len(right)
            yield from zip_longest(left, right)


def _without(lines: list[str], sign: str) -> list[str]:
    return [line[1:] for line in lines if line[0] != sign]
