import gzip
import os
import sqlite3
from contextlib import closing
from zipfile import ZipFile

import pyarrow.parquet as pq
import pytest

from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.files import Files, packing
from tests.support.api import Api, Reply
from tests.support.definitions import task
from tests.support.kits import zipped

CSV = "id;name\n1;=a\n2;b\n3;c\n4;d\n5;e\n"


async def test_folders_and_globs_keep_their_shape_and_their_bytes(desk):
    for name in ("in/a.csv", "in/sub/b.csv", "in/c.pdf"):
        desk.put(name, CSV)
    assert [each["name"] for each in (await desk.do("list", "in/**/*.csv"))["details"]] == ["a.csv", "sub/b.csv"]
    assert len((await desk.do("copy", "in", "out/"))["files"]) == 3
    assert (desk.names("out"), desk.text("out/sub/b.csv")) == (["a.csv", "c.pdf", "sub/b.csv"], CSV)
    await desk.do("copy", "in/**/*.csv", "lake/", format="jsonl", compression="gzip")
    assert desk.names("lake") == ["a.jsonl.gz", "sub/b.jsonl.gz"]
    assert (await desk.do("copy", "lake", "all.parquet"))["count"] == 10
    assert (await desk.do("copy", "in/*.none", "all.parquet"))["files"] == []
    assert "cannot be copied to one name" in await desk.refused("copy", "in", "out.bin")


async def test_packing_alone_changes_no_byte(desk):
    desk.put("a.csv", CSV)
    for source, to in [("a.csv", "a.csv.gz"), ("a.csv.gz", "b.csv.zip"), ("b.csv.zip", "c.txt")]:
        await desk.do("copy", source, to)
    assert (desk.text("c.txt"), ZipFile(desk.folder / "b.csv.zip").namelist()) == (CSV, ["b.csv"])


async def test_options_go_to_the_side_that_needs_them(desk):
    desk.put("a.dat", "1|é\n".encode("latin-1"))
    await desk.do("copy", "a.dat", "a.jsonl", format="csv", delimiter="|", header=False, charset="latin-1")
    assert desk.text("a.jsonl") == '{"column_1":"1","column_2":"é"}\n'
    desk.put("b.csv", CSV)
    await desk.do("copy", "b.csv", "c.csv", delimiter="|")
    assert desk.text("c.csv").split() == CSV.replace(";", "|").split()
    await desk.do("copy", "b.csv", "d.csv", header=False, reading={"header": True})
    assert desk.text("d.csv").startswith("1,=a")


async def test_a_folder_goes_into_a_zip_and_comes_out(desk):
    desk.put("in/a.csv", CSV)
    desk.put("in/sub/b.jsonl.gz", gzip.compress(b'{"id": "6"}\n'))
    await desk.do("copy", "in/", "all.zip")
    assert [row["id"] for row in await desk.rows("all.zip")] == list("123456")
    await desk.do("copy", "all.zip", "out/", compression="none")
    assert (desk.names("out"), desk.text("out/a.csv")) == (desk.names("in"), CSV)


@pytest.mark.parametrize("name", ["../up.csv", "a/../../up.csv", "..\\up.csv", "/up.csv"])
async def test_a_name_in_a_zip_cannot_leave_its_folder(desk, name):
    desk.put("a.zip", zipped({"fine.csv": CSV, name: CSV}))
    assert "leads out of its folder" in await desk.refused("copy", "a.zip", "out/", compression="none")
    assert desk.names() == ["a.zip"]


@pytest.mark.parametrize("name", ["a.txt.gz", "a.zip"])
async def test_a_bomb_is_refused(desk, monkeypatch, name):
    monkeypatch.setattr(packing, "FREE_MEGABYTES", 1)
    text = "a" * 2**22
    desk.put(name, gzip.compress(text.encode()) if name.endswith("gz") else zipped({"a.txt": text}))
    assert "times its size" in await desk.refused("copy", name, "out/", compression="none")
    assert "times its size" in await desk.refused("read", name)
    assert desk.names() == [name]


@pytest.mark.parametrize("mode", ["replace", "append"])
async def test_a_failed_export_leaves_the_destination_as_it_was(desk, mode):
    desk.put("a.jsonl", '{"id": 1}\n' * 6000 + "{broken\n")
    desk.put("cut.csv.gz", gzip.compress(CSV.encode())[:-12])
    desk.put("out/a.csv", "id\n0\n")
    assert "a.jsonl:6001" in await desk.refused("copy", "a.jsonl", "out/a.csv", mode=mode)
    assert "cut.csv.gz" in await desk.refused("copy", "cut.csv.gz", "out/a.csv", mode=mode)
    assert (desk.names("out"), desk.text("out/a.csv")) == (["a.csv"], "id\n0\n")


async def test_create_writes_nothing_if_any_name_is_taken(desk):
    for name in ("in/a.csv", "in/z.csv", "out/z.csv"):
        desk.put(name, name)
    assert "already" in await desk.refused("copy", "in/", "out/", mode="create")
    assert (desk.names("out"), desk.text("out/z.csv")) == (["z.csv"], "out/z.csv")


@pytest.mark.parametrize("lands", [True, False])
@pytest.mark.parametrize(
    ("name", "mode"), [("a.csv", "append"), ("a.json.gz", "append"), ("a.parquet", "append"), ("a.csv", "create")]
)
async def test_a_write_whose_end_was_not_seen_happens_once(desk, monkeypatch, name, mode, lands):
    before = [{"n": "old"}] if mode == "append" else []
    if before:
        await desk.do("write", before, name)
    real = Files.write

    async def unanswered(*arguments, **options):
        monkeypatch.undo()
        if lands:
            await real(*arguments, **options)
        raise Unavailable("storage-unavailable", "no answer came")

    monkeypatch.setattr(Files, "write", unanswered)
    failed = await desk.attempt("write", [{"n": "new"}], name, mode=mode)
    assert "no answer came" in str(failed.error)
    assert not (await (await desk.mill.engine.resume(failed.id)).result()).error
    assert await desk.rows(name) == [*before, {"n": "new"}]


async def test_appends_at_once_all_arrive_even_if_they_are_alike(desk):
    config = {"action": "write", "from": [{"n": "same"}], "to": "log.jsonl", "mode": "append"}
    run = await desk.run(task("file", "log", config=config, foreach={"value": "list(range(12))", "concurrent": True}))
    assert (run.error, len(await desk.rows("log.jsonl"))) == (None, 12)


@pytest.mark.parametrize(
    ("cut", "counts"),
    [({"rows": 2}, [2, 2, 1]), ({"parts": 4}, [2, 1, 1, 1]), ({"parts": 9}, [1] * 5), ({"bytes": 14}, [3, 2])],
)
async def test_each_part_is_a_whole_file(desk, cut, counts):
    desk.put("a.csv", CSV)
    made = await desk.do("split", "a.csv", "out/", **cut)
    assert [each["rows"] for each in made["details"]] == counts
    assert desk.text("out/a-00001.csv").startswith("id,name\r\n1,=a\r\n")
    assert await desk.rows("out/") == await desk.rows("a.csv")


async def test_parts_share_their_types_and_need_no_destination(desk):
    desk.put("a.jsonl", '{"n": 1}\n{"n": 1.5, "m": true}\n{}\n')
    made = await desk.do("split", "a.jsonl", format="parquet", rows=1)
    assert [list(map(str, pq.read_schema(path).types)) for path in made["files"]] == [["double", "bool"]] * 3


async def test_a_split_that_fails_takes_its_new_parts_back(desk):
    desk.put("a.csv", CSV)
    desk.put("out/a-00003.csv/in-the-way", "")
    assert "not a file" in await desk.refused("split", "a.csv", "out/", rows=2)
    assert desk.names("out") == ["a-00003.csv/in-the-way"]


@pytest.mark.parametrize("value", ["*", "", "../keep.csv", "sub"])
async def test_a_value_cannot_widen_what_is_deleted(desk, value):
    for name in (names := ["keep.csv", "old/a.csv", "old/sub/sub"]):
        desk.put(name, "")
    step = task("file", "it", config={"action": "delete", "from": "f\"old/{$.get('name')}\""})
    assert (await desk.run(step, given={"name": value})).error
    assert desk.names() == names


async def test_delete_takes_a_file_a_list_or_a_written_wildcard(desk):
    for name in ("a.csv", "b.csv", "old/c.csv", "old/sub/d.csv", "keep.csv"):
        desk.put(name, "")
    assert len((await desk.do("delete", ["a.csv", "b.csv", "gone.csv"]))["files"]) == 2
    await desk.do("delete", "old/**")
    assert desk.names() == ["keep.csv"]


async def test_rows_files_and_replies_load_a_table(desk):
    table = "sqlite:shop.db?table=orders"
    desk.put("a.csv", CSV)
    assert (await desk.do("copy", "a.csv", table))["count"] == 5
    await desk.do("write", [{"id": "9", "name": "z"}], table, mode="replace", where="id > '1'")
    await desk.do("copy", "*.none", table, mode="replace")
    with Api(Reply("id,name\n7,web\n", headers={"Content-Type": "text/csv"})) as api:
        run = await desk.run(
            task("http", "get", config={"url": api.url, "to": table}, outputs={"result": "$['count']"})
        )
    assert (run.error, run.outputs["result"]) == (None, 1)
    with closing(sqlite3.connect(desk.folder / "shop.db")) as database:
        assert database.execute("select * from orders").fetchall() == [("1", "=a"), ("9", "z"), ("7", "web")]


@pytest.mark.parametrize(
    ("action", "config", "said"),
    [
        ("copy", {}, "needs `to`"),
        ("read", {"to": "b.csv"}, "takes no `to`"),
        ("split", {"rows": 1, "parts": 2}, "needs one of"),
        ("read", {"delimiter": "\\t"}, "for a tab"),
        ("read", {"charset": "klingon"}, "not a charset"),
    ],
)
async def test_mistakes_are_found_before_a_run(desk, action, config, said):
    with pytest.raises(FlowmillError, match=said):
        await desk.attempt(action, "a.csv", **config)


async def test_a_listing_tells_a_change_that_keeps_the_size(desk):
    desk.put("in/a.csv", "a")
    [before] = (await desk.do("list", "in/"))["details"]
    os.utime(desk.folder / "in/a.csv", (0, 86400))
    [after] = (await desk.do("list", "in/"))["details"]
    assert after["version"] != before["version"]
    assert after["modified"].isoformat() == "1970-01-02T00:00:00+00:00"


async def test_a_folders_files_are_given_in_order_and_a_failure_stops_the_rest(desk):
    names = [f"{number:03}.txt" for number in range(100)]
    for name in names:
        desk.put(f"in/{name}", name)
    assert (await desk.do("copy", "in", "out/"))["files"] == [str(desk.folder / "out" / name) for name in names]

    (desk.folder / "blocked/003.txt").mkdir(parents=True)
    assert "003.txt" in await desk.refused("copy", "in", "blocked/")
    assert desk.names("blocked") == names[:3]
