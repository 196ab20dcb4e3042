"""Connecting to S3 and to services that speak its protocol."""

import asyncio
from contextlib import suppress

from obstore.store import S3Store

from flowmill.core.problem import FlowmillError
from flowmill.files.remote import aws_keys
from flowmill.files.remote.aws_account import VARIABLES, Account
from flowmill.files.remote.aws_keys import Keys, Renewing
from flowmill.files.remote.errors import explain
from flowmill.files.remote.host import CONNECT_SECONDS, Connection, Given, Host, environment_hidden, host_label

__all__ = ["VARIABLES", "connect", "create"]


async def connect(bucket: str, given: Given, host: Host) -> Connection:
    account = Account(f"s3://{bucket}", given, host)
    options = await host.options(account.endpoint("s3"), named_by_definition="endpoint" in given)
    if "region" not in given:
        account.region = await _region_of(f"{account.endpoint('s3')}/{bucket}", host) or account.region
    endpoint, region = account.endpoint("s3"), account.region
    fetch, signer, how_to_sign = account.signing()

    # Even unsigned it has keys of ours, so that obstore never goes looking for the machine's.
    provider = await Renewing.start(fetch or Keys("none", "none").fetch)
    with environment_hidden():
        store = S3Store(
            bucket, endpoint=endpoint, region=region, skip_signature=not fetch, credential_provider=provider, **options
        )
    return Connection(store, endpoint, signer, how_to_sign)


async def create(bucket: str, connection: Connection, host: Host) -> str:
    """obstore has no call for this. Returns the region."""
    import aiohttp

    region: str = connection.store.config["region"]
    signing = await asyncio.to_thread(connection.store.credential_provider)
    keys = Keys(signing["access_key_id"], signing["secret_access_key"], signing["token"])
    where = f"<CreateBucketConfiguration><LocationConstraint>{region}</LocationConstraint></CreateBucketConfiguration>"
    body = b"" if region == "us-east-1" else where.encode()
    try:
        status, text = await aws_keys.send(host, "PUT", f"{connection.endpoint}/{bucket}", body, keys, "s3", region)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise explain(error, "create", f"s3://{bucket}", "", connection) from None
    if status == 200 or b"BucketAlreadyOwnedByYou" in text:
        return region
    if b"BucketAlreadyExists" in text or b"InvalidBucketName" in text:
        fix = "choose another, of 3 to 63 small letters, digits and hyphens"
        raise FlowmillError("storage-refused", f"the name of s3://{bucket} is taken or not allowed", fix)
    failure = OSError(f"status code: {status} {text.decode(errors='replace')}")
    raise explain(failure, "create", f"s3://{bucket}", "", connection)


async def _region_of(bucket_url: str, host: Host) -> str | None:
    """S3 tells this to anyone, even as it refuses them. If it is down, the next request will say so."""
    import aiohttp

    with suppress(aiohttp.ClientError, TimeoutError):
        timeout = aiohttp.ClientTimeout(CONNECT_SECONDS)
        async with host.network.session().head(bucket_url, timeout=timeout) as answer:
            if region := answer.headers.get("x-amz-bucket-region"):
                return host_label(region, "a region")
    return None
