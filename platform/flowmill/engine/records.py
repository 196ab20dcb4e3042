"""Records to stored entries and back: large values set apart, secrets sealed."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from flowmill.core.codec import Blob, Values, decode, encode, encoded_values
from flowmill.core.ids import digest
from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.run import Record, State
from flowmill.core.usage import Usage
from flowmill.stores.runs import Entry, RunStore

LARGE = 32 * 1024
"""Bytes from which a value is stored apart, once per run however many records hold it."""
VALUE_FIELDS = slice(5, 9)
KNOWN_VALUES = 64


class Sealer(Protocol):
    def seal(self, data: bytes) -> bytes:
        """Encrypted if it contains a secret, else as it is."""

    def unseal(self, data: bytes) -> bytes: ...

    def mask(self, text: str) -> str: ...

    def sign(self, text: str) -> str:
        """A digest that no user can work out."""

    def holding(self) -> AbstractContextManager[None]:
        """Around the start of a run, so that the secrets in its records stay known while it lasts."""


class Encoder:
    """Encodes one run's records."""

    def __init__(self, sealer: Sealer, max_mb: int) -> None:
        self.blob_bytes = 0
        self._sealer = sealer
        self._max_mb = max_mb
        # Values never change in place, so one that every item of a loop reads is known by identity.
        self._known: dict[int, tuple[Any, Blob]] = {}
        self._stored: set[str] = set()

    def entry(self, record: Record, shared: Values | None = None) -> Entry:
        """Entries must be stored in the order made: a later one may refer to an earlier one's blobs.

        The large values among `shared` are stored too, so that any number of child runs can refer to them.
        """
        fields = plain(record)
        if self._known:
            fields[VALUE_FIELDS] = [self._with_known(values) for values in fields[VALUE_FIELDS]]
        body = encode(fields)
        if len(body) < LARGE and not shared:
            return Entry(record.path, self._sealer.seal(body))
        large: dict[int, tuple[Any, Blob, bytes]] = {}
        encoded = encoded_values(fields, body)
        self._with_blobs(self._with_known(shared), encoded, large)
        fields[VALUE_FIELDS] = [self._with_blobs(values, encoded, large) for values in fields[VALUE_FIELDS]]
        # Only now that no value was refused may we count on these blobs being stored.
        new = {blob.digest: data for _, blob, data in large.values() if blob.digest not in self._stored}
        self._stored.update(new)
        self.blob_bytes += sum(map(len, new.values()))
        if len(self._known) > KNOWN_VALUES:
            self._known.clear()
        self._known.update((key, (value, blob)) for key, (value, blob, _) in large.items())
        blobs = {name: self._sealer.seal(data) for name, data in new.items()}
        return Entry(record.path, self._sealer.seal(encode(fields)), blobs)

    def alone(self, record: Record) -> Entry:
        """An entry that no other relies on, for a write that may be undone."""
        return Encoder(self._sealer, self._max_mb).entry(record)

    def for_child(self, shared: Values) -> "Encoder":
        """Take it right after the entry that shared these values, and use it only once that is committed."""
        child = Encoder(self._sealer, self._max_mb)
        child._known = {id(value): self._known[id(value)] for value in shared.values() if id(value) in self._known}
        return child

    def _with_known(self, values: Any) -> Any:
        known = self._known
        return values and {key: known[id(v)][1] if id(v) in known else v for key, v in values.items()}

    def _with_blobs(self, values: Any, encoded: dict[int, bytes], large: dict[int, tuple[Any, Blob, bytes]]) -> Any:
        small = {}
        for key, value in (values or {}).items():
            if id(value) not in large and len(data := encoded.get(id(value)) or encode(value)) >= LARGE:
                self._check_size(len(data))
                large[id(value)] = value, Blob(digest(data), len(data)), data
            small[key] = large[id(value)][1] if id(value) in large else value
        return values and small

    def _check_size(self, size: int) -> None:
        if size > self._max_mb * 2**20:
            cause = f"a value of {size / 2**20:.1f} MB is over the limit of {self._max_mb} MB"
            raise FlowmillError("value-too-large", cause, "keep less of it, or raise the setting `max-result-mb`")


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
            blobs = await store.blobs(run_id, list({values[key].digest for values, key in holes}))
            large = {name: decode(sealer.unseal(data)) for name, data in blobs.items()}
            for values, key in holes:
                values[key] = large[values[key].digest]
    return [from_plain(*row) for row in rows]


def plain(record: Record) -> list[Any]:
    return [
        record.path,
        record.state.value,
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
