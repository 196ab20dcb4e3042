"""Whose credentials go where. Every address here is a stand-in on loopback."""

import asyncio
import re
import socket
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from flowmill.core.problem import Denied, FlowmillError, Unavailable
from tests.support.keys import self_signed

OPERATOR = {"AWS_ACCESS_KEY_ID": "OPERATOR", "AWS_SECRET_ACCESS_KEY": "hush", "AWS_SESSION_TOKEN": "hush-token"}
OWN = {"access_key_id": "OWN", "secret_access_key": "own-secret"}
ROLE = "arn:aws:iam::123456789012:role/batch"
AZURE = {"AZURE_STORAGE_ACCOUNT_NAME": "ours", "AZURE_STORAGE_SAS_TOKEN": "sig=hush"}


async def empty_bucket(request):
    return web.Response(text="<Result><Blobs/></Result>", headers={"x-amz-bucket-region": "eu-west-3"})


def signers(seen):
    found = (re.search(r"Credential=(\w+)/", request.headers.get("Authorization", "")) for request in seen)
    return [each[1] for each in found if each]


def sts(lifetime):
    """Gives out the keys ROLE1, ROLE2 and so on."""
    forms = []

    async def answer(request):
        forms.append(await request.post())
        if forms[-1].get("ExternalId") == "wrong":
            return web.Response(status=403, text="<Error><Code>AccessDenied</Code></Error>")
        end = (datetime.now(UTC) + timedelta(seconds=lifetime)).isoformat()
        return web.Response(
            text=f'<R xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AccessKeyId>ROLE{len(forms)}</AccessKeyId>'
            f"<SecretAccessKey>lent</SecretAccessKey><SessionToken>t</SessionToken><Expiration>{end}</Expiration></R>"
        )

    return answer, forms


async def test_the_operators_keys_sign_for_the_buckets_region_and_are_masked(user_with, serve):
    url, seen = await serve(empty_bucket)
    user = user_with(environ=OPERATOR | {"AWS_ENDPOINT_URL": url, "AWS_REGION": "us-west-2"})
    await user.list("s3://bucket/")

    assert re.search(r"OPERATOR/\d+/eu-west-3/s3/", seen[-1].headers["Authorization"])
    assert user.masked == {"hush", "hush-token"}


async def test_a_definitions_keys_come_first(user_with, serve):
    url, seen = await serve(empty_bucket)
    await user_with(environ=OPERATOR | {"AWS_ENDPOINT_URL": url}, variables=OWN).list("s3://bucket/")

    assert signers(seen) == ["OWN"]
    assert "x-amz-security-token" not in seen[-1].headers


@pytest.mark.parametrize(("scheme", "own"), [("s3", {}), ("s3", OWN), ("gs", {}), ("az", {"account_name": "ours"})])
async def test_nothing_of_the_operators_goes_to_a_definitions_endpoint(user_with, serve, monkeypatch, scheme, own):
    (url, seen), (ours, seen_by_ours) = await serve(empty_bucket), await serve(empty_bucket)
    environ = OPERATOR | AZURE | {"GOOGLE_BEARER_TOKEN": "hush", "GOOGLE_APPLICATION_CREDENTIALS": "/no/such/file"}
    environ |= dict.fromkeys(["AWS_ENDPOINT_URL_S3", "AWS_PROXY_URL", "AZURE_PROXY_URL", "HTTP_PROXY"], ours)
    for name, value in environ.items():
        monkeypatch.setenv(name, value)

    await user_with(environ=environ, variables={"endpoint": url, **own}).list(f"{scheme}://bucket/")

    assert (bool(seen), seen_by_ours) == (True, [])
    assert not re.search("hush|OPERATOR", str([(each.raw_path, each.raw_headers) for each in seen]))
    assert ("Authorization" in seen[-1].headers) == (own is OWN)


async def test_the_operators_keys_do_not_sign_for_a_definitions_sts(user_with, serve):
    url, seen = await serve(empty_bucket)
    user = user_with(environ=OPERATOR | {"AWS_ENDPOINT_URL": url}, variables={"role_arn": ROLE, "sts_endpoint": url})

    with pytest.raises(FlowmillError, match="no keys to assume"):
        await user.list("s3://bucket/")
    assert signers(seen) == []


async def test_a_definitions_endpoint_cannot_redirect_elsewhere(user_with, serve):
    other, seen_by_other = await serve(empty_bucket)

    async def redirect(request):
        return web.Response(status=307, headers={"Location": f"{other}/private"})

    with pytest.raises(Unavailable):
        await user_with(variables={"endpoint": (await serve(redirect))[0]}).list("s3://bucket/")
    assert seen_by_other == []


async def test_over_tls_a_definitions_endpoint_is_verified_and_cannot_redirect(user_with, serve, tmp_path, monkeypatch):
    for name, text in zip(("key", "cert"), self_signed("localhost"), strict=True):
        (tmp_path / name).write_text(text)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    other, seen_by_other = await serve(empty_bucket)

    async def answer(request):
        moved = web.Response(status=307, headers={"Location": other})
        return moved if "moved" in request.path else await empty_bucket(request)

    variables = {"endpoint": (await serve(answer, tls))[0]}
    with pytest.raises(Unavailable, match="certificate"):
        await user_with(variables=variables).list("s3://bucket/")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))

    assert await user_with(variables=variables).list("s3://bucket/") == []
    with pytest.raises(Unavailable):
        await user_with(variables=variables).list("s3://moved/")
    assert seen_by_other == []


async def test_what_an_endpoints_name_resolves_to_is_guarded(user_with, serve, monkeypatch):
    url, seen = await serve(empty_bucket)
    # Loopback plays the refused address, so that a broken guard would reach only the stand-in.
    monkeypatch.setattr("flowmill.access.network._is_refused", lambda host: host == socket.gethostbyname("localhost"))

    for endpoint in (url, url.replace("127.0.0.1", "localhost")):
        with pytest.raises(FlowmillError, match="address-refused"):
            await user_with(variables={"endpoint": endpoint, "region": "us-east-1"}).list("s3://bucket/")
    assert seen == []


async def test_a_profile_is_read(user_with, serve, tmp_path):
    url, seen = await serve(empty_bucket)
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/config").write_text(f"[profile work]\nendpoint_url = {url}\n[profile sso]\nsso_session = a\n")
    keys = "\ufeff[work]\r\naws_access_key_id = WORK\r\naws_secret_access_key = 100%\r\n"
    (tmp_path / ".aws/credentials").write_bytes(keys.encode())

    await user_with(environ={"HOME": str(tmp_path), "AWS_PROFILE": "work"}).list("s3://bucket/")
    assert signers(seen) == ["WORK"]
    for name, fix in (("wrok", "write 'work'"), ("sso", "export-credentials")):
        with pytest.raises(FlowmillError, match=fix):
            await user_with(environ={"HOME": str(tmp_path), "AWS_PROFILE": name, "AWS_ENDPOINT_URL": url}).list(
                "s3://b/"
            )


@pytest.mark.parametrize("switched_on", [False, True])
async def test_the_machines_role_is_used_only_if_switched_on(user_with, serve, monkeypatch, switched_on):
    async def lend(request):
        keys = {"AccessKeyId": "MACHINE", "SecretAccessKey": "s", "Token": "t", "Expiration": "2099-01-01T00:00:00Z"}
        return web.json_response(keys)

    (url, seen), (lender, asked) = await serve(empty_bucket), await serve(lend)
    environ = {"AWS_ENDPOINT_URL": url, "AWS_CONTAINER_CREDENTIALS_FULL_URI": lender, "AWS_METADATA_ENDPOINT": lender}
    environ["AWS_EC2_METADATA_DISABLED"] = "true"
    for name, value in environ.items():
        monkeypatch.setenv(name, value)

    await user_with(environ=environ, instance_credentials=switched_on).list("s3://bucket/")
    await user_with(environ=environ, instance_credentials=switched_on, variables={"endpoint": url}).list("s3://bucket/")

    assert (signers(seen), len(asked)) == ((["MACHINE"], 1) if switched_on else ([], 0))


async def test_a_pods_role_is_assumed_with_its_token(user_with, serve, tmp_path):
    answer, forms = sts(3600)
    (url, seen), (sts_url, _) = await serve(empty_bucket), await serve(answer)
    (tmp_path / "token").write_text("pod-token\n")
    environ = {"AWS_ENDPOINT_URL": url, "AWS_ENDPOINT_URL_STS": sts_url, "AWS_ROLE_ARN": ROLE}
    environ |= {"AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "token"), "AWS_EC2_METADATA_DISABLED": "true"}

    await user_with(environ=environ, instance_credentials=True).list("s3://bucket/")
    assert (signers(seen), forms[0]["WebIdentityToken"]) == (["ROLE1"], "pod-token")


async def test_a_role_is_assumed_once_and_renewed_before_it_ends(user_with, serve):
    answer, forms = sts(4)
    (url, seen), (sts_url, asked) = await serve(empty_bucket), await serve(answer)
    variables = OWN | {"endpoint": url, "sts_endpoint": sts_url, "role_arn": ROLE, "external_id": 42}
    user = user_with(variables=variables)

    await asyncio.gather(*(user.list("s3://bucket/") for _ in range(5)))
    await asyncio.sleep(2.2)
    await asyncio.gather(*(user.list("s3://bucket/") for _ in range(5)))

    assert signers(seen) == ["ROLE1"] * 5 + ["ROLE2"] * 5
    assert (signers(asked), forms[1]["RoleArn"], forms[1]["ExternalId"]) == (["OWN", "OWN"], ROLE, "42")
    assert "lent" in user.masked
    with pytest.raises(Denied, match="refused the role"):
        await user_with(variables=variables | {"external_id": "wrong"}).list("s3://bucket/")


async def test_minio_lends_a_role_that_works(s3, user_with):
    user = user_with(environ=s3.environ, variables={"role_arn": ROLE})
    await user.write(s3.url("a"), b"x")

    assert await user.read(s3.url("a")) == b"x"
    assert len(user.masked) == 3  # the operator's secret, and the role's secret and token
