"""Google Cloud Storage and Azure, against stand-ins on loopback."""

import base64
import json

import pytest
from aiohttp import web

from flowmill.core.problem import Denied, FlowmillError
from tests.support.cloud import Cloud
from tests.support.keys import private_key

ACCOUNT_KEY = base64.b64encode(b"hush").decode()


@pytest.fixture(scope="module")
def service_account():
    return {"type": "service_account", "private_key": private_key(), "private_key_id": "1", "client_email": "a@b.test"}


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
