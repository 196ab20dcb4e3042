"""docs/row-files.md and docs/files.md"""

import gzip
import io
import zlib
from contextlib import closing
from functools import partial
from zipfile import ZIP_DEFLATED, ZipFile

import fastavro
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from flowmill.files.rows import Layout, read_rows
from flowmill.files.rows.formats import batches_in, for_writing, write_table
from flowmill.files.rows.table import Spool
from flowmill.files.splitting import split_file
from tests.limits.limit import MB, Refused, fill, limit, made

ROW = 8_000_000
HUGE = 1500 * MB
packed = partial(gzip.open, compresslevel=1)


def rows_of(path, **layout):
    with path.open("rb") as file:
        for row in read_rows(file, path.name, Layout(**layout)):
            if row.error:
                raise Refused(row.error)
            yield row.value


def count(path):
    with path.open("rb") as file:
        return sum(map(len, batches_in(file, path.name, Layout())))


def workbook(path, part, old, before, size, after):
    """With a long text in place of `old` in one part."""
    book = openpyxl.Workbook()
    book.active.append(["text"])
    book.save(plain := io.BytesIO())
    with ZipFile(plain) as source, ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as target:
        for name in source.namelist():
            with target.open(name, "w", force_zip64=True) as file:
                head, found, tail = source.read(name).partition(old) if name == part else (source.read(name), b"", b"")
                file.write(head)
                if found:
                    file.write(before)
                    fill(file, b"x", size)
                    file.write(after + old + tail)
    return path


@limit(ROW - 1, "8,000,000", far=HUGE)
def csv_row(size, folder):
    assert [len(row["a"]) for row in rows_of(made(folder / "a.csv", b"x", size, b"a\n1\n", b"\n2\n"))] == [1, size, 1]


@limit(ROW - 3, "8,000,000", far=HUGE)
def jsonl_row(size, folder):
    assert [*map(len, rows_of(made(folder / "a.jsonl", b"x", size, b'"a"\n"', b'"\n')))] == [1, size]


@limit(ROW - 2, "8,000,000", far=HUGE)
def json_row(size, folder):
    assert [*map(len, rows_of(made(folder / "a.json", b"x", size, b'["', b'", "a"]')))] == [size, 1]


@limit(ROW, "8,000,000", far=HUGE, cheap=True)
def text_file(size, folder):
    assert [len(row["text"]) for row in rows_of(made(folder / "a.txt", b"x", size))] == [size]


@limit(ROW - 100, "8,000,000", over=ROW + 50_000, far=HUGE, cheap=True)
def xml_row(size, folder):
    path = made(folder / "a.xml", b"x", size, b"<rows>" + b"<row/>" * 3000 + b"<row>", b"</row></rows>")
    assert len([*rows_of(path, format="xml")][-1]) == size


@limit(ROW, "8,000,000", far=250 * MB)
def xlsx_row(size, folder):
    cell = b'<row r="2"><c r="A2" t="inlineStr"><is><t>', size, b"</t></is></c></row>"
    path = workbook(folder / "a.xlsx", "xl/worksheets/sheet1.xml", b"</sheetData>", *cell)
    assert [len(row["text"]) for row in rows_of(path)] == [size]


@limit(ROW - 20, "8,000,000", over=ROW + 1, far=60 * MB)
def parquet_row(size, folder):
    pq.write_table(pa.table({"a": ["x" * size]}), path := folder / "a.parquet")
    assert [len(row["a"]) for row in rows_of(path)] == [size]


@limit(128 * MB - 1000, "128 MB", over=128 * MB + 1, far=150 * MB)
def parquet_group(size, folder):
    pq.write_table(pa.table({"a": ["x" * size]}), path := folder / "a.parquet", write_statistics=False)
    assert count(path) == 1


@limit(200, "200 deep", far=10**6, cheap=True)
def json_depth(size, folder):
    assert len([*rows_of(made(folder / "a.jsonl", b"[", size, b"1\n", b"]" * size))]) == 2


@limit(200, "200 deep", far=10**6, cheap=True)
def xml_depth(size, folder):
    path = made(folder / "a.xml", b"<a>", size - 1, b"<rows><row>", b"</a>" * (size - 1) + b"</row></rows>")
    assert len([*rows_of(path, format="xml")]) == 1


@limit(4300, "thousands of digits", far=7 * 10**6, cheap=True)
def json_digits(size, folder):
    assert [*rows_of(made(folder / "a.jsonl", b"9", size, b"1\n"))] == [1, 10**size - 1]


@limit(256, "256 MB", far=1300)
def gzip_unpacked(size, folder):
    path = made(folder / "a.jsonl.gz", b'"' + b"x" * (MB - 3) + b'"\n', size, opener=gzip.open)
    assert count(path) == size


@limit(256, "256 MB", far=1300)
def zip_unpacked(size, folder):
    with ZipFile(path := folder / "a.zip", "w", ZIP_DEFLATED) as archive, archive.open("a.jsonl", "w") as file:
        fill(file, b'"' + b"x" * (MB - 3) + b'"\n', size)
    assert count(path) == size


@limit(100_000, "100,000 files", far=200_000)
def zip_files(size, folder):
    with ZipFile(path := folder / "a.zip", "w") as archive:
        for number in range(size):
            archive.writestr(f"{number}.txt", "a")
    assert count(path) == size


@limit(128 * MB - 10, "128 MB", over=128 * MB + 1, far=HUGE)
def avro_block(size, folder):
    def long(number):
        fastavro.schemaless_writer(data := io.BytesIO(), "long", number)
        return data.getvalue()

    fastavro.writer(top := io.BytesIO(), "string", [], codec="deflate", sync_marker=(marker := b"m" * 16))
    packer = zlib.compressobj(1, wbits=-15)
    block = packer.compress(long(size))
    block += b"".join(packer.compress(b"x" * min(MB, size - start)) for start in range(0, size, MB)) + packer.flush()
    (path := folder / "a.avro").write_bytes(top.getvalue() + long(1) + long(len(block)) + block + marker)
    assert [*map(len, rows_of(path))] == [size]


@limit(31 * MB, "32 MB", over=33 * MB, far=HUGE, cheap=True)
def ion_value(size, folder):
    assert [*map(len, rows_of(made(folder / "a.ion", b"x", size, b'"', b'"')))] == [size]


@limit(199 * MB, "200 MB", over=200 * MB, far=250 * MB)
def xlsx_texts(size, folder):
    path = workbook(folder / "a.xlsx", "docProps/app.xml", b"</Properties>", b"<!--", size, b"-->")
    assert [*rows_of(path)] == []


@limit(2**20, "1,048,576", far=2 * 10**9, cheap=True)
def xlsx_blank_rows(size, folder):
    cell = b'<row r="%d"><c t="inlineStr"><is><t>' % (size + 2), 1, b"</t></is></c></row>"
    path = workbook(folder / "a.xlsx", "xl/worksheets/sheet1.xml", b"</sheetData>", *cell)
    assert [*rows_of(path, header=True)] == [{"text": "x"}]


@limit(100_000, "100,000 columns", far=3_900_000, cheap=True)
def columns_read(size, folder):
    path = made(folder / "a.csv", b"a,", size - 1, after=b"a\nb\n")
    assert [*map(len, rows_of(path, header=True))] == [size]


@limit(10_000, "10,000 distinct keys", cheap=True)
def columns_written(size, folder):
    with closing(Spool()) as table:
        table.extend([[dict.fromkeys(map(str, range(size)), 1)]])
        write_table(file := io.BytesIO(), for_writing("a.csv", Layout()), table)
    assert file.getvalue().count(b",") == 2 * (size - 1)


@limit(ROW // 1000, "8,000,000", far=250_000, cheap=True)
def blank_rows(size, folder):
    path = made(folder / "a.csv", b" " * 999 + b"\n", size, after=b"a,b\nc,d\n")
    assert [*rows_of(path)] == [{"a": "c", "b": "d"}]


@limit(128 * MB, "128 MB", far=HUGE)
def split_line(size, folder):
    assert split_file(made(folder / "a", b"x", size, after=b"\r\nb"), folder / "out", None, None, 1, "\n") == ["1", "2"]
    assert (folder / "out/1").stat().st_size == size + 1
