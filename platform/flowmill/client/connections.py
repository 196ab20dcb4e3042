"""The two ways to make calls: blocking, and with `await`. What they decide is shared."""

import asyncio
import json
import os
import time
from collections.abc import AsyncIterator, Iterator
from datetime import datetime
from typing import Any, Generic, TypeVar

import httpx

from flowmill.client.calls import Call, Calls, Stream
from flowmill.client.errors import not_flowmill
from flowmill.client.retries import Retries
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError, Unauthenticated

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8080"
CONNECT_SECONDS = 10.0
ASK_AGAIN = 300.0
"""A wait is renewed after this many seconds of silence, in case its connection has died unnoticed."""
# A waiting call holds its connection, so a cap would let long runs hold up every other call.
LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=100, keepalive_expiry=30)
BROKEN_OFF: Exception = httpx.ReadError("the stream ended before the run did")


class Connection:
    def __init__(self, url: str | None, token: str | None, timeout: float, retries: int, patience: float) -> None:
        address = _address(url or os.environ.get("FLOWMILL_URL") or DEFAULT_URL)
        self.url = str(address).rstrip("/")
        self._retries, self._patience = retries, patience
        self._headers = _authorization(os.environ.get("FLOWMILL_API_KEY", "") if token is None else token)
        self._timeouts = httpx.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS)).as_dict()
        # A proxy named in the environment has no business with a token that is meant for this machine.
        self._options: dict[str, Any] = {
            "limits": LIMITS,
            "follow_redirects": False,
            "trust_env": address.host not in ("localhost", "127.0.0.1", "::1"),
        }

    def _tries(self, call: Call, *, reached: bool = False) -> Retries:
        tries = Retries(call, self.url, self._retries, self._patience)
        tries.reached = reached
        return tries

    def _request(self, call: Call) -> httpx.Request:
        headers, content = self._headers | call.headers, call.body
        if content is not None and not isinstance(content, bytes):
            content, headers["Content-Type"] = to_json(content), "application/json"
        query = {key: _in_query(value) for key, value in call.query.items() if value is not None}
        try:
            url = httpx.URL(self.url + call.path, params=query) if query else httpx.URL(self.url + call.path)
        except httpx.InvalidURL as error:
            raise FlowmillError("bad-request", f"this cannot be sent: {error}", "give shorter arguments") from None
        timeouts = self._timeouts | ({"read": ASK_AGAIN if call.repeatable else None} if call.waits else {})
        return httpx.Request(call.method, url, headers=headers, content=content, extensions={"timeout": timeouts})

    def _value(self, call: Call, response: httpx.Response) -> Any:
        if call.raw:
            return response.content
        try:
            # orjson would turn integers beyond 64 bits into floats.
            return None if response.status_code == 204 else json.loads(response.content)
        except ValueError:
            raise not_flowmill(response, self.url) from None


class Blocking(Connection):
    def __init__(self, *settings: Any) -> None:
        super().__init__(*settings)
        self.http = httpx.Client(**self._options)

    def make(self, calls: Calls[T]) -> T:
        said, reached = None, False
        while True:
            try:
                call = calls.send(said)
            except StopIteration as stop:
                result: T = stop.value
                return result
            response = self._send(self._request(call), self._tries(call, reached=reached))
            said, reached = self._value(call, response), True

    def stream(self, stream: Stream[T]) -> Iterator[T]:
        request, tries = self._request(stream.call), self._tries(stream.call)
        while True:
            response, failure = self._send(request, tries, stream=True), BROKEN_OFF
            tries.reached, lines = True, Lines(stream)
            try:
                for chunk in response.iter_bytes():
                    yield from lines.feed(chunk)
            except httpx.TransportError as error:
                failure = error
            finally:
                response.close()
            if stream.ended:
                return
            time.sleep(tries.after_failure(failure))

    def _send(self, request: httpx.Request, tries: Retries, *, stream: bool = False) -> httpx.Response:
        while True:
            try:
                response = self.http.send(request, stream=stream)
                if response.is_success:
                    return response
                response.read()
            except httpx.RequestError as failure:
                time.sleep(tries.after_failure(failure))
            else:
                time.sleep(tries.after_refusal(response))


class Awaiting(Connection):
    def __init__(self, *settings: Any) -> None:
        # With hundreds of calls at once, httpx's own pool spends most of its time looking through its connections.
        from httpx_aiohttp import HttpxAiohttpClient

        super().__init__(*settings)
        self.http: httpx.AsyncClient = HttpxAiohttpClient(**self._options)

    async def make(self, calls: Calls[T]) -> T:
        said, reached = None, False
        while True:
            try:
                call = calls.send(said)
            except StopIteration as stop:
                result: T = stop.value
                return result
            response = await self._send(self._request(call), self._tries(call, reached=reached))
            said, reached = self._value(call, response), True

    async def stream(self, stream: Stream[T]) -> AsyncIterator[T]:
        request, tries = self._request(stream.call), self._tries(stream.call)
        while True:
            response, failure = await self._send(request, tries, stream=True), BROKEN_OFF
            tries.reached, lines = True, Lines(stream)
            try:
                async for chunk in response.aiter_bytes():
                    for item in lines.feed(chunk):
                        yield item
            except httpx.TransportError as error:
                failure = error
            finally:
                await response.aclose()
            if stream.ended:
                return
            await asyncio.sleep(tries.after_failure(failure))

    async def _send(self, request: httpx.Request, tries: Retries, *, stream: bool = False) -> httpx.Response:
        from aiohttp import ClientResponseError  # an answer that is not HTTP, which httpx-aiohttp lets through

        while True:
            try:
                response = await self.http.send(request, stream=stream)
                if response.is_success:
                    return response
                await response.aread()
            except (httpx.RequestError, ClientResponseError) as failure:
                await asyncio.sleep(tries.after_failure(failure))
            else:
                await asyncio.sleep(tries.after_refusal(response))


class Lines(Generic[T]):
    """One pass over a stream. httpx's own lines also end at U+2028, which JSON text may hold."""

    def __init__(self, stream: Stream[T]) -> None:
        stream.restart()
        self._stream = stream
        self._pieces: list[bytes] = []

    def feed(self, chunk: bytes) -> Iterator[T]:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line, self._pieces = b"".join([*self._pieces, end]), []
            if (item := self._stream.read(line)) is not None:
                yield item
        self._pieces.append(rest)


def _address(url: str) -> httpx.URL:
    fix = f"write it like {DEFAULT_URL}, and put the token in FLOWMILL_API_KEY"
    try:
        address = httpx.URL(url.strip())
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.userinfo or address.query or address.fragment:
        raise FlowmillError("bad-url", "the server's address has a password, a query or a fragment", fix)
    if (
        address.scheme not in ("http", "https")
        or not address.host
        or "%" in address.host
        or not 0 <= (address.port or 0) < 2**16
    ):
        raise FlowmillError("bad-url", "the server's address is not an http:// or https:// URL", fix)
    return address.copy_with(path=address.path.rstrip("/").removesuffix("/api"))


def _authorization(token: str) -> dict[str, str]:
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise Unauthenticated("bad-token", "the token has characters that no token has", "copy it again")
    return {"Authorization": f"Bearer {token}"} if token else {}


def _in_query(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime) else value
