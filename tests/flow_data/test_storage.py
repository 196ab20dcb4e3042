import tracemalloc
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from flowmill.app.operations import Operations
from flowmill.core.problem import FlowmillError, NotFound
from flowmill.expressions.pebble import read_ion
from flowmill.files.splitting import parse_size
from flowmill.formats.flow.storage import URI, Storage

RUN = "a" * 24


@pytest.fixture
def storage(mill):
    return Storage(mill.settings, "company.team", "daily", RUN, RUN)


@pytest.mark.parametrize("name", ["a.csv", "../../x", "é #?%.txt", "..", "", "n" * 999 + ".csv", "a\0b"])
async def test_any_name_is_stored_inside_the_runs_folder(storage, name):
    uri = await storage.put(name, "text")
    assert uri.startswith(f"kestra:///company/team/daily/executions/{RUN}/")
    assert URI.search(f"cat '{uri}'")[0] == uri
    assert storage.path(uri).read_text() == "text"
    assert storage.path(uri).is_relative_to(storage.settings.home / "runs" / RUN)


async def test_a_file_is_reached_by_its_whole_uri_and_nothing_less(storage):
    uri = await storage.put("a.txt", "private")
    other = replace(storage, namespace="other", execution="b" * 24, root="b" * 24)
    assert other.path(uri).read_text() == "private"
    own = (await other.put("b.txt", "")).removesuffix("b.txt")
    (storage.settings.home / "outside").write_text("state")
    folder = uri.removesuffix("/a.txt")
    for guess in (
        folder,
        f"{folder[:-24]}{'0' * 24}/a.txt",
        own + "..%2F" * 8 + "outside",
        own + "../" * 8 + "outside",
    ):
        with pytest.raises(NotFound):
            other.path(guess)


async def test_rows_keep_their_types(storage):
    rows = [{"n": 1, "text": "a\nb", "at": datetime(2030, 1, 2, tzinfo=UTC), "none": None}, [1.5, True]]
    uri = await storage.put_rows("rows.ion", rows)
    assert (list(read_ion(storage.path(uri).read_bytes())), storage.path(uri).read_text().count("\n")) == (rows, 2)


async def test_an_input_outlasts_its_upload_and_other_files_are_refused(mill, storage, tmp_path):
    reference = (await Operations(mill).files.upload("in.txt", b"given"))["reference"]
    uri = storage.take_input(reference)
    (tmp_path / "moved").write_text("")
    (tmp_path / reference).replace(tmp_path / "moved")
    assert (storage.take_input(reference), storage.path(uri).read_text()) == (uri, "given")
    with pytest.raises(FlowmillError, match="file-not-readable"):
        storage.take_input(str(tmp_path / "moved"))


@pytest.mark.parametrize("text", ["a\nb\nc\nd\ne\n", "\ufeffa\r\nb\r\nc\r\nd\r\ne"])
@pytest.mark.parametrize(
    ("batch", "parts"),
    [
        ({"rows": 2}, ["a\nb\n", "c\nd\n", "e\n"]),
        ({"partitions": 2, "rows": 1}, ["a\nc\ne\n", "b\nd\n"]),
        ({"partitions": 10**9}, ["a\n", "b\n", "c\n", "d\n", "e\n"]),
        ({"size": 5, "partitions": 5}, ["a\nb\nc\n", "d\ne\n"]),
        ({"rows": 9, "separator": ","}, ["a,b,c,d,e,"]),
    ],
)
async def test_a_file_is_split_between_its_lines(storage, text, batch, parts):
    uris = await storage.split(await storage.put("items.txt", text), **batch)
    assert [storage.path(uri).read_text() for uri in uris] == parts


async def test_an_empty_file_has_no_parts_and_an_empty_batch_is_refused(storage):
    uri = await storage.put("items.txt", "")
    assert await storage.split(uri) == []
    with pytest.raises(FlowmillError, match="at least 1"):
        await storage.split(uri, rows=0)


async def test_splitting_does_not_hold_the_file(storage):
    uri = await storage.write("big.txt", lambda file: file.writelines([b"x" * 4095 + b"\n"] * 8192))
    tracemalloc.start()
    try:
        uris = await storage.split(uri, partitions=2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert ([storage.path(uri).stat().st_size for uri in uris], peak < 2**23) == ([2**24] * 2, True)


def test_sizes_are_read_as_people_write_them():
    assert [parse_size(text) for text in (512, "10KB", "1.5 mb", "2GiB")] == [512, 10240, 1572864, 2**31]
    with pytest.raises(FlowmillError, match="not a size"):
        parse_size("lots")
