"""A batch's results as a table."""

import json
from collections.abc import Iterator
from typing import Any

from flowmill.files.rows.row import BATCH_BYTES, BATCH_ROWS, Batch, Lines
from flowmill.files.rows.table import Table

MOST_FIELDS = 1000
"""Beyond this, keys are data, and an input or output stays in one column."""
SIDES = ("input", "output")


class Results(Table):
    """As they are stored."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines

    def batches(self) -> Iterator[Batch]:
        # Not orjson, which rounds long whole numbers such as ids.
        decode = json.JSONDecoder().raw_decode
        batch, size = [], 0
        for line in self._lines():
            batch.append(decode(line.decode())[0])
            if (size := size + len(line)) >= BATCH_BYTES or len(batch) == BATCH_ROWS:
                yield batch
                batch, size = [], 0
        yield batch


class Columns(Table):
    """With a column for each field of the inputs and outputs."""

    def __init__(self, lines: Lines) -> None:
        self._results = Results(lines)
        fields: dict[str, dict[str | None, None]] = {side: {} for side in SIDES}
        self._whole: set[str] = set()
        for result in self._results.values():
            for side, seen in fields.items():
                value = result[side]
                if value is None or side in self._whole:
                    continue
                seen |= dict.fromkeys(value if value and type(value) is dict else [None])
                if len(seen) > MOST_FIELDS:
                    self._whole.add(side)
        self._keys = {side: [None] if side in self._whole or not seen else list(seen) for side, seen in fields.items()}
        spread = [side if key is None else f"{side}.{key}" for side, keys in self._keys.items() for key in keys]
        self.names = ["index", *spread, "error"]

    def batches(self) -> Iterator[Batch]:
        return (list(map(self._row, batch)) for batch in self._results.batches())

    def _row(self, result: dict[str, Any]) -> dict[str, Any]:
        cells = [result["index"]]
        for side, keys in self._keys.items():
            value = result[side]
            is_spread = value and type(value) is dict and side not in self._whole
            cells += map((value if is_spread else {None: value}).get, keys)
        return dict(zip(self.names, [*cells, result["error"]], strict=True))


def is_results_header(names: list[str]) -> bool:
    sides = {name.partition(".")[0] for name in names[1:-1]}
    return names[0] == "index" and names[-1] == "error" and sides == set(SIDES)
