"""All that a command prints goes through here, so that stored text cannot drive the terminal."""

import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """With control characters spelt out as JSON spells them, but for tabs and line ends."""
    return _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def show(text: str) -> None:
    """Print a result."""
    sys.stdout.buffer.write(f"{safe(text)}\n".encode())
    sys.stdout.buffer.flush()


def show_json(value: Any) -> None:
    show(as_json(value, indent=True))


def note(text: str) -> None:
    """Print anything that is not a result. Work goes on if nobody reads it."""
    with suppress(OSError):
        print(safe(text), file=sys.stderr, flush=True)


def as_json(value: Any, *, indent: bool = False) -> str:
    from flowmill.core.jsontext import to_json

    return to_json(value, indent=indent).decode()


def show_table(heads: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "") -> None:
    """One line for each row. With no rows, `empty` goes to stderr."""
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    if not cells:
        if empty:
            note(empty)
        return
    if heads:
        cells.insert(0, [head.upper() for head in heads])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    show("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def one_line(text: str, most: int | None = None) -> str:
    line = safe(" ".join(text.split()))
    return line if most is None or len(line) <= most else f"{line[: most - 3]}..."
