"""Connecting to S3 and to services that speak its protocol."""

import asyncio
from contextlib import suppress
from functools import partial

from obstore.store import S3Store

from flowmill.core.problem import FlowmillError
from flowmill.files.remote import aws_keys
from flowmill.files.remote.aws_keys import Keys, Renewing
from flowmill.files.remote.errors import explain
from flowmill.files.remote.host import CONNECT_SECONDS, Connection, Given, Host, environment_hidden, host_label

VARIABLES = (
    *("access_key_id", "secret_access_key", "session_token", "region", "endpoint"),
    *("role_arn", "external_id", "role_session_name", "sts_endpoint"),
)


async def connect(bucket: str, given: Given, host: Host) -> Connection:
    # Nothing of the operator's goes to an address that a definition chose.
    foreign = "endpoint" in given or "sts_endpoint" in given
    profile = {} if foreign else aws_keys.profile(host)

    def endpoint_of(service: str) -> str:
        usual = host.variable(f"AWS_ENDPOINT_URL_{service}", "AWS_ENDPOINT_URL") or profile.get("endpoint_url", "")
        named = (given.get("sts_endpoint") if service == "STS" else "") or given.get("endpoint") or usual
        return named and host.checked(named)

    region = given.get("region") or host.variable("AWS_REGION", "AWS_DEFAULT_REGION") or profile.get("region")
    region = host_label(region or "us-east-1", "a region")
    custom = endpoint_of("S3")
    options = await host.options(custom or _amazon("s3", region), named_by_definition="endpoint" in given)
    if "region" not in given:
        region = await _region_of(f"{custom or _amazon('s3', region)}/{bucket}", host) or region
    endpoint, sts = custom or _amazon("s3", region), aws_keys.Sts(endpoint_of("STS") or _amazon("sts", region), region)

    fetch: aws_keys.Fetch | None = None
    signer = ""
    how_to_sign = f"give access_key_id and secret_access_key in the context-variables of s3://{bucket}"
    if given.keys() & {"access_key_id", "secret_access_key"}:
        if not given.keys() >= {"access_key_id", "secret_access_key"}:
            raise FlowmillError("bad-credentials", f"s3://{bucket} has only one of its two keys", how_to_sign)
        keys = Keys(given["access_key_id"], given["secret_access_key"], given.get("session_token"))
        fetch, signer = keys.fetch, "the definition's keys"
    elif foreign:
        how_to_sign += "; AWS_* keys are never sent to an endpoint that a definition names"
    else:
        fetch, signer = aws_keys.of_operator(host, profile, sts)
        how_to_sign += ", set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or turn on instance-credentials"
    if role := given.get("role_arn"):
        if fetch is None:
            raise FlowmillError("bad-credentials", f"there are no keys to assume {role} with", how_to_sign)
        fetch, signer = partial(sts.assume_role, host, fetch, given), f"the role {role}"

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


def _amazon(service: str, region: str) -> str:
    return f"https://{service}.{region}.amazonaws.com{'.cn' if region.startswith('cn-') else ''}"


async def _region_of(bucket_url: str, host: Host) -> str | None:
    """S3 tells this to anyone, even as it refuses them. If it is down, the next request will say so."""
    import aiohttp

    with suppress(aiohttp.ClientError, TimeoutError):
        timeout = aiohttp.ClientTimeout(CONNECT_SECONDS)
        async with host.network.session().head(bucket_url, timeout=timeout) as answer:
            if region := answer.headers.get("x-amz-bucket-region"):
                return host_label(region, "a region")
    return None
