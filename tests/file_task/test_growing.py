"""Appends to a large file on this machine."""

import shutil

import pytest

from flowmill import Flowmill
from flowmill.core.caller import Caller
from flowmill.core.run import APART, run_folder
from flowmill.files import Access, growing
from flowmill.files.export import write_rows
from flowmill.files.mending import mend_after_crashes
from flowmill.files.packing import BLOCK
from tests.support.definitions import task

OLD, NEW = {"n": "old"}, {"n": "new"}


@pytest.fixture(autouse=True)
def every_file_is_large(monkeypatch):
    monkeypatch.setattr(growing, "LEAST_BYTES", 1)


def inode(desk, name):
    return (desk.folder / name).stat().st_ino


def stop_half_way(monkeypatch, name):
    real = shutil.copyfileobj

    def copy(source, target, size=BLOCK):
        if not str(getattr(target, "name", "")).endswith(name):
            return real(source, target, size)
        target.write(source.read(5))
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", copy)


@pytest.mark.parametrize(
    ("ending", "is_in_place"),
    [*((each, True) for each in ("csv", "jsonl", "avro", "ion")), *((each, False) for each in ("json", "csv.gz"))],
)
async def test_only_the_new_rows_are_written_where_the_format_allows(desk, ending, is_in_place):
    await desk.do("write", [OLD], name := f"a.{ending}")
    before = inode(desk, name)
    made = await desk.do("write", [NEW], name, mode="append")

    assert (inode(desk, name) == before, await desk.rows(name)) == (is_in_place, [OLD, NEW])
    assert made["details"][0]["size"] == (desk.folder / name).stat().st_size


@pytest.mark.parametrize(
    ("before", "after"), [("a;n\r\n1;old", "a;n\r\n1;old\r\n;new\r\n"), ("\n\n", "n\r\nnew\r\n")], ids=repr
)
async def test_the_rows_follow_the_file(desk, before, after):
    desk.put("a.csv", before)
    await desk.do("write", [NEW], "a.csv", mode="append")
    assert desk.text("a.csv") == after


async def test_appends_at_once_all_arrive(desk):
    config = {"action": "write", "from": "a line\n", "to": "log.txt", "mode": "append"}
    run = await desk.run(task("file", "log", config=config, foreach={"value": "list(range(8))", "concurrent": True}))
    assert (run.error, desk.text("log.txt")) == (None, "a line\n" * 8)


async def test_a_task_that_is_reading_the_file_reads_on(desk):
    desk.put("a.csv", "n\nold\n")
    files, access = desk.mill.services.files, Access(lambda _: {}, Caller())
    with await files.open((await files.list("a.csv", access))[0], access) as reader:
        await desk.do("write", [NEW], "a.csv", mode="append")
        assert reader.read() == b"n\nold\n"
    assert await desk.rows("a.csv") == [OLD, NEW]


async def test_a_full_disk_leaves_the_file_as_it_was(desk, monkeypatch):
    desk.put("a.jsonl", before := '{"n":"old"}\n')
    with monkeypatch.context() as patch:
        stop_half_way(patch, "a.jsonl")
        failed = await desk.attempt("write", [NEW], "a.jsonl", mode="append")
    assert ("No space left" in str(failed.error), desk.text("a.jsonl")) == (True, before)

    assert not (await (await desk.mill.engine.resume(failed.id)).result()).error
    assert await desk.rows("a.jsonl") == [OLD, NEW]


@pytest.mark.parametrize(("theirs", "kept"), [(None, []), ('{"a":1}\n', [{"a": 1}])])
async def test_the_next_append_takes_off_half_a_row_but_nobody_elses(desk, monkeypatch, theirs, kept):
    desk.put("a.jsonl", before := '{"n":"old"}\n')
    with monkeypatch.context() as patch:
        stop_half_way(patch, "a.jsonl")
        patch.setattr(growing, "mend", lambda *_: None)  # as after a crash
        await desk.refused("write", [{"n": "lost"}], "a.jsonl", mode="append")
    assert desk.text("a.jsonl") == before + '{"n":'
    if theirs:
        desk.put("a.jsonl", before + theirs)

    await desk.do("write", [NEW], "a.jsonl", mode="append")
    assert await desk.rows("a.jsonl") == [OLD, *kept, NEW]


@pytest.mark.parametrize("rest", ["", "\0" * 8], ids=["killed", "power cut"])
@pytest.mark.parametrize("by", ["reader", "start"])
async def test_what_a_crash_cut_short_is_gone_before_anyone_reads(desk, monkeypatch, by, rest):
    desk.put("a.jsonl", before := '{"n":"old"}\n')
    with monkeypatch.context() as patch:
        stop_half_way(patch, "a.jsonl")
        patch.setattr(growing, "mend", lambda *_: None)
        await desk.refused("write", [{"n": "lost"}], "a.jsonl", mode="append")
    desk.put("a.jsonl", desk.text("a.jsonl") + rest)

    if by == "reader":
        assert await desk.rows("a.jsonl") == [OLD]
    else:
        async with Flowmill.of(desk.mill.settings):
            pass
    assert desk.text("a.jsonl") == before
    assert not [*desk.mill.settings.home.glob("runs/.locks/*.*")]


async def test_an_append_under_way_is_not_taken_for_a_crash(desk, monkeypatch):
    def copy(source, target, size):
        target.write(source.read(5))
        target.flush()
        mend_after_crashes(desk.mill.settings.home)
        target.write(source.read())

    desk.put("a.jsonl", '{"n":"old"}\n')
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", copy)
        await desk.do("write", [NEW], "a.jsonl", mode="append")
    assert await desk.rows("a.jsonl") == [OLD, NEW]


async def test_an_append_whose_end_was_not_seen_happens_once(desk, monkeypatch):
    def unanswered(path, undo):
        raise OSError(5, "no answer came")

    desk.put("a.csv", "n\nold\n")
    with monkeypatch.context() as patch:
        patch.setattr(growing, "mend", unanswered)
        failed = await desk.attempt("write", [NEW], "a.csv", mode="append")
    assert "no answer came" in str(failed.error)

    assert not (await (await desk.mill.engine.resume(failed.id)).result()).error
    assert await desk.rows("a.csv") == [OLD, NEW]


async def test_a_run_with_a_folder_apart_takes_turns_with_all_others(desk):
    class Apart(Caller):
        def folder(self):
            return own

    (own := (runs := run_folder(desk.mill.settings.home, "")) / "run" / f"{APART}child").mkdir(parents=True)
    await write_rows(desk.mill.services.files, "a.csv", Access(lambda _: {}, Apart()), [[NEW]], mode="append")
    assert [path.parent for path in runs.rglob(".locks")] == [runs]
