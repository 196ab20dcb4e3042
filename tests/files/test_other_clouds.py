"""Google Cloud Storage and Azure, against stand-ins on loopback."""

import base64
import json
import re
from hashlib import sha256
from xml.sax.saxutils import escape

import pytest
from aiohttp import web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from flowmill.core.problem import Denied, FlowmillError

DATE = "Fri, 01 Jan 2027 00:00:00 GMT"
ACCOUNT_KEY = base64.b64encode(b"hush").decode()


class Cloud:
    """The little of both XML protocols that is used."""

    def __init__(self):
        self.files, self.parts = {}, {}

    async def __call__(self, request):
        key, query, body = request.path.removeprefix("/bucket").lstrip("/"), request.query, await request.read()
        if not key:
            return web.Response(text=self.listing(query.get("prefix", ""), azure="restype" in query))
        if "uploads" in query:
            return web.Response(text="<Result><UploadId>1</UploadId></Result>")
        if part := query.get("partNumber") or query.get("blockid"):
            self.parts[part] = body
        elif request.method == "DELETE":
            self.parts.clear()
        elif "uploadId" in query or "comp" in query:
            order = re.findall(r"<(?:PartNumber|Uncommitted)>(.*?)<", body.decode())
            self.files[key] = b"".join(self.parts[each] for each in order)
        elif request.method == "PUT":
            self.files[key] = body
        elif key in self.files:
            return web.Response(body=self.files[key], headers={"ETag": f'"{self.tag(key)}"', "Last-Modified": DATE})
        else:
            return web.Response(status=404)
        return web.Response(text="<Result><ETag>1</ETag></Result>", headers={"ETag": "1"})

    def tag(self, key):
        return sha256(self.files[key]).hexdigest()

    def listing(self, prefix, azure):
        entry = (
            "<Blob><Name>{0}</Name><Properties><Last-Modified>{3}</Last-Modified><Etag>{1}</Etag>"
            "<Content-Length>{2}</Content-Length><Content-Type>a/b</Content-Type></Properties></Blob>"
            if azure
            else '<Contents><Key>{0}</Key><ETag>"{1}"</ETag><Size>{2}</Size>'
            "<LastModified>2027-01-01T00:00:00Z</LastModified></Contents>"
        )
        keys = [key for key in self.files if key.startswith(prefix)]
        entries = "".join(entry.format(escape(key), self.tag(key), len(self.files[key]), DATE) for key in keys)
        return f"<Result><Blobs>{entries}</Blobs></Result>" if azure else f"<Result>{entries}</Result>"


@pytest.fixture(scope="module")
def service_account():
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return {"type": "service_account", "private_key": key.decode(), "private_key_id": "1", "client_email": "a@b.test"}


@pytest.fixture(params=["gs key", "gs token", "gs operator", "az key", "az sas", "az operator"])
async def signed(request, user_with, serve, service_account, tmp_path):
    cloud = Cloud()
    url, seen = await serve(cloud)
    (tmp_path / "key.json").write_text(json.dumps(service_account))
    google = {"STORAGE_EMULATOR_HOST": url, "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "key.json")}
    azure = {"AZURE_STORAGE_CONNECTION_STRING": f"AccountName=acme;AccountKey={ACCOUNT_KEY};BlobEndpoint={url};"}
    environ, variables, proof = {
        "gs key": ({}, {"endpoint": url, "service_account_key": service_account}, "Bearer ey"),
        "gs token": ({}, {"endpoint": url, "token": "hush"}, "Bearer hush"),
        "gs operator": (google, {}, "Bearer ey"),
        "az key": ({}, {"endpoint": url, "account_name": "acme", "account_key": ACCOUNT_KEY}, "SharedKey acme:"),
        "az sas": ({}, {"endpoint": url, "sas_token": "?sv=1&sig=hush"}, "sig=hush"),
        "az operator": (azure, {}, "SharedKey acme:"),
    }[request.param]
    user = user_with(environ=environ, variables=variables)
    yield user, f"{request.param[:2]}://bucket/", cloud
    assert all(proof in each.headers.get("Authorization", each.query_string) for each in seen)
    assert bool(user.masked) == bool(environ)


async def test_files_are_checked_written_listed_and_read(signed):
    user, root, cloud = signed
    files = {"in/a b%#+é.txt": b"small", "in/big": bytes(range(256)) * 36_000}

    await user.check_writable(root + "in/out")
    for key, data in files.items():
        await user.write(root + key, data)

    assert cloud.files == files
    assert [await user.files.read(source, user.access) for source in await user.list(root + "in")] == [*files.values()]


@pytest.mark.parametrize(("scheme", "fix"), [("gs", "service_account_key"), ("az", "account_key or sas_token")])
async def test_a_refusal_without_credentials_says_how_to_give_them(user_with, serve, scheme, fix):
    async def refuse(request):
        return web.Response(status=401)

    user = user_with(variables={"endpoint": (await serve(refuse))[0]})
    for attempt in (user.list, user.check_writable):
        with pytest.raises(Denied, match=fix):
            await attempt(f"{scheme}://bucket/a")


@pytest.mark.parametrize(
    ("scheme", "variables"),
    [
        ("gs", {"service_account_key": "hush"}),
        ("gs", {"service_account_key": {"private_key": "hush"}}),
        ("az", {"account_name": "acme", "account_key": "hush!"}),
        ("az", {"account_key": ACCOUNT_KEY}),
    ],
)
async def test_broken_credentials_are_named_but_not_shown(user_with, serve, scheme, variables):
    url, _ = await serve(Cloud())

    with pytest.raises(FlowmillError, match="bad-credentials") as refusal:
        await user_with(variables=variables | {"endpoint": url}).list(f"{scheme}://bucket/")
    assert "hush" not in str(refusal.value)
