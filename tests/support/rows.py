"""Layout and writing files of rows in memory."""

import io

from flowmill.core.jsontext import to_json
from flowmill.files.rows import Layout, read_rows, write_results


class Trickle(io.RawIOBase):
    """Not seekable, gives `size` bytes at a time, and raises `error` at the end if there is one."""

    def __init__(self, data, size, error=None):
        self.data, self.size, self.error = io.BytesIO(data), size, error

    def read(self, size):
        data = self.data.read(min(size, self.size))
        if self.error and not data:
            raise self.error
        return data


class Sink:
    """Can only be written to."""

    data = b""

    def write(self, data):
        self.data += bytes(data)
        return len(data)


def rows(data, name, *columns, **reading):
    data = data.encode() if isinstance(data, str) else data
    stream = io.BytesIO(data) if isinstance(data, bytes) else data
    return list(read_rows(stream, name, Layout(columns=frozenset(columns), **reading)))


def values(*arguments, **reading):
    """A broken row is given as the place that its error names."""
    return [row.error.partition(": ")[0] if row.error else row.value for row in rows(*arguments, **reading)]


def written(name, *pairs):
    """The file for these (input, output) pairs. A row with no output has failed."""
    results = [
        {"index": index, "input": given, "output": made, "error": "failed" if made is None else None}
        for index, (given, made) in enumerate(pairs)
    ]
    write_results(sink := Sink(), name, lambda: map(to_json, results))
    return sink.data
