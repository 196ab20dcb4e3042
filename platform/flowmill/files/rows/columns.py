"""A batch's results as a table."""

import json
from collections.abc import Iterator
from typing import Any

from flowmill.core.jsontext import to_json
from flowmill.files.rows.row import Lines

MOST_FIELDS = 1000
"""Beyond this, keys are data, and an input or output stays in one column."""
EXACT_FLOAT = 2**53
SIDES = ("input", "output")


class LongInt:
    """The kind of a whole number that a float would round."""


class HugeInt:
    """The kind of a whole number beyond 64 bits."""


class Columns:
    """Goes through the lines once to find the columns, and again for `rows`."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        fields: dict[str, dict[str | None, set[type]]] = {side: {} for side in SIDES}
        whole: set[str] = set()
        for result in self._results():
            for side, seen in fields.items():
                value = result[side]
                if value is None or side in whole:
                    continue
                for key, item in value.items() if value and type(value) is dict else [(None, value)]:
                    seen.setdefault(key, set()).add(_kind(item))
                if len(seen) > MOST_FIELDS:
                    whole.add(side)
        self._keys: dict[str, list[str | None]] = {}
        self._whole = whole
        self.kinds: dict[str, set[type]] = {"index": {int}}
        """By column, the types of its values other than None."""
        for side, seen in fields.items():
            seen = {None: {dict}} if side in whole else seen or {None: set()}
            self._keys[side] = list(seen)
            for key, kinds in seen.items():
                self.kinds[side if key is None else f"{side}.{key}"] = kinds - {type(None)}
        self.kinds["error"] = {str}
        self.names = list(self.kinds)

    def rows(self) -> Iterator[list[Any]]:
        for result in self._results():
            cells = [result["index"]]
            for side, keys in self._keys.items():
                value = result[side]
                is_spread = value and type(value) is dict and side not in self._whole
                cells += map((value if is_spread else {None: value}).get, keys)
            cells.append(result["error"])
            yield cells

    def _results(self) -> Iterator[dict[str, Any]]:
        # Not orjson, which rounds long whole numbers such as ids.
        decode = json.JSONDecoder().raw_decode
        return (decode(line.decode())[0] for line in self._lines())


def as_text(value: Any) -> str | None:
    return value if value is None or type(value) is str else to_json(value).decode()


def is_results_header(names: list[str]) -> bool:
    sides = {name.partition(".")[0] for name in names[1:-1]}
    return names[0] == "index" and names[-1] == "error" and sides == set(SIDES)


def _kind(value: Any) -> type:
    if type(value) is int and abs(value) > EXACT_FLOAT:
        return LongInt if -(2**63) <= value < 2**63 else HugeInt
    return type(value)
