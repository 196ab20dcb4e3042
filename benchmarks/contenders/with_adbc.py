"""The bare libraries: ADBC reads PostgreSQL as Arrow, pyarrow writes Parquet, and obstore uploads it meanwhile."""

import io
import os
import sys
from contextlib import ExitStack
from typing import Any

import pyarrow.parquet as pq
from adbc_driver_postgresql import dbapi


class Upload(io.RawIOBase):
    """pyarrow takes obstore's writer for closed, since its `closed` is a method."""

    def __init__(self, writer: Any) -> None:
        self._writer = writer

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return int(self._writer.write(bytes(data)))


def main(url: str, query: str, to: str) -> None:
    with ExitStack() as stack:
        cursor = stack.enter_context(stack.enter_context(dbapi.connect(url)).cursor())
        cursor.execute(query)
        batches = cursor.fetch_record_batch()
        if to.startswith("s3://"):
            import obstore

            bucket, _, key = to.removeprefix("s3://").partition("/")
            store = obstore.store.S3Store(bucket, client_options={"allow_http": True})
            sink = Upload(stack.enter_context(obstore.open_writer(store, key)))
        else:
            sink = stack.enter_context(open(to, "wb"))
            stack.callback(lambda: (sink.flush(), os.fsync(sink.fileno())))
        with pq.ParquetWriter(sink, batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)


if __name__ == "__main__":
    main(*sys.argv[1:])
