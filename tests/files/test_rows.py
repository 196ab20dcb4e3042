import gzip
import io
import json
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flowmill.core.codec import decode, encode
from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.files.rows import Layout, check_writable_format, read_rows
from tests.support.rows import Trickle, rows, values, written

NAMES = [f"f.{ending}{packed}" for ending in ("jsonl", "json", "csv", "tsv", "parquet") for packed in ("", ".gz")]
PAIRS = [({"text": f"é {number}"}, "out") for number in range(3000)]


@pytest.mark.parametrize("name", NAMES)
def test_what_is_written_can_be_read_with_or_without_seeking(name):
    data = written(name, *PAIRS)
    stream = io.BytesIO(data)
    reader = read_rows(stream, name, Layout())
    assert (reader.fraction, stream.tell()) == (0, 0)

    found, fractions = zip(*[(row.value, reader.fraction) for row in reader], strict=True)

    assert [(int(row["index"]), row["output"]) for row in found] == [(number, "out") for number in range(3000)]
    assert 0 < fractions[0] <= fractions[1500] <= reader.fraction == 1
    assert not stream.closed
    assert values(Trickle(data, 1000), name) == list(found)
    assert data.startswith(b"\x1f\x8b") == name.endswith(".gz")


@pytest.mark.parametrize("name", [*NAMES, "f.xlsx", "f.txt"])
def test_an_outage_passes_through_unchanged(name):
    outage = Unavailable("down", "the store is down")
    data = written(name if name in NAMES else "f.csv", *PAIRS)

    with pytest.raises(Unavailable) as caught:
        rows(Trickle(data[:-50], 1000, outage), name)

    assert caught.value is outage


@pytest.mark.parametrize("name", ["f.jsonl", "f.json", "f.csv"])
def test_rows_come_before_the_file_has_been_read(name):
    stream = io.BytesIO(written(name, *PAIRS * 30))

    next(iter(read_rows(stream, name, Layout())))

    assert stream.tell() < len(stream.getvalue()) / 5


@pytest.mark.parametrize(
    ("name", "data", "code"),
    [
        ("f.pdf", b"%PDF", "unknown-format"),
        ("s3://a.csv/data", b"a", "unknown-format"),
        ("f.csv", b"PK\x03\x04\x14\0\x06\0\x08\0\0\0!\0\xdf\xa4\xd2l", "file-not-utf8"),
        ("f.xlsx", b"a,b", "damaged-file"),
        ("f.parquet", b"a,b", "damaged-file"),
        ("f.csv.gz", gzip.compress(b"a\n" * 500, mtime=0)[:-9], "damaged-file"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(name, data, code):
    with pytest.raises(FlowmillError) as caught:
        rows(data, name)

    assert (caught.value.code, caught.value.problem.at.file) == (code, name)


@pytest.mark.parametrize("name", ["f.jsonl", "f.json", "f.csv", "f.txt"])
@pytest.mark.parametrize("data", ["", "\ufeff\r\n \n"])
def test_an_empty_file_has_no_rows(name, data):
    assert rows(data, name) == []


def test_a_text_file_is_one_row_and_a_given_format_beats_the_name():
    assert values("\ufeffa\r\nb", "d/F.MD") == [{"text": "a\nb", "file": "F.MD"}]
    assert values(b"a\ncaf\xe9", "f.txt") == ["f.txt:2"]
    assert values("a\nb", "f.txt", format="csv") == [{"a": "b"}]


@pytest.mark.parametrize("name", ["out.xlsx", "out", "out.gz"])
def test_a_format_that_cannot_be_written_is_refused(name):
    with pytest.raises(FlowmillError, match=r"end the name with \.jsonl"):
        check_writable_format(name)


def test_fields_become_columns_without_collisions():
    data = written("f.csv", ({"index": "i", "a": [1]}, {"a": {"b": True}, "error": None}), ("bare", None))

    assert data.decode("utf-8-sig").splitlines() == [
        "index,input.index,input.a,input,output.a,output.error,error",
        '0,i,[1],,"{""b"":true}",,',
        "1,,,bare,,,failed",
    ]


def test_keys_that_are_data_stay_in_one_column():
    back = values(written("f.csv", *[("a", {f"k{number}": 1}) for number in range(1500)]), "f.csv")

    assert back[1499] == {"index": "1499", "input": "a", "output": '{"k1499":1}', "error": ""}


def test_types_that_vary_do_not_break_parquet():
    one = {"mixed": 1, "number": 1, "long": 2**60 + 1, "huge": 2**70, "flag": True, "half": "\ud83d", "none": None}
    two = {"mixed": ["a"], "number": 1.5, "long": 0.5, "huge": 1, "flag": False}

    table = pq.read_table(io.BytesIO(written("f.parquet", ("a", one), ("b", two)))).to_pydict()

    assert [table[f"output.{key}"] for key in one] == [
        ["1", '["a"]'],
        [1.0, 1.5],
        [str(2**60 + 1), "0.5"],
        [str(2**70), "1"],
        [True, False],
        ["\\ud83d", None],
        [None, None],
    ]


def test_no_results_make_a_sound_file():
    assert json.loads(written("f.json")) == []
    assert pq.read_table(io.BytesIO(written("f.parquet"))).column_names == ["index", "input", "output", "error"]


def test_parquet_values_are_plain_and_a_bad_one_fails_alone():
    nanos = pa.timestamp("ns", "UTC")
    table = {
        "Text": pa.array([b"a", b"\xe9"]).view(pa.string()),
        "price": [Decimal("1.10")] * 2,
        "share": pa.array([0.1] * 2, pa.float32()),
        "nested": pa.array([{"at": [1001]}] * 2, pa.struct([("at", pa.list_(nanos))])),
        "map": pa.array([[("k", 1)]] * 2, pa.map_(pa.string(), pa.int8())),
    }
    pq.write_table(pa.table(table), data := io.BytesIO())

    found = values(data.getvalue(), "f.parquet", "text")

    moment = datetime(1970, 1, 1, 0, 0, 0, 1, UTC)
    first = {"text": "a", "price": "1.10", "share": 0.1, "nested": {"at": [moment]}, "map": {"k": 1}}
    assert decode(encode(found)) == [first, "f.parquet:2"]
