"""The types that turn files into Ion and back."""

import json
from datetime import date
from decimal import Decimal
from uuid import UUID

import fastavro
import pyarrow.parquet as pq
import pytest

from flowmill import Flowmill
from flowmill.formats.flow.storage import locate
from tests.support.plugins import outputs_of, plugin, run_tasks

ION = '{id:1,name:"Zoë, \\"Z\\""}\n{id:2,name:"b"}\n'
FIELDS = {
    "id": "long",
    "price": {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
    "day": ["null", {"type": "int", "logicalType": "date"}],
}
SCHEMA = json.dumps({"type": "record", "name": "r", "fields": [{"name": n, "type": t} for n, t in FIELDS.items()]})


def chain(steps):
    """Each of `steps`, a type and its properties, converts what the one before gave."""
    sources = ["inputs.file", *(f"outputs.t{n}.uri" for n in range(len(steps)))]
    return [
        plugin(f"serdes.{kind}", f"t{n}", from_=f"{{{{ {sources[n]} }}}}", **more)
        for n, (kind, more) in enumerate(steps)
    ]


@pytest.fixture
async def mill(tmp_path):
    async with Flowmill(home=tmp_path / "home", project=tmp_path, environ={}) as mill:
        yield mill


@pytest.fixture
def convert(mill, tmp_path):
    async def convert(content, *steps):
        (tmp_path / "given").write_bytes(content.encode() if isinstance(content, str) else content)
        done = await outputs_of(mill, *chain(steps), file="given")
        return locate(mill.settings.home, done[f"t{len(steps) - 1}"]["uri"])

    return convert


@pytest.mark.parametrize(
    ("there", "back", "given"),
    [
        ("json.IonToJson", "json.JsonToIon", {}),
        ("json.JsonWriter", "json.JsonReader", {"newLine": False}),
        ("avro.IonToAvro", "avro.AvroReader", {}),
        ("parquet.ParquetWriter", "parquet.ParquetToIon", {}),
    ],
)
async def test_rows_come_back_as_they_were(convert, there, back, given):
    assert (await convert(ION, (there, given), (back, given))).read_text() == ION


@pytest.mark.parametrize(
    ("ion", "given", "expected"),
    [
        (ION, {}, 'id,name\n1,"Zoë, ""Z"""\n2,b\n'.encode()),
        ("{a:1}{b:2}", {"lineDelimiter": "\\r\\n", "alwaysDelimitText": True}, b'"a","b"\r\n"1",""\r\n"","2"\r\n'),
        ('["é",2]', {"header": False, "fieldSeparator": "\\t", "charset": "ISO-8859-1"}, b"\xe9\t2\n"),
        ('{a:"=1+1"}', {}, b'a\n"\'=1+1"\n'),
        (
            "{d:2030-01-02,t:2030-01-02T23:30:00Z}",
            {"dateFormat": "dd.MM.yyyy", "dateTimeFormat": "dd HH:mm", "timeZoneId": "Europe/Paris"},
            b"d,t\n02.01.2030,03 00:30\n",
        ),
    ],
)
async def test_csv_is_written_as_its_properties_say(convert, ion, given, expected):
    assert (await convert(ion, ("csv.IonToCsv", given))).read_bytes() == expected


@pytest.mark.parametrize(
    ("text", "given", "expected"),
    [
        ("\ufeffid,name\r\n1,a\r\n\r\n", {}, '{id:"1",name:"a"}\n'),
        (
            "title\n1|'a|b'\n",
            {"header": False, "skipRows": 1, "fieldSeparator": "|", "textDelimiter": "'"},
            '["1","a|b"]\n',
        ),
        (b"a\n\xe9\n", {"charset": "windows-1252"}, '{a:"é"}\n'),
        ("", {}, ""),
    ],
)
async def test_csv_is_read_as_its_properties_say(convert, text, given, expected):
    assert (await convert(text, ("csv.CsvToIon", given))).read_text() == expected


async def test_xml_has_its_root_and_is_read_by_a_query(convert):
    written = await convert("{id:1}{id:2}", ("xml.IonToXml", {"rootName": "shop"}))
    assert "<shop>\n  <item><id>1</id></item>" in written.read_text()
    read = await convert(written.read_bytes(), ("xml.XmlToIon", {"query": "/shop/item"}))
    assert read.read_text() == '{id:"1"}\n{id:"2"}\n'


async def test_a_schema_gives_types_to_the_text_of_a_csv(convert):
    text, read = "id,price,day\n1,2.50,2030-01-02\n2,3,\n", ("csv.CsvToIon", {})
    rows = [{"id": 1, "price": Decimal("2.50"), "day": date(2030, 1, 2)}, {"id": 2, "price": 3, "day": None}]

    with (await convert(text, read, ("avro.IonToAvro", {"schema": SCHEMA}))).open("rb") as file:
        assert list(fastavro.reader(file)) == rows
    assert pq.read_table(await convert(text, read, ("parquet.IonToParquet", {"schema": SCHEMA}))).to_pylist() == rows


async def test_parquet_has_the_types_of_its_schema_even_where_there_is_no_value(convert):
    kinds = {
        "n": ["null", "int"],
        "key": {"type": "string", "logicalType": "uuid"},
        "tags": {"type": "map", "values": {"type": "array", "items": "float"}},
    }
    schema = {"type": "record", "name": "r", "fields": [{"name": name, "type": kind} for name, kind in kinds.items()]}
    ion = f'{{n:null,key:"{UUID(int=1)}",tags:{{a:[1.5]}}}}'
    table = pq.read_table(await convert(ion, ("parquet.IonToParquet", {"schema": json.dumps(schema)})))

    assert str(table.schema.field("n").type) == "int32"
    assert table.to_pylist() == [{"n": None, "key": UUID(int=1), "tags": [("a", [1.5])]}]


@pytest.mark.parametrize(
    ("text", "kind", "given", "code"),
    [
        ("{a:", "csv.IonToCsv", {}, "bad-ion"),
        ("{t:2030-01-02T23:30:00Z}", "csv.IonToCsv", {"timeZoneId": "Mars/Base"}, "time zone"),
        ("{d:2030-01-02}", "csv.IonToCsv", {"dateFormat": "{b"}, "fix:"),
        ("a,b\n1,2\n1,2,3\n", "csv.CsvToIon", {}, "given:3"),
        ('{id:"x"}', "parquet.IonToParquet", {"schema": SCHEMA}, "row 1 does not fit"),
        ('<!DOCTYPE a [<!ENTITY e "x">]><a><b>&e;</b></a>', "xml.XmlToIon", {}, "bad-xml"),
        ("text", "parquet.ParquetToIon", {}, "damaged-file"),
    ],
)
async def test_bad_input_is_named(mill, tmp_path, text, kind, given, code):
    (tmp_path / "given").write_text(text)
    assert code in str((await run_tasks(mill, *chain([(kind, given)]), file="given")).error)
