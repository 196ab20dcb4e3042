import io
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flowmill.files.rows import Layout
from flowmill.files.rows.formats import for_writing, write_table
from flowmill.files.rows.table import Spool, values_of
from tests.support.rows import values, written


def file_of(name, *batches, **options):
    with closing(Spool()) as table:
        table.extend(batches)
        write_table(stream := io.BytesIO(), for_writing(name, Layout(**options)), table)
    return stream.getvalue()


@pytest.mark.parametrize("options", [{}, {"delimiter": "-"}, {"quote_all": True, "quote": "|"}, {"guard": False}])
def test_arrow_and_lists_give_the_same_csv(options):
    batch = pa.record_batch(
        {
            "text": ["=1", 'a,"b"\n', "-1.5", None],
            "n": [-1, 2, None, 4],
            "x": [0.5, -1.25, None, 1e300],
            "ok": [True, False, None, None],
            "money": [Decimal("-1.10"), None, None, None],
            "rate": pa.array([Decimal(0), Decimal("1e-8"), None, None], pa.decimal128(38, 10)),
            "local": pa.array([0, 1, None, None], pa.timestamp("us", "Europe/Paris")),
            "day": [date(2025, 1, 2), None, None, None],
            "at": [datetime(2025, 1, 2, 3, tzinfo=UTC), datetime(2025, 1, 2, 3, 0, 0, 5, tzinfo=UTC), None, None],
            "tags": [["a"], [], None, None],
        }
    )
    assert file_of("a.csv", batch, **options) == file_of("a.csv", values_of(batch), **options)


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        ([None], [1], [None, 1]),
        ([1], [0.5], [1.0, 0.5]),
        ([2**60 + 1], [0.5], [str(2**60 + 1), "0.5"]),
        ([1], ["a"], ["1", "a"]),
        ([Decimal("1.5")], [Decimal("100.25")], [Decimal("1.5"), Decimal("100.25")]),
        ([{"a": 1}], [{"b": 2}], [{"a": 1, "b": None}, {"a": None, "b": 2}]),
    ],
)
def test_a_later_batch_widens_its_column(first, second, kept):
    data = file_of("a.parquet", pa.record_batch({"n": first}), pa.record_batch({"n": second, "late": [True]}))
    assert pq.read_table(io.BytesIO(data)).to_pydict() == {"n": kept, "late": [None, True]}


def test_avro_keeps_the_nesting_and_decimals_of_arrow():
    batch = pa.record_batch({"money": [Decimal("1.10")], "who": [{"tags": ["a"]}]})
    assert values(file_of("a.avro", batch), "a.avro") == [{"money": "1.10", "who": {"tags": ["a"]}}]


def test_avro_keeps_maps_and_vectors():
    kinds = {"counts": pa.map_(pa.string(), pa.int8()), "vector": pa.list_(pa.float64(), 2)}
    rows = [{"counts": {"a": 1}, "vector": [0.5, 1.0]}]
    assert values(file_of("a.avro", pa.RecordBatch.from_pylist(rows, pa.schema(kinds))), "a.avro") == rows


def test_an_empty_batch_gives_its_columns():
    assert file_of("a.csv", pa.record_batch({"a": [], "b": []})) == b"a,b\r\n"


def test_a_batch_reads_and_writes_the_newer_formats():
    assert values(written("a.avro", ({"id": 1}, "x")), "a.avro") == [
        {"index": 0, "input.id": 1, "output": "x", "error": None}
    ]
    assert values(written("a.ion", ({"id": 1}, "x")), "a.ion")[0]["input"] == {"id": 1}
    text = "<a><b><Name>x</Name></b><b><Name>y</Name></b></a>"
    assert values(text, "a.xml", "name", format="xml") == [{"name": "x"}, {"name": "y"}]
    assert values(text, "a.xml") == [{"text": text, "file": "a.xml"}]
