import asyncio
import json
import socket

import pytest
from aiohttp import web

from flowmill.core.problem import Denied, FlowmillError, NotFound, Unavailable
from flowmill.files.service import SMALL


def allow_anyone(s3, *actions):
    statement = {"Effect": "Allow", "Principal": "*", "Action": actions, "Resource": f"arn:aws:s3:::{s3.name}/*"}
    s3.client.put_bucket_policy(Bucket=s3.name, Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]}))


@pytest.mark.timeout(180)
async def test_a_listing_goes_past_one_page(s3, user_with):
    urls = s3.put_all({f"in/{number:04}.txt": b"x" for number in range(1010)})
    user = user_with(environ=s3.environ)

    for pattern in ("in/", "in/*.txt"):
        assert [source.url for source in await user.list(s3.url(pattern))] == urls


async def test_folder_markers_are_not_files(s3, user_with):
    s3.put_all({"in/": b"", "in/full/": b"", "in/full/a": b"x", "in/bare/": b"", "in/old_$folder$": b"", "in/nil": b""})
    user = user_with(environ=s3.environ)

    assert [source.url for source in await user.list(s3.url("in"))] == [s3.url("in/full/a"), s3.url("in/nil")]
    assert await user.list(s3.url("in/bare")) == await user.list(s3.url("not-yet/")) == []


async def test_a_large_file_goes_in_parts(s3, user_with):
    await user_with(variables=s3.variables).write(s3.url("big"), bytes(9 * 2**20))

    head = s3.client.head_object(Bucket=s3.name, Key="big")
    assert (head["ContentLength"], head["ETag"].endswith('-2"')) == (9 * 2**20, True)


async def test_an_empty_file_can_be_written_and_read(s3, user_with):
    user = user_with(variables=s3.variables)
    await user.write(s3.url("nil"), b"")

    assert await user.read(s3.url("nil")) == b""


async def test_the_right_to_put_is_enough_to_write(s3, user_with):
    user = user_with(variables={"endpoint": s3.endpoint})
    with pytest.raises(Denied, match="no credentials were found"):
        await user.check_writable(s3.url("out"))
    allow_anyone(s3, "s3:PutObject")

    await user.check_writable(s3.url("out"))
    assert s3.list() == []
    await user.write(s3.url("out"), b"x")
    assert s3.get("out") == b"x"
    assert await user.files.exists(s3.url("out"), user.access)


async def test_a_public_file_needs_no_credentials(s3, user_with):
    allow_anyone(s3, "s3:GetObject")

    assert await user_with(environ={"AWS_ENDPOINT_URL": s3.endpoint}).read(s3.put("a", b"x")) == b"x"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"access_key_id": "nobody"}, "access key is not known"),
        ({"secret_access_key": "mistyped"}, "secret key is wrong"),
        ({"secret_access_key": None}, "only one of its two keys"),
        ({"endpiont": "x"}, "write 'endpoint'"),
        ({"endpoint": "minio:9000"}, "not an HTTP URL"),
        ({"region": "example.com/"}, "is not a region"),
    ],
)
async def test_a_mistake_in_the_variables_is_named(s3, user_with, change, message):
    user = user_with(variables=s3.variables | change)

    for attempt in (user.list, user.check_writable):
        with pytest.raises(FlowmillError, match=message) as refusal:
            await attempt(s3.url("a.csv"))
        assert not isinstance(refusal.value, Unavailable)


@pytest.mark.parametrize("key", ["", "in/", "a.csv", "*.csv"])
async def test_a_missing_bucket_is_named(s3, user_with, key):
    user = user_with(environ=s3.environ)

    for attempt in (user.list(f"s3://no-such-bucket/{key}"), user.check_writable("s3://no-such-bucket/out")):
        with pytest.raises(NotFound, match="there is no s3://no-such-bucket at"):
            await attempt


async def test_a_key_that_cannot_be_reached_is_refused_not_altered(s3, user_with):
    for key in ("/a", "a//b", "a/../b", "a\nb"):
        with pytest.raises(FlowmillError, match="bad-key"):
            await user_with(environ=s3.environ).check_writable(s3.url(key))


@pytest.mark.parametrize("whose", ["operator", "definition"])
async def test_an_endpoint_that_is_down_is_unavailable(user_with, whose):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        user = user_with(environ={"AWS_ENDPOINT_URL": url}, variables={"endpoint": url} if whose != "operator" else {})
        with pytest.raises(Unavailable, match=f"{url} cannot be reached"):
            await user.list("s3://bucket/in/")


@pytest.mark.parametrize("status", [403, 503])
async def test_a_fault_in_the_middle_of_a_file_is_unavailable(user_with, serve, status):
    async def answer(request):
        headers = {"ETag": '"1"', "Last-Modified": "Fri, 01 Jan 2027 00:00:00 GMT"}
        return web.Response(body=b"rows" * SMALL, headers=headers, status=200 if request.method == "HEAD" else status)

    user = user_with(variables={"endpoint": (await serve(answer))[0]})
    [source] = await user.list("s3://bucket/a")
    with await user.files.open(source, user.access) as stream, pytest.raises(Unavailable, match="storage-"):
        await asyncio.to_thread(stream.read)


async def test_a_refused_part_fails_the_write_and_aborts_it(user_with, serve):
    async def answer(request):
        if "uploads" in request.query:
            return web.Response(text="<Result><UploadId>1</UploadId></Result>")
        return web.Response(status=403 if request.method == "PUT" else 204)

    def fill(stream):
        for _ in range(100):
            stream.write(bytes(2**20))

    url, seen = await serve(answer)
    with pytest.raises(Denied):
        await user_with(variables={"endpoint": url}).write("s3://bucket/a", fill)
    assert "DELETE" in [request.method for request in seen]
