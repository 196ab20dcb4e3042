"""What a server may send to a task."""

import itertools
import zlib

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.limits.limit import MB, limit
from tests.limits.runs import result
from tests.support.definitions import task


async def fetched(folder, handler, output):
    async with RawTestServer(handler) as server:
        config = {"url": str(server.make_url("/0"))}
        return await result(folder, task("http", "a", config=config, outputs={"result": output}))


def megabytes(size, *, gzip=False):
    async def handler(request):
        headers = {"Content-Type": "text/plain"} | ({"Content-Encoding": "gzip"} if gzip else {})
        await (reply := web.StreamResponse(headers=headers)).prepare(request)
        packer = zlib.compressobj(1, wbits=31)
        for _ in range(size):
            await reply.write(packer.compress(b"x" * MB) if gzip else b"x" * MB)
        await reply.write_eof(packer.flush() if gzip else b"")
        return reply

    return handler


@limit(127, "128 MB", over=129, far=100_000)
async def reply_size(size, folder):
    assert await fetched(folder, megabytes(size), "len($['body'])") == size * MB


@limit(127, "128 MB", over=129, far=100_000)
async def packed_reply_size(size, folder):
    assert await fetched(folder, megabytes(size, gzip=True), "len($['body'])") == size * MB


@limit(10, "10", cheap=True)
async def redirects(size, folder):
    async def handler(request):
        if (made := int(request.path[1:])) < size:
            return web.Response(status=302, headers={"Location": f"/{made + 1}"})
        return web.Response(text="here")

    assert await fetched(folder, handler, "$['body']") == "here"


@limit(3, "503")
async def tries(size, folder):
    async def handler(request):
        return web.Response(status=503, headers={"Retry-After": "0"}) if next(count) < size else web.Response(text="a")

    count = itertools.count(1)
    assert await fetched(folder, handler, "$['body']") == "a"
