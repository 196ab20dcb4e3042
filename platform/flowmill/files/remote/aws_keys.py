"""Where AWS keys come from, and renewing those that expire."""

from __future__ import annotations

import asyncio
import configparser
import threading
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlencode
from xml.etree import ElementTree

from flowmill.core.problem import Denied, FlowmillError, nearest
from flowmill.files.remote.host import Given, Host, unreachable

if TYPE_CHECKING:
    from obstore.store import S3Credential

STS_SECONDS = 20
RENEW_AHEAD = timedelta(minutes=10)
Fetch = Callable[[], Awaitable["Keys"]]


class Keys(NamedTuple):
    access_key_id: str
    secret_access_key: str
    token: str | None = None
    expires_at: datetime | None = None

    async def fetch(self) -> Keys:
        return self

    def guarded(self, host: Host) -> Keys:
        for secret in filter(None, (self.secret_access_key, self.token)):
            host.guard(secret)
        return self


class Renewing:
    """obstore's credential provider. It is called on obstore's threads, also in the middle of an upload."""

    def __init__(self, fetch: Fetch, keys: Keys) -> None:
        self._fetch = fetch
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._take(keys)

    @classmethod
    async def start(cls, fetch: Fetch) -> Renewing:
        return cls(fetch, await fetch())

    def __call__(self) -> S3Credential:
        with self._lock:
            if self._renew_at and self._renew_at <= datetime.now(UTC):
                asyncio.run_coroutine_threadsafe(self._renew(), self._loop).result(2 * STS_SECONDS)
            key, secret, token, _ = self._keys
            return {"access_key_id": key, "secret_access_key": secret, "token": token, "expires_at": self._renew_at}

    async def _renew(self) -> None:
        try:
            self._take(await self._fetch())
        except FlowmillError:
            if self._keys.expires_at is None or self._keys.expires_at <= datetime.now(UTC):
                raise
            self._take(self._keys)  # they are good for a while yet

    def _take(self, keys: Keys) -> None:
        self._keys, end = keys, keys.expires_at
        self._renew_at = end and end - min(RENEW_AHEAD, (end - datetime.now(UTC)) / 2)


class Sts(NamedTuple):
    endpoint: str
    region: str

    async def assume_role(self, host: Host, fetch: Fetch, given: Given) -> Keys:
        form = {"RoleArn": given["role_arn"], "RoleSessionName": given.get("role_session_name", "flowmill")}
        if "external_id" in given:
            form["ExternalId"] = given["external_id"]
        return await self._call(host, {"Action": "AssumeRole", **form}, await fetch())

    async def assume_pod_role(self, host: Host, token_file: str) -> Keys:
        token = Path(token_file).read_text().strip()
        form = {"RoleArn": host.variable("AWS_ROLE_ARN"), "RoleSessionName": "flowmill", "WebIdentityToken": token}
        return await self._call(host, {"Action": "AssumeRoleWithWebIdentity", **form}, None)

    async def _call(self, host: Host, form: dict[str, str], keys: Keys | None) -> Keys:
        import aiohttp

        body = urlencode({**form, "Version": "2011-06-15"}).encode()
        try:
            status, text = await send(host, "POST", f"{self.endpoint}/", body, keys, "sts", self.region)
            tree = ElementTree.fromstring(text)
        except (aiohttp.ClientError, TimeoutError, ElementTree.ParseError):
            raise unreachable(self.endpoint, "no usable answer came to a request to assume a role") from None
        key, secret, token, end, code = (
            tree.findtext(f".//{{*}}{name}", "")
            for name in ("AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration", "Code")
        )
        if key and secret:
            return Keys(key, secret, token, datetime.fromisoformat(end)).guarded(host)
        if status >= 500 or code == "Throttling":
            raise unreachable(self.endpoint, f"it could not give out a role ({code[:80] or status})")
        cause = f"{self.endpoint} refused the role {form['RoleArn']} ({code[:80] or status})"
        raise Denied("role-refused", cause, "check role_arn, external_id, the keys, and that the role trusts them")


async def send(
    host: Host, method: str, url: str, body: bytes, keys: Keys | None, service: str, region: str
) -> tuple[int, bytes]:
    """One small request to STS or S3, signed if there are keys. Gives the answer's status and body."""
    import aiohttp
    from botocore.auth import S3SigV4Auth, SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    signer, kind = (S3SigV4Auth, "xml") if service == "s3" else (SigV4Auth, "x-www-form-urlencoded")
    request = AWSRequest(method, url, {"Content-Type": f"application/{kind}"}, body)
    if keys:
        signer(Credentials(*keys[:3]), service, region).add_auth(request)
    timeout = aiohttp.ClientTimeout(STS_SECONDS)
    async with host.network.session().request(
        method, url, data=body, headers=dict(request.headers), allow_redirects=False, timeout=timeout
    ) as answer:
        return answer.status, await answer.read()


def profile(host: Host) -> dict[str, str]:
    """The operator's profile, from the AWS command's two files."""
    named = host.variable("AWS_PROFILE")
    profiles: dict[str, dict[str, str]] = {}
    for variable, usual in (("AWS_CONFIG_FILE", ".aws/config"), ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")):
        parser = configparser.RawConfigParser(strict=False)
        if path := host.file(variable, usual):
            try:
                parser.read(path, encoding="utf-8-sig")
            except configparser.Error:
                raise FlowmillError("bad-credentials", f"{path} is not an INI file", "run `aws configure`") from None
        for section in parser.sections():
            profiles.setdefault(section.removeprefix("profile "), {}).update(parser[section])
    if named and named not in profiles:
        fix = nearest(named, profiles, "unset AWS_PROFILE")
        raise FlowmillError("bad-credentials", f"there is no AWS profile {named!r}", fix)
    return profiles.get(named or "default", {})


def of_operator(host: Host, profile: dict[str, str], sts: Sts) -> tuple[Fetch | None, str]:
    """How to get the operator's keys, if there are any, and what to call them."""
    key, secret = host.variable("AWS_ACCESS_KEY_ID"), host.variable("AWS_SECRET_ACCESS_KEY")
    if key and secret:
        return Keys(key, secret, host.variable("AWS_SESSION_TOKEN") or None).guarded(host).fetch, "the AWS_* keys"
    key, secret = profile.get("aws_access_key_id", ""), profile.get("aws_secret_access_key", "")
    if key and secret and "role_arn" not in profile:
        return Keys(key, secret, profile.get("aws_session_token")).guarded(host).fetch, "the AWS profile's keys"
    if profile.keys() & {"role_arn", "sso_session", "sso_start_url", "credential_process"}:
        fix = 'run eval "$(aws configure export-credentials --format env)" first'
        raise FlowmillError("bad-credentials", "the AWS profile signs in by SSO, a role or a program", fix)
    if not host.settings.instance_credentials:
        return None, ""
    if token_file := host.variable("AWS_WEB_IDENTITY_TOKEN_FILE"):
        return partial(sts.assume_pod_role, host, token_file), "this pod's role"
    return partial(asyncio.to_thread, _of_machine, host), "this machine's role"


def _of_machine(host: Host) -> Keys:
    from botocore.credentials import ContainerProvider, InstanceMetadataProvider
    from botocore.exceptions import BotoCoreError
    from botocore.utils import InstanceMetadataFetcher

    environ = dict(host.settings.environ)
    config = {"ec2_metadata_service_endpoint": host.variable("AWS_EC2_METADATA_SERVICE_ENDPOINT") or None}
    instance = InstanceMetadataProvider(InstanceMetadataFetcher(timeout=2, num_attempts=2, env=environ, config=config))
    try:
        found = ContainerProvider(environ).load() or instance.load()
    except BotoCoreError:
        found = None
    if found is None:
        fix = "attach a role to it, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        raise Denied("storage-denied", "instance-credentials is on, but this machine gave no AWS role", fix)
    keys = found.get_frozen_credentials()
    # A machine has its next keys ready five minutes before the last ones end, so these last at least that long.
    return Keys(keys.access_key, keys.secret_key, keys.token, datetime.now(UTC) + timedelta(minutes=5)).guarded(host)
