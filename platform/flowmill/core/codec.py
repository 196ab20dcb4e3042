"""Values to bytes and back, with their types intact, so that a resumed run equals an unbroken one.

A plain value is None, a bool, int, float, str, bytes, datetime, date, time or timedelta, or a list,
tuple, set or dict of plain values. Subclasses are not plain.
"""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

import msgpack

from flowmill.core.problem import FlowmillError

Values = dict[str, Any]


class Blob(NamedTuple):
    """Stands for a large value that is stored apart, under the hash of its content."""

    digest: str
    size: int


# type -> (to something simpler, and back). The position is the stored tag, so only append.
_EXTRAS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    tuple: (list, tuple),
    set: (list, set),
    frozenset: (list, frozenset),
    int: (hex, lambda digits: int(digits, 16)),  # only reached beyond 64 bits
    datetime: (datetime.isoformat, datetime.fromisoformat),
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    timedelta: (lambda span: [span.days, span.seconds, span.microseconds], lambda parts: timedelta(*parts)),
    Blob: (list, Blob._make),
}
_TAGS = {kind: tag for tag, kind in enumerate(_EXTRAS)}
_READERS = [read for _, read in _EXTRAS.values()]
_idle_packers: list[msgpack.Packer] = []
"""Making one takes longer than packing a small record."""


def _pack_extra(value: Any) -> Any:
    kind = type(value)
    if kind not in _EXTRAS:
        raise TypeError(f"a {kind.__name__} is not a plain value")
    return msgpack.ExtType(_TAGS[kind], encode(_EXTRAS[kind][0](value)))


def _unpack_extra(tag: int, data: bytes) -> Any:
    return _READERS[tag](decode(data))


def encode(value: Any) -> bytes:
    """Text is written as bare UTF-8, so a secret can be found in the result by substring."""
    try:
        packer = _idle_packers.pop()
    except IndexError:
        packer = msgpack.Packer(default=_pack_extra, strict_types=True, unicode_errors="surrogatepass", buf_size=1024)
    try:
        data: bytes = packer.pack(value)
    except (TypeError, ValueError, RecursionError) as error:
        fix = "use text, numbers, dates, and lists or dicts of them, nested at most 500 deep"
        raise FlowmillError("unstorable-value", f"a value cannot be stored: {error}", fix) from None
    if len(data) < 2**16:  # a packer never gives its memory back
        _idle_packers.append(packer)
    return data


def decode(data: bytes, extra: Callable[[int, bytes], Any] = _unpack_extra) -> Any:
    return msgpack.unpackb(data, ext_hook=extra, strict_map_key=False, unicode_errors="surrogatepass")


def decode_with(data: bytes, resolve: Callable[[Blob], Any]) -> Any:
    """`decode`, with what `resolve` gives in place of each blob in its lists and dicts."""
    return decode(data, lambda *extra: resolve(value) if type(value := _unpack_extra(*extra)) is Blob else value)


def encoded_values(items: list[Any], data: bytes) -> dict[int, bytes]:
    """What `encode` gives for each value of the dicts among `items`, by its id. It is cut from their `data`."""
    reader, found = msgpack.Unpacker(max_buffer_size=len(data)), {}
    reader.feed(data)
    reader.read_array_header()
    for item in items:
        if type(item) is not dict:
            reader.skip()
            continue
        reader.read_map_header()
        for value in item.values():
            reader.skip()
            start = reader.tell()
            reader.skip()
            found[id(value)] = data[start : reader.tell()]
    return found
