"""A bucket that stops answering in the middle of a job."""

import json
from collections import Counter

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from flowmill.batch import inputs
from flowmill.files.remote import host
from tests.support.batches import batch, texts
from tests.support.definitions import install

ROWS = "".join(json.dumps({"text": text}) + "\n" for text in texts(3)).encode()
HEADERS = {"ETag": '"1"', "Last-Modified": "Fri, 01 Jan 2027 00:00:00 GMT"}


@pytest.mark.parametrize(
    ("method", "is_streamed", "patience"),
    [("PUT", False, 60), ("GET", False, 60), ("GET", True, 60), ("PUT", False, 0)],
)
async def test_a_job_sits_it_out(batches, monkeypatch, method, is_streamed, patience):
    monkeypatch.setitem(host.RETRIES, "max_retries", 0)
    monkeypatch.setattr(inputs, "SMALL_FILE", 0 if is_streamed else len(ROWS))
    seen, written = Counter(), []

    async def answer(request):
        seen[request.method] += 1
        if request.method == method and seen[method] <= 2:
            return web.Response(status=503)
        if request.method == "PUT":
            written.append(await request.read())
        if "uploads" in request.query:
            return web.Response(text="<Result><UploadId>1</UploadId></Result>")
        part = {"Content-Range": f"bytes 0-{len(ROWS) - 1}/{len(ROWS)}"} if "Range" in request.headers else {}
        return web.Response(status=206 if part else 200, body=ROWS, headers=HEADERS | part)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    async with TestServer(app) as server, batches.another(store_patience=patience) as mill:
        job = batch(from_="s3://bucket/in.jsonl", to="s3://bucket/out.jsonl")
        job["workflow"]["context-variables"] = {"s3://bucket": {"endpoint": str(server.make_url("")), "region": "eu"}}
        await install(mill, job)
        run = await mill.run("w")
    expected = (None, [3]) if patience else ("storage-unavailable", [])
    assert (run.error and run.error.code, [each.count(b"\n") for each in written]) == expected
    assert batches.asked() == texts(3)
