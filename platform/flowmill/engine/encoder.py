"""Records to stored entries: large values set apart, secrets sealed."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from flowmill.core.codec import Blob, Values, encode, encoded_values
from flowmill.core.ids import digest
from flowmill.core.problem import FlowmillError
from flowmill.core.run import Record
from flowmill.engine.records import VALUE_FIELDS, Sealer, plain
from flowmill.stores.runs import Entry

LARGE = 32 * 1024
"""Bytes from which a value is stored apart, once per run however many records hold it."""
KNOWN_VALUES = 64
WRAPPERS = (dict, list)
WRAPPER_SIZE, WRAPPER_DEPTH = 32, 4
"""Lists and dicts no longer and deeper than this are searched for large parts, which are stored apart in turn."""
WIDEST = 1024
"""Of a longer dict with up to this many keys, such as a whole state, only its own values can be parts."""


class Apart(NamedTuple):
    value: Any
    """Held, so that its id stays its own."""
    blob: Blob
    has_parts: bool
    """Then it is a part of no other, so that two reads always give a whole value."""


class Fresh:
    """What one entry sets apart. Nothing counts on it until the whole entry is accepted."""

    def __init__(self) -> None:
        self.values: dict[int, Apart] = {}
        self.bodies: dict[str, bytes] = {}

    def add(self, value: Any, data: bytes, size_of_parts: int = 0) -> Blob:
        blob = Blob(digest(data), len(data) + size_of_parts)
        self.values[id(value)], self.bodies[blob.digest] = Apart(value, blob, size_of_parts > 0), data
        return blob


class Encoder:
    """Encodes one run's records."""

    def __init__(self, sealer: Sealer, max_mb: int) -> None:
        self.blob_bytes = 0
        self._sealer = sealer
        self._max_mb = max_mb
        # Values never change in place, so one that every item of a loop reads is known by identity. Latest used last.
        self._known: dict[int, Apart] = {}
        self._stored: set[str] = set()

    def entry(self, record: Record, shared: Values | None = None) -> Entry:
        """Entries must be stored in the order made: a later one may refer to an earlier one's blobs.

        The large values among `shared` are stored too, so that any number of child runs can refer to them.
        """
        fields, encoded, has_known = plain(record), {}, False
        if self._known and self._wrap_known(_values_in(fields)):
            fields[VALUE_FIELDS] = map(self._with_known, fields[VALUE_FIELDS])
            has_known = self._wrap_known(_values_in(fields))
        if not has_known:
            body = encode(fields)
            if len(body) < LARGE and not shared:
                return Entry(record.path, self._sealer.seal(body), None)
            encoded = encoded_values(fields, body)
            del body  # it may be very large, and its parts may be encoded again
        fresh = Fresh()
        self._with_blobs(self._with_known(shared), encoded, fresh)
        fields[VALUE_FIELDS] = [self._with_blobs(values, encoded, fresh) for values in fields[VALUE_FIELDS]]
        body = self._sealer.seal(encode(fields))
        return Entry(record.path, body, self._accept(fresh))

    def alone(self, record: Record) -> Entry:
        """An entry that no other relies on, for a write that may be undone."""
        return Encoder(self._sealer, self._max_mb).entry(record)

    def for_child(self) -> "Encoder":
        """Use it only once this one's entries so far are committed."""
        child = Encoder(self._sealer, self._max_mb)
        child._known = dict(self._known)
        return child

    def _accept(self, fresh: Fresh) -> dict[str, bytes]:
        new = {name: data for name, data in fresh.bodies.items() if name not in self._stored}
        self._stored.update(new)
        self.blob_bytes += sum(map(len, new.values()))
        for stale in list(self._known)[:-KNOWN_VALUES]:
            del self._known[stale]
        self._known |= fresh.values
        return {name: self._sealer.seal(data) for name, data in new.items()}

    def _recall(self, value: Any) -> Apart:
        apart = self._known[id(value)] = self._known.pop(id(value))
        return apart

    def _with_known(self, values: Any) -> Any:
        known = self._known
        return values and {key: self._recall(v).blob if id(v) in known else v for key, v in values.items()}

    def _wrap_known(self, values: Iterable[Any], depth: int = WRAPPER_DEPTH) -> bool:
        known = self._known
        for value in values:
            if id(value) in known:
                return True
            levels = type(value) in WRAPPERS and _levels(value, depth)
            if levels and self._wrap_known(_within(value), levels - 1):
                return True
        return False

    def _with_blobs(self, values: Any, encoded: dict[int, bytes], fresh: Fresh) -> Any:
        return values and {key: self._set_apart(v, encoded, fresh) for key, v in values.items()}

    def _set_apart(self, value: Any, encoded: dict[int, bytes], fresh: Fresh) -> Any:
        """`encoded` has the encodings that are at hand, by id."""
        if id(value) in fresh.values:
            return fresh.values[id(value)].blob
        if id(value) in encoded and not self._is_large(len(encoded[id(value)])):
            return value
        parts: list[Blob] = []
        if _levels(value, WRAPPER_DEPTH):
            encoded.pop(id(value), None)  # so that it is not in memory twice
            data = encode(self._outline(value, WRAPPER_DEPTH, fresh, parts))
        else:
            data = encoded.get(id(value)) or encode(value)
        size_of_parts = sum(part.size for part in parts)
        return fresh.add(value, data, size_of_parts) if self._is_large(len(data) + size_of_parts) else value

    def _is_large(self, size: int) -> bool:
        """Raises if it is too large."""
        if size > self._max_mb * 2**20:
            cause = f"a value of {size / 2**20:.1f} MB is over the limit of {self._max_mb} MB"
            raise FlowmillError("value-too-large", cause, "keep less of it, or raise the setting `max-result-mb`")
        return size >= LARGE

    def _outline(self, value: Any, depth: int, fresh: Fresh, parts: list[Blob]) -> Any:
        """With a blob in place of each large part."""
        apart = self._recall(value) if id(value) in self._known else fresh.values.get(id(value))
        if apart and not apart.has_parts:
            parts.append(apart.blob)
        elif levels := _levels(value, depth):
            inner = [self._outline(each, levels - 1, fresh, parts) for each in _within(value)]
            return dict(zip(value, inner, strict=True)) if type(value) is dict else inner
        elif len(data := encode(value)) >= LARGE:
            parts.append(fresh.add(value, data))
        else:
            return value
        return parts[-1]


def _values_in(fields: list[Any]) -> list[Any]:
    return [value for values in fields[VALUE_FIELDS] if values for value in values.values()]


def _levels(value: Any, most: int) -> int:
    """How deep it is searched for parts."""
    if type(value) in WRAPPERS and len(value) <= WRAPPER_SIZE:
        return most
    return min(most, 1) if type(value) is dict and len(value) <= WIDEST else 0


def _within(wrapper: Any) -> Any:
    return wrapper.values() if type(wrapper) is dict else wrapper
