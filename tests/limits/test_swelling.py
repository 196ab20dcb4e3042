"""Small files that swell in memory, though they are past no stated limit."""

import io
from zipfile import ZIP_BZIP2, ZipFile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flowmill.core.problem import FlowmillError
from flowmill.files.rows import Layout
from flowmill.files.rows.formats import batches_in
from flowmill.files.rows.row import BATCH_BYTES, BATCH_CELLS
from flowmill.gallery.archive import unpack
from tests.support.rows import rows


def first_batch(data, name):
    return next(batches_in(io.BytesIO(data), name, Layout()))


def test_a_long_text_that_repeats_in_parquet_comes_a_few_rows_at_a_time():
    column = pa.DictionaryArray.from_arrays([0] * 2000, ["x" * 50_000])
    pq.write_table(pa.table({"prompt": column}), file := io.BytesIO(), store_schema=False)
    assert 50_000 < first_batch(file.getvalue(), "a.parquet").nbytes <= BATCH_BYTES


def test_short_rows_under_a_wide_header_come_a_few_at_a_time():
    data = ",".join(f"c{number}" for number in range(5000)) + "\n" + "a,b\n" * 1000
    assert sum(map(len, first_batch(data.encode(), "a.csv"))) <= BATCH_CELLS + 5000


def test_a_zip_that_could_only_be_unpacked_whole_is_refused(tmp_path):
    with ZipFile(file := io.BytesIO(), "w", ZIP_BZIP2) as archive:
        archive.writestr("a.csv", "a\n1\n")
    for read in (
        lambda data: rows(data, "a.zip"),
        lambda data: rows(data, "a.xlsx"),
        lambda data: unpack(data, tmp_path),
    ):
        with pytest.raises(FlowmillError, match="unusual compression"):
            read(file.getvalue())
