"""Files of rows. The bare form is the library of each format, which checks nothing and writes in place."""

import csv
import gzip
import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import fastavro
import openpyxl
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from amazon.ion import simpleion

from benchmarks.features import data
from benchmarks.features.jobs import Job, Values, feature, flow, workflow
from benchmarks.features.site import Site


def file_task(config: Values, result: str) -> list[Values]:
    return [{"type": "file", "name": config["action"], "config": config, "outputs": {"result": result}}]


def write_avro(path: Path, rows: list[Values]) -> None:
    schema = {"type": "record", "name": "row", "fields": [{"name": key, "type": "string"} for key in rows[0]]}
    with path.open("wb") as file:
        fastavro.writer(file, schema, rows)


def read_avro(path: Path) -> list[Any]:
    with path.open("rb") as file:
        return list(fastavro.reader(file))


def write_xml(path: Path, rows: list[Values]) -> None:
    root = ElementTree.Element("rows")
    for row in rows:
        element = ElementTree.SubElement(root, "row")
        for key, value in row.items():
            ElementTree.SubElement(element, key).text = value
    ElementTree.ElementTree(root).write(path, "utf-8")


def read_xml(path: Path) -> list[Values]:
    return [{cell.tag: cell.text for cell in row} for row in ElementTree.parse(path).getroot()]


def write_xlsx(path: Path, rows: list[Values]) -> None:
    sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
    for row in (rows[0], *(row.values() for row in rows)):
        sheet.append(list(row))
    book.save(path)


def read_xlsx(path: Path) -> list[Values]:
    header, *rows = openpyxl.load_workbook(path, read_only=True).worksheets[0].values
    return [dict(zip(header, row, strict=True)) for row in rows]


def csv_table(path: Path) -> Any:
    with path.open(encoding="utf-8") as file:
        texts = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(next(csv.reader(file)), pa.string()))
    return pyarrow.csv.read_csv(path, None, pyarrow.csv.ParseOptions(newlines_in_values=True), texts)


FORMATS: dict[str, tuple[Callable[[Path, Any], Any], Callable[[Path], Any]]] = {
    "csv": (data.write_csv, data.read_csv),
    "jsonl": (data.write_lines, data.read_lines),
    "json": (lambda path, rows: path.write_bytes(orjson.dumps(rows)), lambda path: orjson.loads(path.read_bytes())),
    "parquet": (data.write_parquet, data.read_parquet),
    "avro": (write_avro, read_avro),
    "xml": (write_xml, read_xml),
    "xlsx": (write_xlsx, read_xlsx),
}


def _conversion(given: str, wanted: str, usual: int, columns: int = 8, quickest: Any = None) -> None:
    @feature(usual, f"rows of {columns} columns", f"{given}-to-{wanted}")
    async def make(site: Site, n: int) -> Job:
        (write_source, read_source), (write, read) = FORMATS[given], FORMATS[wanted]
        write_source(source := site.path(f"rows.{given}"), data.rows(n, columns))

        def bare() -> Path:
            target = site.path(f"bare.{wanted}")
            quickest(source, target) if quickest else write(target, read_source(source))
            return target

        tasks = file_task(
            {"action": "copy", "from": f"data/{source.name}", "to": f"data/out.{wanted}"}, "$['files'][0]"
        )
        return await workflow(site, tasks, {}, bare, seen=lambda name: taken(site.folder / name, read))


def taken(path: Path, read: Callable[[Path], Any]) -> Any:
    """It is deleted, so that the next call must write it again."""
    rows = read(path)
    path.unlink()
    return rows


_conversion("csv", "parquet", 100, 300, lambda source, target: pq.write_table(csv_table(source), target))
_conversion("parquet", "csv", 2000, 8, lambda source, target: pyarrow.csv.write_csv(pq.read_table(source), target))
_conversion("json", "jsonl", 2000)
_conversion("jsonl", "avro", 1000)
_conversion("avro", "xml", 500)
_conversion("xml", "json", 500)
_conversion("xlsx", "csv", 100)


@feature(100, "rows of 300 columns")
async def read_wide_csv(site: Site, n: int) -> Job:
    source = data.write_csv(site.path("rows.csv"), data.rows(n, 300))
    tasks = file_task({"action": "read", "from": "data/rows.csv"}, "[row['c297'] for row in $['rows']]")
    return await workflow(site, tasks, {}, lambda: [row["c297"] for row in data.read_csv(source)])


@feature(2000, "rows")
async def split_file(site: Site, n: int) -> Job:
    source = data.write_csv(site.path("rows.csv"), data.rows(n))

    def bare() -> list[Path]:
        rows = data.read_csv(source)
        return [data.write_csv(site.path(f"bare/{at}.csv"), rows[at : at + 500]) for at in range(0, n, 500)]

    tasks = file_task({"action": "split", "from": "data/rows.csv", "to": "data/parts/", "rows": 500}, "$['files']")

    def seen(names: Any) -> Any:
        return [taken(site.folder / name, data.read_csv) for name in names]

    return await workflow(site, tasks, {}, bare, seen=seen)


@feature(30, "files")
async def copy_folder(site: Site, n: int) -> Job:
    for number, text in enumerate(data.texts(n, 200)):
        site.path(f"in/{number % 10}/{number}.txt").write_text(text)

    def bare() -> list[Path]:
        return sorted(Path(shutil.copytree(site.path("in"), site.path("bare"), dirs_exist_ok=True)).rglob("*.txt"))

    tasks = file_task({"action": "copy", "from": "data/in/", "to": "data/out/"}, "$['files']")

    def seen(names: Any) -> Any:
        return {Path(name).name: taken(site.folder / name, Path.read_text) for name in names}

    return await workflow(site, tasks, {}, bare, seen=seen)


@feature(500, "rows")
async def csv_ion_gzip_flow(site: Site, n: int) -> Job:
    source = data.write_csv(site.path("rows.csv"), data.rows(n))
    tasks = """
    - {id: ion, type: serdes.csv.CsvToIon, from: "{{ inputs.file }}"}
    - {id: pack, type: compress.FileCompress, from: "{{ outputs.ion.uri }}", compression: GZIP}
    - {id: unpack, type: compress.FileDecompress, from: "{{ outputs.pack.uri }}", compression: GZIP}
    - {id: json, type: serdes.json.IonToJson, from: "{{ outputs.unpack.uri }}"}
    - {id: digest, type: core.storage.Write, content: "{{ read(outputs.json.uri) | md5 }}"}
    """

    def bare() -> str:
        ion = simpleion.dumps(data.read_csv(source), binary=False, sequence_as_stream=True).encode()
        plain = simpleion.IonPyValueModel.MAY_BE_BARE | simpleion.IonPyValueModel.STRUCT_AS_STD_DICT
        rows = simpleion.loads(gzip.decompress(gzip.compress(ion, 6)), single_value=False, value_model=plain)
        return hashlib.md5(data.write_lines(site.path("bare.jsonl"), rows).read_bytes()).hexdigest()

    return await flow(site, tasks, "{{ read(outputs.digest.uri) | toJson }}", {"file": source}, bare)
