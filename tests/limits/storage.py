"""What may be downloaded, uploaded and unpacked."""

import asyncio
import gzip
import random
from unittest.mock import patch

import asyncssh
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from flowmill.app.operations import Operations
from flowmill.files.remote.streams import Upload
from tests.limits.crowds import at_once
from tests.limits.limit import MB, Refused, cap, limit, made, mill_in
from tests.limits.replies import megabytes
from tests.limits.runs import outputs_of, result
from tests.support.cloud import Cloud
from tests.support.definitions import compute, install, task, workflow, write
from tests.support.file_servers import sftp_server
from tests.support.kits import committed
from tests.support.plugins import plugin, run_tasks

DOWNLOAD = 1300
"""Megabytes. The default of 10,240 would fill many a disk; this is still more than the memory that there is."""


async def sizes_after(folder, step, **files):
    measuring = plugin("core.debug.Return", "size", format="{{ fileSize(outputs.a.uri) }}")
    async with mill_in(folder, max_download_mb=DOWNLOAD) as mill:
        run = await run_tasks(mill, step, measuring, **files)
    kept = [path.stat().st_size for path in (folder / ".flowmill").rglob("*") if path.is_file()]
    assert not run.error or max(kept) < 50 * MB, "a part of the file was left"
    outputs_of(run)
    return kept


@limit(DOWNLOAD, "max-download-mb", far=10**6)
async def download_size(size, folder):
    async with RawTestServer(megabytes(size)) as server:
        assert size * MB in await sizes_after(folder, plugin("core.http.Download", "a", uri=str(server.make_url("/a"))))


@limit(DOWNLOAD, "max-download-mb", far=20_000)
async def flow_unpacked(size, folder):
    made(folder / "a.gz", gzip.compress(bytes(MB)), size)
    step = plugin("compress.FileDecompress", "a", compression="GZIP", from_="{{ inputs.file }}")
    assert size * MB in await sizes_after(folder, step, file="a.gz")


@limit(DOWNLOAD * MB, "max-uploads-mb", far=2**40)
async def upload_quota(size, folder):
    with (folder / "a").open("wb+") as file:
        file.truncate(size)
        async with mill_in(folder, max_uploads_mb=DOWNLOAD) as mill:
            assert (await Operations(mill).files.copy_in("a", file))["size"] == size


async def parts_of(folder, size):
    """The sizes of the requests in which a file reaches a bucket."""
    cloud, sent, data = Cloud(), [], random.Random(0).randbytes(size)

    async def handler(request):
        request = request.clone(client_max_size=2**30)
        if int(request.query.get("partNumber", 0)) > 10_000:
            return web.Response(status=400, text="<Error><Code>InvalidArgument</Code></Error>")
        if request.method == "PUT" and request.path.endswith("/b.bin"):
            sent.append(request.content_length)
        return await cloud(request)

    (folder / "a.bin").write_bytes(data)
    copying = task("file", "a", config={"action": "copy", "from": "a.bin", "to": "gs://bucket/b.bin"})
    async with RawTestServer(handler) as server:
        try:
            await result(folder, copying, environ={"STORAGE_EMULATOR_HOST": str(server.make_url(""))})
        except Refused:
            assert (cloud.files, cloud.parts) == ({}, {})
            raise
    assert cloud.files == {"b.bin": data}
    return sent


@cap(8 * MB)
async def bucket_part(size, folder):
    return max(await parts_of(folder, size))


@limit(10_000, "10,000 parts", far=20_000)
async def bucket_parts(size, folder):
    """With parts of 16 bytes, in place of 78 GiB."""
    with patch.object(Upload, "PART", 16):
        assert len(await parts_of(folder, 16 * size)) == size


@limit(99, "100 MB", over=101, far=240)
async def repository_size(size, folder):
    write(folder / ".kit", workflow("a", compute("a", {})))
    for number in range(size):
        (folder / ".kit" / f"{number}.bin").write_bytes(random.Random(number).randbytes(MB))
    async with mill_in(folder) as mill:
        await mill.install(committed(folder / ".kit"))
        assert not (await mill.run("a")).error


async def opened_at_once(folder, size, action):
    """`action` is given the URL of an item's file."""
    opened, answering = [], asyncio.Event()

    async def slow_open(self, path, *options):
        opened.append(path)
        await answering.wait()
        return asyncssh.SFTPServer.open(self, path, *options)

    async with sftp_server(folder / "served", open=slow_open) as server:
        for number in range(size):
            (server.folder / f"{number}.txt").write_text("a")
        loop = {"name": "n", "value": f"list(range({size}))", "concurrent": size}
        step = task("file", "a", config=action(f"'{server.root}' + str($.get('n')) + '.txt'"), foreach=loop)
        async with mill_in(folder) as mill:
            await install(mill, workflow("a", step, context_variables={"sftp://127.0.0.1": server.variables}))
            work = asyncio.ensure_future(mill.run("a"))
            peak = await at_once(work, opened.__len__, min(size, 4), answering.set)
    outputs_of(work.result())
    return peak


@cap(4)
async def server_reads_at_once(size, folder):
    return await opened_at_once(folder, size, lambda url: {"action": "read", "from": url})


@cap(4)
async def server_writes_at_once(size, folder):
    (folder / "a.txt").write_text("b")
    peak = await opened_at_once(folder, size, lambda url: {"action": "copy", "from": "a.txt", "to": url})
    assert [path.read_text() for path in (folder / "served").iterdir()] == ["b"] * size
    return peak
