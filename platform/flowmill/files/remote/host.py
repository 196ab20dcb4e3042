"""What this process offers a storage's client: the operator's credentials, and a guarded way out."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol
from urllib.parse import urlsplit

from flowmill.core.problem import FlowmillError, Unavailable, nearest
from flowmill.core.settings import Settings

if TYPE_CHECKING:
    from aiohttp import ClientSession

    from flowmill.stores.store import Store

CONNECT_SECONDS = 5
RETRIES = {
    "max_retries": 4,
    "retry_timeout": timedelta(seconds=15),
    "backoff": {"init_backoff": timedelta(seconds=0.2), "max_backoff": timedelta(seconds=4), "base": 2},
}
_DEAD_END = "http://127.0.0.1:0"
_READ_BY_OBSTORE = re.compile(r"(AWS|GOOGLE|AZURE)_.*|SERVICE_ACCOUNT|IDENTITY_ENDPOINT|(?i:(https?|all|no)_proxy)")

Given = dict[str, str]
"""A definition's variables for one bucket or server."""


class Network(Protocol):
    def session(self) -> ClientSession: ...

    def check(self, url: str) -> None: ...

    async def resolve(self, host: str, port: int) -> list[str]: ...

    def proxy_for(self, scheme: str, host: str, port: int | None, /) -> object: ...


class Connection(NamedTuple):
    store: Any
    endpoint: str
    signer: str
    """Whose credentials are used, in words. Empty if requests go unsigned."""
    how_to_sign: str
    """How to give credentials."""


@dataclass(frozen=True)
class Host:
    settings: Settings
    network: Network
    guard: Callable[[str], None]
    store: Store

    def variable(self, *names: str) -> str:
        """The first of these that the operator has set."""
        return next(filter(None, (self.settings.environ.get(name, "").strip() for name in names)), "")

    def secret(self, *names: str) -> str:
        if value := self.variable(*names):
            self.guard(value)
        return value

    def file(self, variable: str, in_home: str) -> Path | None:
        """The file that a variable names, else the usual one if it is there."""
        if named := self.variable(variable):
            return Path(named)
        home = self.variable("HOME")
        return Path(home, in_home) if home and os.path.isfile(Path(home, in_home)) else None

    async def addresses(self, endpoint: str, host: str, port: int) -> list[str]:
        try:
            return await self.network.resolve(host, port)
        except Unavailable:
            raise unreachable(endpoint, "its name is not known") from None

    def checked(self, endpoint: str) -> str:
        try:
            self.network.check(endpoint)
        except FlowmillError as error:
            if error.code != "bad-url":
                raise
            raise FlowmillError("bad-url", "the storage endpoint is not an HTTP URL", "write https://host") from None
        if re.search(r"[@?#\\\s]", endpoint):
            raise FlowmillError("bad-url", "the storage endpoint holds more than an address", "write https://host")
        return endpoint.rstrip("/")

    async def options(self, endpoint: str, *, named_by_definition: bool) -> dict[str, Any]:
        """The arguments that every kind of store takes."""
        url = urlsplit(endpoint)
        host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
        client: dict[str, Any] = {
            "allow_http": url.scheme == "http" or self.settings.instance_credentials,
            "connect_timeout": timedelta(seconds=CONNECT_SECONDS),
            "read_timeout": timedelta(minutes=2),
            "timeout": timedelta(minutes=10),
        }
        if proxy := self.network.proxy_for(url.scheme, host, port):
            client |= {"proxy_url": str(proxy), "proxy_excludes": self.variable("no_proxy", "NO_PROXY")}
        elif named_by_definition:
            # obstore resolves names and follows redirects by itself, and its proxy setting is our one hold on both.
            # In the clear, all goes to the address that was checked. Over TLS, no other name leads anywhere.
            address = await self._reach(endpoint, host, port)
            pinned = {"proxy_url": f"http://{address}:{port}"}
            client |= pinned if url.scheme == "http" else {"proxy_url": _DEAD_END, "proxy_excludes": host}
        return {"client_options": client, "retry_config": RETRIES}

    async def _reach(self, endpoint: str, host: str, port: int) -> str:
        """An address of `host` that is allowed and answers, as a URL has it."""
        for ip in await self.addresses(endpoint, host, port):
            try:
                _, writer = await asyncio.wait_for(asyncio.open_connection(ip, port), CONNECT_SECONDS)
            except OSError:
                continue
            writer.close()
            return f"[{ip}]" if ":" in ip else ip
        raise unreachable(endpoint, "nothing answers there")


def unreachable(endpoint: str, reason: str) -> Unavailable:
    fix = "check the address, its port and its scheme, and that the service is up"
    return Unavailable("storage-unavailable", f"the storage at {endpoint} cannot be reached: {reason}", fix)


def refuse_unknown(root: str, given: Given, known: tuple[str, ...]) -> None:
    """Passing over a mistyped `endpoint` or `host_key` could send the credentials to another service."""
    for key in sorted(given.keys() - set(known)):
        cause = f"{key!r} in the context-variables of {root} has no meaning"
        raise FlowmillError("unknown-variable", cause, nearest(key, known))


def host_label(value: str, what: str) -> str:
    """`value`, if it can stand in a host's name without leading to another host."""
    if not re.fullmatch(r"[\w-]{1,63}", value, re.ASCII):
        raise FlowmillError("bad-value", f"{value[:80]!r} is not {what}", "use only letters, digits and hyphens")
    return value


@contextmanager
def environment_hidden(*also: str) -> Iterator[None]:
    """Make a store in here: obstore adds what it finds in the environment to what it is given, and has no switch.

    Only the C library's copy is touched, so `os.environ` stays whole for other threads.
    """
    hidden = {name: value for name, value in os.environ.items() if name in also or _READ_BY_OBSTORE.fullmatch(name)}
    for name in hidden:
        os.unsetenv(name)
    try:
        yield
    finally:
        for name, value in hidden.items():
            os.putenv(name, value)
