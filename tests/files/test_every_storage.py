"""What holds wherever the files are."""

import asyncio
import io
import os
import random
import threading
from contextlib import ExitStack
from itertools import count

import pytest

from flowmill.core.problem import Conflict, FlowmillError, NotFound, Unavailable
from tests.support.file_servers import ftp_server, openssh

BIG = random.Random(1).randbytes(2**20 + 7) * 17
SERVERS = {
    "sftp": lambda _: openssh(),
    "ftps": lambda folder: ftp_server(folder, tls=True),
    "ftp without MLSD": lambda folder: ftp_server(folder, without=("MLSD", "MLST")),
}


@pytest.fixture(params=["disk", "s3", *SERVERS])
def place(request, user_with, mill, tmp_path):
    """A user, with `root`, and with `put`, `get` and `leftovers` that do not go through `Files`."""
    if request.param == "s3":
        s3 = request.getfixturevalue("s3")
        user = user_with(environ=s3.environ)
        user.root, user.put, user.get = s3.url(), s3.put, s3.get
        user.leftovers = lambda: s3.list() + s3.unfinished_uploads()
        return user
    if request.param == "disk":
        user = user_with()
        folder = user.project / "data"
        folder.mkdir()
        user.root = f"{folder}/"
    else:
        request.addfinalizer((stack := ExitStack()).close)
        server = stack.enter_context(SERVERS[request.param](tmp_path / "served"))
        user = user_with(variables=server.variables, store=mill.store)
        user.root, folder = server.root, server.folder
    seconds = count(1_800_000_000)

    def put(name, data):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
        if request.param != "disk":  # a server tells a file's time to the second
            os.utime(folder / name, (0, next(seconds)))

    user.put, user.get = put, lambda name: (folder / name).read_bytes()
    user.leftovers = lambda: [path.name for path in folder.rglob("*")]
    return user


async def names(place, pattern):
    return [source.url.removeprefix(place.root) for source in await place.list(place.root + pattern)]


async def test_folders_and_globs_give_their_files_in_name_order(place):
    everything = ["in/_notes.txt", "in/a-1.csv", "in/a/b/c.csv", "in/a/d.txt", "in/b[1].csv", "in/empty.csv"]
    clutter = ["in/.DS_Store", "in/_SUCCESS", "in/.git/x.csv", "in/_temporary/0/x.csv", "in/~$a.xlsx"]
    for name in [*reversed(everything), *clutter, "inner/x.csv"]:
        place.put(name, b"" if "empty" in name else b"x")

    expected = {
        "in": everything,
        "in/": everything,
        "in/**": everything,
        "in/*.csv": ["in/a-1.csv", "in/b[1].csv", "in/empty.csv"],
        "in/**/*.csv": ["in/a-1.csv", "in/a/b/c.csv", "in/b[1].csv", "in/empty.csv"],
        "in/**.txt": ["in/_notes.txt", "in/a/d.txt"],
        "in/?[1].csv": ["in/b[1].csv"],
        "in/*/": ["in/a/b/c.csv", "in/a/d.txt"],
        "in*/x.csv": ["inner/x.csv"],
        "in/*.parquet": [],
        "in/_SUCCESS": ["in/_SUCCESS"],
    }
    assert {pattern: await names(place, pattern) for pattern in expected} == expected


@pytest.mark.parametrize("name", ["a b+c.txt", "100%25 #1.txt", "données/日本語.txt", "what?*.txt", "a&b=<c>~.txt"])
async def test_a_name_is_taken_as_typed(place, name):
    place.put("what-else.txt", b"another")
    assert await place.check_writable(place.root + name) == place.root + name
    await place.write(place.root + name, b"mine")

    assert place.get(name) == await place.read(place.root + name) == b"mine"
    assert name in await names(place, "")


async def test_a_missing_file_is_not_an_empty_input(place):
    place.put("rows.csv", b"x")

    with pytest.raises(NotFound, match=r"rows\.cvs"):
        await place.list(place.root + "rows.cvs")
    assert not await place.files.exists(place.root + "rows.cvs", place.access)
    assert await place.files.exists(place.root + "rows.csv", place.access)


async def test_a_large_file_is_written_and_read_as_a_stream(place):
    def fill(stream):
        with stream:  # as gzip and text wrappers do
            stream.write(BIG[:10])
            stream.write(BIG[10:])
            assert stream.tell() == len(BIG)

    await place.write(place.root + "big", fill)
    [source] = await place.list(place.root + "big")

    with await place.files.open(source, place.access) as stream:
        assert b"".join(iter(lambda: stream.read1(70_000), b"")) == BIG
        stream.seek(-5, io.SEEK_END)
        assert stream.read() == BIG[-5:]
        stream.seek(2**20 - 3)
        assert stream.read(2**21) == BIG[2**20 - 3 :][: 2**21]
    assert place.leftovers() == ["big"]


async def test_a_file_that_changed_is_refused_even_while_open(place):
    place.put("rows", BIG[: 2**22])
    [source] = await place.list(place.root + "rows")
    with await place.files.open(source, place.access) as stream:
        stream.read(10)
        place.put("rows", BIG[1 : 2**22 + 1])
        with pytest.raises(Unavailable, match="file-changed"):
            stream.read()

    for use in (place.files.read, place.files.open):
        with pytest.raises(Unavailable, match="file-changed"):
            await use(source, place.access)
    assert (await place.list(place.root + "rows"))[0].version != source.version


@pytest.mark.parametrize("size", [10, len(BIG)])
async def test_a_failed_write_leaves_the_older_file_and_nothing_else(place, size):
    def fill(stream):
        stream.write(BIG[:size])
        raise KeyError("ours")

    place.put("out", b"older")
    with pytest.raises(KeyError, match="ours"):
        await place.write(place.root + "out", fill)

    assert (place.get("out"), place.leftovers()) == (b"older", ["out"])


async def test_a_cancelled_write_never_appears(place):
    written, go_on = threading.Event(), threading.Event()

    def fill(stream):
        stream.write(BIG[: 9 * 2**20])
        written.set()
        go_on.wait(20)

    writing = asyncio.create_task(place.write(place.root + "out", fill))
    await asyncio.to_thread(written.wait, 20)
    while not place.leftovers():
        await asyncio.sleep(0.05)
    assert await names(place, "") == []
    writing.cancel()
    with pytest.raises(asyncio.CancelledError):
        await writing
    go_on.set()
    async with asyncio.timeout(20):
        while place.leftovers():
            await asyncio.sleep(0.02)
    await place.write(place.root + "next", b"")

    assert place.leftovers() == ["next"]


@pytest.mark.parametrize("size", [10, 9 * 2**20])
async def test_create_never_replaces_even_a_file_that_came_meanwhile(place, size):
    def fill(stream):
        stream.write(BIG[:size])
        place.put("raced", b"theirs")

    await place.write(place.root + "out", b"first", create=True)
    for name, content in (("out", b"second"), ("raced", fill)):
        with pytest.raises(Conflict, match="file-exists"):
            await place.write(place.root + name, content, create=True)

    assert {name: place.get(name) for name in place.leftovers()} == {"out": b"first", "raced": b"theirs"}


async def test_a_file_is_deleted_and_may_be_gone_already(place):
    place.put("a", b"x")
    place.put("b", b"x")
    [source] = await place.list(place.root + "a")

    await place.files.delete(source, place.access)
    await place.files.delete(source, place.access)

    assert place.leftovers() == ["b"]


async def test_checking_a_destination_leaves_no_trace(place):
    place.put("out", b"older")

    await place.check_writable(place.root + "out")
    await place.check_writable(place.root + "new/deep/out")

    assert (place.get("out"), place.leftovers()) == (b"older", ["out"])
    with pytest.raises(FlowmillError, match="is not a file"):
        await place.check_writable(place.root)


@pytest.mark.parametrize(
    "url", ["", "a\0b", "smb://host/a", "gcs://bucket/a", "s3://", "s3://id:hush@bucket/a", "sftp://me:hush@host/a"]
)
async def test_what_is_no_url_is_refused(user_with, url):
    with pytest.raises(FlowmillError, match="bad-url") as refusal:
        await user_with().list(url)
    assert "hush" not in str(refusal.value)
