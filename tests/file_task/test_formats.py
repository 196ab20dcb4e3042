import csv
import io
from datetime import UTC, date, datetime

import fastavro
import pyarrow.parquet as pq
import pytest

TEXTS = [{"id": "007", "First Name": 'Zoë, "Z"\nsecond line'}, {"id": "-5", "First Name": "=1+1 <&>"}]
FORMATS = ["csv", "tsv", "json", "jsonl", "xml", "avro", "parquet", "ion"]


@pytest.mark.parametrize("name", [*FORMATS, "csv.gz", "parquet.gz", "xml.zip", "avro.zip", "ion.gz"])
async def test_what_is_written_and_appended_is_read_back(desk, name):
    written = await desk.do("write", TEXTS, f"out/a.{name}", mode="append")
    assert written["files"] == [str(path := desk.folder / f"out/a.{name}")]
    assert (written["count"], written["details"][0]["size"]) == (2, path.stat().st_size)
    await desk.do("write", [dict(reversed(row.items())) for row in TEXTS], f"out/a.{name}", mode="append")
    assert await desk.rows(f"out/a.{name}") == TEXTS * 2


@pytest.mark.parametrize("format", FORMATS)
async def test_no_rows_make_a_file_that_can_be_read_and_appended_to(desk, format):
    await desk.do("write", [], f"a.{format}")
    assert await desk.rows(f"a.{format}") == []
    await desk.do("write", TEXTS, f"a.{format}", mode="append")
    assert await desk.rows(f"a.{format}") == TEXTS


async def test_an_append_to_parquet_may_bring_columns(desk):
    await desk.do("write", [{"a": 1, "b": None}], "a.parquet")
    await desk.do("write", [{"b": 2, "c": "x"}], "a.parquet", mode="append")
    assert await desk.rows("a.parquet") == [{"a": 1, "b": None, "c": None}, {"a": None, "b": 2, "c": "x"}]


@pytest.mark.parametrize("format", ["parquet", "avro", "ion"])
async def test_typed_formats_keep_types(desk, format):
    row = {"n": 2**60, "x": 0.1, "ok": True, "day": date(2025, 1, 2), "raw": b"\0", "none": None}
    rows = [row | {"at": datetime(2025, 1, 2, 3, 4, tzinfo=UTC), "local": datetime(2025, 1, 2, 3, 4)}]
    await desk.do("write", rows, f"a.{format}")
    assert await desk.rows(f"a.{format}") == rows


async def test_late_keys_and_types_are_kept(desk):
    rows = [{"n": number, "id": 2**60} for number in range(5001)] + [{"n": 0.5, "id": 0.5, "late": "here"}]
    await desk.do("write", rows, "a.parquet")
    last = pq.read_table(desk.folder / "a.parquet").to_pylist()[-2:]
    assert last == [{"n": 5000.0, "id": str(2**60), "late": None}, {"n": 0.5, "id": "0.5", "late": "here"}]


async def test_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers(desk):
    cells = ["=A1", "+49 30", "@bob", "-2+3", "'=A1", "-1.5", "-1,5", "-1e5", -7, "a;=b"]
    await desk.do("write", [{"=h": cell, "n": 1} for cell in cells], "a.csv")
    seen = [row[0] for row in csv.reader(io.StringIO(desk.text("a.csv")))]
    assert seen == ["'=h", "'=A1", "'+49 30", "'@bob", "'-2+3", "''=A1", "-1.5", "-1,5", "-1e5", "-7", "a;=b"]
    assert '"a;=b"' in desk.text("a.csv")
    assert [row["=h"] for row in await desk.rows("a.csv")] == list(map(str, cells))
    await desk.do("write", [{"a": "=A1"}], "raw.csv", guard=False)
    assert desk.text("raw.csv") == "a\r\n=A1\r\n"


async def test_csv_takes_a_quote_a_charset_and_skipped_lines(desk):
    options = {"quote": "'", "charset": "cp1252", "delimiter": ";"}
    desk.put("a.csv", "x;y;z\nname;note\n'Zoë;''s';say \"hi\"\n".encode("cp1252"))
    rows = await desk.rows("a.csv", skip=1, **options)
    assert rows == [{"name": "Zoë;'s", "note": 'say "hi"'}]
    await desk.do("write", rows, "b.csv", line_end="\n", **options)
    assert (desk.folder / "b.csv").read_bytes() == (desk.folder / "a.csv").read_bytes()[6:]
    assert "has no character" in await desk.refused("write", [{"a": "雪"}], "b.csv", **options)


async def test_an_append_follows_the_file(desk):
    desk.put("a.csv", "\ufeffName;Age\nAda;36")
    await desk.do("write", [{"age": 5, "name": "Bo"}, {"name": "Cy"}], "a.csv", mode="append")
    assert desk.text("a.csv") == "\ufeffName;Age\nAda;36\nBo;5\nCy;\n"
    desk.put("a.xml", "<shop>\n  <order><id>1</id></order>\n</shop>\n")
    await desk.do("write", [{"id": 2}], "a.xml", mode="append")
    assert desk.text("a.xml") == "<shop>\n  <order><id>1</id></order>\n  <order><id>2</id></order>\n</shop>\n"
    desk.put("b.xml", "<shop><orders><order><id>1</id></order></orders></shop>")
    await desk.do("write", [{"id": 2}], "b.xml", mode="append")
    assert await desk.rows("b.xml") == [{"id": "1"}, {"id": "2"}]


@pytest.mark.parametrize(
    ("format", "row"), [("csv", {"other": 1}), ("avro", {"other": 1}), ("avro", {"n": 1.5}), ("parquet", {"n": "x"})]
)
async def test_an_append_that_does_not_fit_changes_nothing(desk, format, row):
    await desk.do("write", [{"n": 1, "m": 2}], f"a.{format}")
    before = (desk.folder / f"a.{format}").read_bytes()
    assert next(iter(row)) in await desk.refused("write", [{"n": 2}, row], f"a.{format}", mode="append")
    assert ((desk.folder / f"a.{format}").read_bytes(), desk.names()) == (before, [f"a.{format}"])


async def test_an_avro_schema_types_the_cells_of_a_csv(desk):
    types = {"id": "int", "day": {"type": "int", "logicalType": "date"}, "x": ["null", "double"]}
    schema = {"type": "record", "name": "r", "fields": [{"name": key, "type": kind} for key, kind in types.items()]}
    desk.put("a.csv", "id,day,x\n1,2025-01-02,\n")
    await desk.do("copy", "a.csv", "a.avro", schema=schema)
    with (desk.folder / "a.avro").open("rb") as file:
        assert list(fastavro.reader(file)) == [{"id": 1, "day": date(2025, 1, 2), "x": None}]
    assert "row 1" in await desk.refused("write", [{"id": "one"}], "a.avro", schema=schema)


@pytest.mark.parametrize(
    ("text", "element", "rows"),
    [
        (
            '\ufeff\n<?xml version="1.0"?><a><b id="1"><c>x</c></b><b id="2"/></a>',
            None,
            [{"@id": "1", "c": "x"}, {"@id": "2"}],
        ),
        ("<a><list><b><c>1</c></b></list></a>", None, [{"c": "1"}]),
        ("<a><b>1</b><c>2</c></a>", None, [{"b": "1", "c": "2"}]),
        ('<rss xmlns="u"><c><title>t</title><item><n>1</n></item></c></rss>', "item", [{"n": "1"}]),
        ("<a><b><n>1</n></b><x><b><n>2</n></b></x></a>", "/a/x/b", [{"n": "2"}]),
        ("<a><count>0</count></a>", "item", []),
    ],
)
async def test_the_rows_of_xml_are_found(desk, text, element, rows):
    desk.put("a.xml", text)
    assert await desk.rows("a.xml", **({"element": element} if element else {})) == rows


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "private.txt">]><a><b>&e;</b></a>', "declares an entity"),
        ("<c><title>t</title><item><n>1</n></item><item><n>2</n></item></c>", "such as 'item'"),
        ("<a>" + "<b/>" * 6000 + "<c/></a>", "set `element`"),
        ("<a><b><n>1</n></b><b>", "cannot be read as XML"),
    ],
    ids=["entity", "two kinds", "a late kind", "cut short"],
)
async def test_xml_that_could_be_misread_is_refused(desk, text, said):
    desk.put("a.xml", text)
    assert said in await desk.refused("read", "a.xml")


async def test_text_is_read_whole_and_written_by_lines(desk):
    await desk.do("write", ["one", "two"], "a.txt")
    await desk.do("write", "three", "a.txt", mode="append")
    assert (await desk.do("read", "a.txt"))["text"] == "one\ntwo\nthree"
    assert "action: copy" in await desk.refused("write", "orders.csv", "b.json")


async def test_a_header_with_no_rows_is_passed_on(desk):
    desk.put("a.csv", "id;First Name\r\n")
    await desk.do("copy", "a.csv", "a.avro")
    await desk.do("copy", "a.avro", "a.parquet")
    await desk.do("copy", "a.parquet", "b.csv")
    assert desk.text("b.csv") == "id,First Name\r\n"


async def test_only_our_own_apostrophes_are_taken_off(desk):
    desk.put("typed.csv", "a,b\n'-ish,x\n")
    assert await desk.rows("typed.csv") == [{"a": "'-ish", "b": "x"}]
    assert await desk.rows("typed.csv", guard=True) == [{"a": "-ish", "b": "x"}]
    await desk.do("write", [{"a": "+49 30", "b": "x"}], "ours.csv")
    await desk.do("copy", "ours.csv", "ours.tsv")
    assert await desk.rows("ours.tsv") == [{"a": "+49 30", "b": "x"}]


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2", "xz"])
async def test_an_avro_block_has_a_limit(desk, monkeypatch, codec):
    monkeypatch.setattr("flowmill.files.rows.avro.MOST_BLOCK_MB", 1)
    for name, size in {"small.avro": 2**19, "large.avro": 2**21}.items():
        with (desk.folder / name).open("wb") as file:
            fastavro.writer(file, "string", ["a" * size] * 3, codec=codec)
    assert len(await desk.rows("small.avro")) == 3
    assert "file-too-large" in await desk.refused("read", "large.avro")


async def test_an_ion_value_has_a_limit(desk, monkeypatch):
    monkeypatch.setattr("flowmill.files.rows.ion.MOST_BYTES", 2**18)
    desk.put("many.ion", f'"{"a" * 1000}"\n' * 1000)
    desk.put("one.ion", "1 [" + "1," * 2**18 + "]")
    assert len(await desk.rows("many.ion")) == 1000
    assert "value 2 is over" in await desk.refused("read", "one.ion")
