"""The one pool of outbound HTTP connections, and the addresses that it refuses."""

from __future__ import annotations

import socket
from base64 import b64encode
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote_to_bytes

from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.core.settings import Settings

if TYPE_CHECKING:
    from aiohttp import ClientHandlerType, ClientRequest, ClientResponse, ClientSession
    from aiohttp.abc import AbstractResolver, ResolveResult
    from yarl import URL

# Metadata services outside the link-local ranges: Alibaba, Azure, Oracle, and AWS and Google over IPv6.
_METADATA = {"100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254"}
# Behind a proxy we resolve nothing, so the well-known names are refused as they stand.
_METADATA_NAMES = {"metadata.google.internal", "metadata.goog", "instance-data.ec2.internal"}
# IPv6 ranges whose last 32 bits are an IPv4 address: mapped, translated, compatible and NAT64.
_HOLDS_IPV4 = [IPv6Network(prefix) for prefix in ("::ffff:0:0/96", "::ffff:0:0:0/96", "::/96", "64:ff9b::/96")]


class Network:
    """Outbound HTTP. Loopback and private addresses are allowed; link-local and cloud metadata addresses are not."""

    def __init__(self, settings: Settings) -> None:
        self._environ = settings.environ
        self._session: ClientSession | None = None
        self._resolver: AbstractResolver | None = None
        self.proxy_for = lru_cache(maxsize=1024)(self._find_proxy)

    def session(self) -> ClientSession:
        """The shared pool. It guards every request and redirect, keeps no cookies, and sets no timeout of its own."""
        if self._session is None:
            import aiohttp

            self._resolver = guarded(aiohttp.ThreadedResolver())
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, resolver=self._resolver),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
                middlewares=[self._route],
            )
        return self._session

    def session_for(self, url: URL, headers: dict[str, str]) -> ClientSession:
        """On the shared pool, for many requests to one server, which is checked once. Follow no redirect."""
        import aiohttp

        self.check(url)
        shared = self.session()
        return aiohttp.ClientSession(
            connector=shared.connector,
            connector_owner=False,
            cookie_jar=shared.cookie_jar,
            timeout=shared.timeout,
            headers=headers,
            # Not its option `proxy`, with which aiohttp sends `headers` to the proxy too, in the clear.
            middlewares=[self._route] if self.proxy_for(url.scheme, url.raw_host or "", url.port) else (),
        )

    def check(self, url: str | URL) -> None:
        """Refuse a URL that may not be fetched. What a name resolves to is checked later, on connecting."""
        from yarl import URL

        try:
            parsed = URL(url)
        except ValueError:
            parsed = URL()
        if parsed.scheme not in ("http", "https") or not parsed.raw_host:
            # The URL stays out of the message: it may hold a key.
            raise FlowmillError("bad-url", "the address is not an HTTP URL", "write it as https://host/path")
        _check_host(parsed.raw_host)

    async def resolve(self, host: str, port: int) -> list[str]:
        """The addresses of a host that is not reached over HTTP. Connect to these, and never to its name."""
        from asyncio import get_running_loop

        _check_host(host)
        if address := _as_address(host):
            return [str(address)]
        try:
            found = await get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise Unavailable("unknown-host", f"the host {host} cannot be found", "check its name") from None
        addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
        if any(map(_is_refused, addresses)):
            raise _refusal(host)
        return addresses

    async def close(self) -> None:
        session, self._session = self._session, None
        if session and self._resolver:
            await session.close()
            await self._resolver.close()

    async def _route(self, request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        host = request.url.raw_host or ""
        _check_host(host)
        if proxy := self.proxy_for(request.url.scheme, host, request.url.port):
            request.update_proxy(proxy.with_user(None), None, _login(proxy))  # errors quote the URL
        return await send(request)

    def _find_proxy(self, scheme: str, host: str, port: int | None) -> URL | None:
        """aiohttp's own `trust_env` would start a thread for every request, and send passwords from ~/.netrc."""
        proxy = self._variable(f"{scheme}_proxy") or self._variable("all_proxy")
        address = _as_address(host)
        if not proxy or host == "localhost" or (address and address.is_loopback):
            return None

        from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

        from yarl import URL

        if proxy_bypass_environment(f"{host}:{port}", {"no": self._variable("no_proxy")}):
            return None
        return URL(proxy if "://" in proxy else f"http://{proxy}")

    def _variable(self, name: str) -> str:
        return self._environ.get(name) or self._environ.get(name.upper(), "")


def _login(proxy: URL) -> dict[str, str] | None:
    """aiohttp sends it as `Proxy-Authorization`, with a plain request as well as for a tunnel."""
    if not (proxy.raw_user or proxy.raw_password):
        return None
    login = unquote_to_bytes(f"{proxy.raw_user or ''}:{proxy.raw_password or ''}")
    return {"Authorization": f"Basic {b64encode(login).decode()}"}


def guarded(resolver: AbstractResolver) -> AbstractResolver:
    """Check the very addresses that will be connected to, so that no DNS answer can get round the guard."""
    from aiohttp.abc import AbstractResolver

    class Guarded(AbstractResolver):
        async def resolve(self, host: str, *args: Any, **options: Any) -> list[ResolveResult]:
            found = await resolver.resolve(host, *args, **options)
            if any(_is_refused(result["host"]) for result in found):
                raise _refusal(host)
            return found

        async def close(self) -> None:
            await resolver.close()

    return Guarded()


def _check_host(host: str) -> None:
    if _is_refused(host):
        raise _refusal(host)


def _refusal(host: str) -> FlowmillError:
    cause = f"{host} is a link-local or cloud metadata address, which may not be called"
    return FlowmillError("address-refused", cause, "use a public, private or loopback address")


@lru_cache(maxsize=1024)
def _is_refused(host: str) -> bool:
    host = host.lower().partition("%")[0].rstrip(".")
    address = _as_address(host)
    if address is None:
        return host in _METADATA_NAMES
    if isinstance(address, IPv6Address):
        holds_ipv4 = any(address in network for network in _HOLDS_IPV4)
        address = IPv4Address(address.packed[-4:]) if holds_ipv4 else address.sixtofour or address
    return address.is_link_local or str(address) in _METADATA


def _as_address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        # inet_aton reads every spelling that the system would connect to: decimal, octal, hex and short.
        return ip_address(host if ":" in host else socket.inet_aton(host))
    except (OSError, ValueError):
        return None
