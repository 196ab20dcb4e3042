"""Sends one request, through retries and redirects, and reads the reply."""

import asyncio
import json
import math
import os
import random
import re
import time
from contextlib import ExitStack
from dataclasses import replace
from email.utils import parsedate_to_datetime
from pathlib import Path
from string import punctuation
from urllib.parse import quote, quote_plus

import aiohttp
from yarl import URL

from flowmill.access.network import Network
from flowmill.connectors.call import check_size, timed_out
from flowmill.connectors.restapi.message import Handling, Parts, Reply, Request
from flowmill.core.caller import Caller
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings

ATTEMPTS = 3
CONNECT_SECONDS = 30
FIRST_PAUSE = 0.25
LONGEST_PAUSE = 60.0
MOST_REDIRECTS = 10
_IDEMPOTENT = {"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"}
_REDIRECTS = {301, 302, 303, 307, 308}
_ERROR_BYTES = 2**16


class Exchange:
    def __init__(
        self, request: Request, settings: Settings, network: Network, caller: Caller, handling: Handling | None = None
    ) -> None:
        self._request = request
        self._settings = settings
        self._network = network
        self._caller = caller
        self._handling = handling = handling or Handling()
        # A download takes as long as it takes, so long as it keeps coming.
        silence = handling.silent_seconds or (settings.connector_timeout if handling.target else None)
        self._waits = aiohttp.ClientTimeout(sock_connect=handling.connect_seconds or CONNECT_SECONDS, sock_read=silence)
        self._deadline = math.inf if silence else asyncio.get_running_loop().time() + settings.connector_timeout
        self._size = 0

    async def reply(self) -> Reply:
        """A reply that is not taken is an error that holds no query string or credential."""
        try:
            async with asyncio.timeout_at(None if self._deadline == math.inf else self._deadline):
                for _ in range(MOST_REDIRECTS + 1):
                    response, body = await self._send_patiently()
                    if self._takes(response):
                        return _reply(response, body, self._size)
                    if not _is_redirect(response):
                        raise self._refusal(response, body)
                    self._request = _redirected(self._request, response)
        except TimeoutError:
            raise timed_out(self._settings) from None
        raise FlowmillError("bad-redirect", f"more than {MOST_REDIRECTS} redirects", "check the server's URL")

    def _takes(self, response: aiohttp.ClientResponse) -> bool:
        if _is_redirect(response):
            return not self._handling.follows_redirects
        return 200 <= response.status < 300 or self._handling.takes_errors

    async def _send_patiently(self) -> tuple[aiohttp.ClientResponse, bytes]:
        """Tries again only where the server cannot have acted, or where acting twice is the same as once."""
        repeatable = self._request.method in _IDEMPOTENT
        attempt = 0
        while True:
            attempt += 1
            try:
                response, body = await self._send()
            except aiohttp.SocketTimeoutError:
                cause = f"{self._request.url.host_port_subcomponent} sent nothing for {self._waits.sock_read:g} s"
                raise FlowmillError("connector-timeout", cause, "check the server, or allow it longer") from None
            except (aiohttp.ClientError, OSError, ValueError) as error:
                trouble = self._describe(error)
                unsent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
                cut_off = isinstance(error, aiohttp.ClientConnectionError | aiohttp.ClientPayloadError)
                passing = (unsent or (cut_off and repeatable)) and not isinstance(error, aiohttp.ClientSSLError)
                if not (passing and await self._pause(attempt, trouble)):
                    raise FlowmillError("connector-unreachable", trouble, "check the server and its URL") from None
            else:
                asked = _retry_after(response) if response.status in (429, 503) else None
                passing = asked is not None or (repeatable and response.status in (429, 502, 503, 504))
                if not (passing and await self._pause(attempt, f"HTTP {response.status}", asked)):
                    return response, body

    async def _pause(self, attempt: int, trouble: str, asked: float | None = None) -> bool:
        """Wait for the next attempt, or say that there will be none."""
        pause = FIRST_PAUSE * 2 ** (attempt - 1) * random.uniform(1, 1.5) if asked is None else asked
        if attempt >= ATTEMPTS or pause > min(LONGEST_PAUSE, self._deadline - asyncio.get_running_loop().time()):
            return False
        self._caller.log("warning", f"{trouble}; trying again in {pause:.1f} s")
        await asyncio.sleep(pause)
        return True

    async def _send(self) -> tuple[aiohttp.ClientResponse, bytes]:
        request = self._request
        self._network.check(request.url)
        with ExitStack() as files:
            data = _form(request.body, files) if isinstance(request.body, list) else request.body
            async with self._network.session().request(
                request.method,
                request.url,
                headers=request.headers,
                data=data,
                allow_redirects=False,
                timeout=self._waits,
            ) as response:
                return response, await self._read(response)

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        succeeded = self._takes(response)
        if succeeded and self._handling.target:
            await self._download(response, self._handling.target)
            return b""
        if succeeded and response.method != "HEAD":
            check_size(response.content_length or 0, self._settings)
        chunks, size = [], 0
        while chunk := await response.content.readany():
            chunks.append(chunk)
            size += len(chunk)
            if succeeded:
                check_size(size, self._settings, complete=False)
            elif size > _ERROR_BYTES:
                break
        self._size = size
        return b"".join(chunks)

    async def _download(self, response: aiohttp.ClientResponse, target: Path) -> None:
        self._size, most = 0, self._settings.max_download_mb
        with target.open("wb", 2**20) as file:
            while chunk := await response.content.readany():
                self._size += len(chunk)
                if max(self._size, response.content_length or 0) > most * 2**20:
                    fix = "raise max-download-mb (FLOWMILL_MAX_DOWNLOAD_MB)"
                    raise FlowmillError("result-too-large", f"the download is over the limit of {most} MB", fix)
                file.write(chunk)

    def _refusal(self, response: aiohttp.ClientResponse, body: bytes) -> FlowmillError:
        text = self._mask(body.decode(errors="replace"))
        piece = " ".join(text[:300].split()) + ("..." if len(text) > 300 else "")
        fix = "check the task's inputs" if response.status < 500 else "try again later, or give the task a `retry`"
        if response.status in (401, 403):
            fix = "check the credentials and the secrets that they name"
            if not self._request.keys:
                fix = "no credential was sent: give one, as in context-variables, and set the secrets that it names"
        elif response.status == 429:
            fix = "make fewer calls at once, or give the task a `retry`"
        return FlowmillError("http-error", f"HTTP {response.status}{': ' if piece else ''}{piece}", fix)

    def _describe(self, error: Exception) -> str:
        """aiohttp's own messages quote the whole URL."""
        if isinstance(error, aiohttp.ClientSSLError):
            reason = str(error.__cause__ or "TLS failed")
        elif isinstance(error, aiohttp.ClientConnectorDNSError):
            reason = "the name was not found"
        elif isinstance(error, OSError) and error.errno:
            reason = os.strerror(error.errno)
        else:
            reason = type(error).__name__
        return self._mask(f"the request to {self._request.url.host_port_subcomponent} failed: {reason}")

    def _mask(self, text: str) -> str:
        """Servers often quote the request in their errors."""
        url = self._request.url
        hidden = {url.raw_query_string, url.query_string, url.password or ""}
        for secret in self._request.secrets:
            raw = secret.encode(errors="replace")
            in_query = URL.build(query={"": secret}).raw_query_string[1:]
            hidden |= {secret, quote(raw, safe=""), quote(raw), quote_plus(raw), in_query, json.dumps(secret)[1:-1]}
        for secret in sorted(filter(None, hidden), key=len, reverse=True):
            text = text.replace(secret, "***")
        return text


def _is_redirect(response: aiohttp.ClientResponse) -> bool:
    return response.status in _REDIRECTS and "Location" in response.headers


def _reply(response: aiohttp.ClientResponse, body: bytes, size: int) -> Reply:
    headers: dict[str, list[str]] = {}
    for name, value in response.headers.items():
        headers.setdefault(name.lower(), []).append(value)
    return Reply(response.status, headers, body, size, response.content_type, response.charset or "utf-8")


def _form(parts: Parts, files: ExitStack) -> aiohttp.FormData:
    form = aiohttp.FormData(quote_fields=False, default_to_multipart=True)
    for name, value in parts:
        if isinstance(value, Path):
            form.add_field(name, files.enter_context(value.open("rb")), filename=value.name)
        else:
            form.add_field(name, value, filename=name if isinstance(value, bytes) else None)
    return form


def _retry_after(response: aiohttp.ClientResponse) -> float | None:
    value = response.headers.get("Retry-After", "")
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


def _redirected(request: Request, response: aiohttp.ClientResponse) -> Request:
    try:
        # Not normalised, since that would break a signed URL.
        location = quote(response.headers["Location"], safe=punctuation, errors="surrogateescape")
        url = request.url.join(URL(location, encoded=True))
        step = request.url.scheme, request.url.port, url.scheme, url.port
    except ValueError:
        raise FlowmillError("bad-redirect", "the server redirected to a malformed URL", "check the server") from None
    request, old = replace(request, url=url), request.url
    if (response.status == 303 and request.method != "HEAD") or (response.status < 303 and request.method == "POST"):
        headers = {name: value for name, value in request.headers.items() if name != "content-type"}
        request = replace(request, method="GET", headers=headers, body=None)

    if old.host == url.host and (step[:2] == step[2:] or step == ("http", 80, "https", 443)):
        return request
    if request.body is not None:  # it may hold credentials of its own
        cause = f"the server redirected the request's body to another origin, at {url.host_port_subcomponent}"
        raise FlowmillError("bad-redirect", cause, "if you trust it, call that address itself")
    # Servers copy the query into a redirect. Any other query is left as it is, since it may be signed.
    if leaked := [name for name, value in url.query.items() if value in request.keys]:
        url = url.without_query_params(*leaked)
    headers = {name: value for name, value in request.headers.items() if name in ("accept", "range")}
    return replace(request, url=url, headers=headers)
