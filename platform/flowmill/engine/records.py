"""Records as the plain values that are stored, and how they are read back."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from flowmill.core.codec import Blob, Values, decode, decode_with
from flowmill.core.problem import Problem
from flowmill.core.run import Record, State
from flowmill.core.usage import Usage
from flowmill.stores.runs import RunStore

VALUE_FIELDS = slice(5, 9)


class Sealer(Protocol):
    def seal(self, data: bytes) -> bytes:
        """Encrypted if it contains a secret, else as it is."""

    def unseal(self, data: bytes) -> bytes: ...

    def mask(self, text: str) -> str: ...

    def sign(self, text: str) -> str:
        """A digest that no user can work out."""

    def holding(self) -> AbstractContextManager[None]:
        """Around the start of a run, so that the secrets in its records stay known while it lasts."""


async def load(
    store: RunStore, sealer: Sealer, run_id: str, bodies: Sequence[bytes], *, whole: bool = True
) -> list[Record]:
    """The records in these entries. Unless `whole`, each large value stays a `Blob`."""
    rows = [decode(sealer.unseal(body)) for body in bodies]
    if whole:
        holes: list[tuple[Values, str]] = [
            (values, key)
            for row in rows
            for values in row[VALUE_FIELDS]
            if values
            for key, value in values.items()
            if type(value) is Blob
        ]
        if holes:
            large = await _large_values(store, sealer, run_id, {values[key].digest for values, key in holes})
            for values, key in holes:
                values[key] = large[values[key].digest]
    return [from_plain(*row) for row in rows]


async def _large_values(store: RunStore, sealer: Sealer, run_id: str, digests: set[str]) -> Values:
    large: Values = {}
    outlines: dict[str, bytes] = {}
    wanted: set[str] = set()
    for name, sealed in (await store.blobs(run_id, list(digests))).items():
        parts: list[Blob] = []
        large[name] = decode_with(data := sealer.unseal(sealed), parts.append)
        if parts:
            outlines[name] = data
            wanted.update(part.digest for part in parts)
    if missing := wanted - digests:
        large |= await _large_values(store, sealer, run_id, missing)
    return large | {name: decode_with(data, lambda part: large[part.digest]) for name, data in outlines.items()}


def plain(record: Record) -> list[Any]:
    return [
        record.path,
        record.state._value_,  # `value` takes ten times as long
        record.attempt,
        record.started,
        record.finished,
        record.inputs,
        record.outputs,
        record.results,
        record.details,
        record.error and record.error.plain(),
        record.usage and [list(usage) for usage in record.usage],
    ]


def from_plain(path: str, state: str, attempt: int, started: float, finished: float | None, *rest: Any) -> Record:
    inputs, outputs, results, details, error, usage = rest
    error = error and Problem.from_plain(error)
    usage = usage and [Usage(*parts) for parts in usage]
    return Record(path, State(state), attempt, started, finished, inputs, outputs, error, results, details, usage)
