"""Answers that the clouds' service models describe, and that the S3 server of the other tests never gives."""

import pytest
from aiohttp import web

from flowmill.core.problem import FlowmillError
from flowmill.files.rows import Layout
from flowmill.files.transfer import Transfer

HEADERS = {"ETag": '"1"', "Last-Modified": "Fri, 01 Jan 2027 00:00:00 GMT"}


def error(status, code):
    return web.Response(status=status, text=f"<Error><Code>{code}</Code></Error>")


@pytest.mark.parametrize(
    ("status", "code", "words"),
    [
        (403, "InvalidObjectState", "archived"),
        (409, "BlobArchived", "archived"),
        (403, "RequestTimeTooSkewed", "clock"),
    ],
)
async def test_what_keeps_a_file_from_being_read_is_named(user_with, serve, status, code, words):
    async def answer(request):
        return web.Response(body=b"rows", headers=HEADERS) if request.method == "HEAD" else error(status, code)

    with pytest.raises(FlowmillError, match=words):
        await user_with(variables={"endpoint": (await serve(answer))[0]}).read("s3://bucket/a")


async def test_not_every_conflict_means_that_the_file_exists(user_with, serve):
    async def answer(request):
        return error(409, "OperationAborted")

    with pytest.raises(FlowmillError, match="storage-unavailable"):
        await user_with(variables={"endpoint": (await serve(answer))[0]}).write("s3://bucket/a", b"x")


async def test_an_upload_that_fails_inside_a_200_is_not_taken_for_done(user_with, serve):
    async def answer(request):
        if "uploads" in request.query:
            return web.Response(text="<Result><UploadId>1</UploadId></Result>")
        return error(200, "InvalidPart") if request.method == "POST" else web.Response(headers=HEADERS)

    url, seen = await serve(answer)
    with pytest.raises(FlowmillError, match="storage-"):
        await user_with(variables={"endpoint": url}).write("s3://bucket/a", bytes(8 * 2**20))
    assert [request.content_length for request in seen if request.method == "PUT"] == [8 * 2**20]


async def test_a_small_file_is_copied_with_one_request_each_way(user_with, serve):
    async def answer(request):
        return web.Response(body=b"rows", headers=HEADERS)

    url, seen = await serve(answer)
    user = user_with(variables={"endpoint": url})
    [source], transfer = await user.list("s3://bucket/a"), Transfer(user.files, user.access, Layout())
    seen.clear()
    [made] = await transfer.copy([transfer.item("s3://bucket/a", source)], "s3://bucket/out/")

    assert (made.url, made.size) == ("s3://bucket/out/a", 4)
    assert [(request.method, request.path) for request in seen] == [("GET", "/bucket/a"), ("PUT", "/bucket/out/a")]
