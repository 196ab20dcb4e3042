"""A broker's URL: `scheme://host[:port][,host...]/name[?option=value]`."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from pkgutil import iter_modules
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from flowmill.connectors.brokers import schemes
from flowmill.core.codec import Values
from flowmill.core.ids import derived_id
from flowmill.core.problem import FlowmillError, nearest

# Not urlsplit, for which the `#` of an MQTT or AMQP pattern would start a fragment.
_URL = re.compile(r"([A-Za-z]+)://([^/?]*)/?([^?]*)\??(.*)", re.DOTALL)
_SERVER = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]{1,253}))(?::([0-9]{1,5}))?", re.ASCII)


class Server(NamedTuple):
    host: str
    port: int = 0

    def __str__(self) -> str:
        return (f"[{self.host}]" if ":" in self.host else self.host) + (f":{self.port}" if self.port else "")


class Address(NamedTuple):
    kind: str
    tls: bool
    servers: tuple[Server, ...]
    name: str
    options: Mapping[str, str]

    @property
    def scheme(self) -> str:
        return self.kind + "s" * self.tls

    @property
    def root(self) -> str:
        return f"{self.scheme}://{','.join(map(str, self.servers))}"

    def group_for(self, reader: str) -> str:
        """Each name has its own, since with one group an edit would leave the old subscription in force."""
        words = re.sub(r"[^A-Za-z0-9]+", "-", reader.rpartition(":")[2])[:40]
        return self.options.get("group") or f"flowmill-{words}-{derived_id(reader, self.name)[:8]}"

    def __str__(self) -> str:
        return f"{self.root}/{self.name}".removesuffix("/")


@cache
def known_schemes() -> dict[str, tuple[str, bool]]:
    """Each with its module, and whether it asks for TLS, as an added `s` does."""
    kinds = [module.name for module in iter_modules(schemes.__path__)]
    return {kind + "s" * tls: (kind, tls) for tls in (True, False) for kind in kinds}


def is_broker_url(url: str) -> bool:
    scheme, found, _ = url.strip().partition("://")
    return bool(found) and scheme.lower() in known_schemes()


def parse_address(url: str) -> Address:
    """No error quotes the URL, which may hold a password."""
    parts = _URL.fullmatch(url.strip())
    if parts is None or (scheme := parts[1].lower()) not in known_schemes():
        plain = [f"{name}://" for name, (_, tls) in known_schemes().items() if not tls]
        fix = nearest(f"{parts[1].lower()}://" if parts else "", plain)
        raise FlowmillError("bad-url", "the address is not a broker's URL", fix)
    if re.match(r"[^/]*//(?:[^/]*|[^/]*:(?![0-9]+/).*)@", url):
        fix = f"give username and password in context-variables, under {scheme}://HOST"
        raise FlowmillError("bad-url", "a broker's URL may not hold credentials", fix)
    servers = [_SERVER.fullmatch(server) for server in parts[2].split(",")]
    found = tuple(Server(each[1] or each[2], int(each[3] or 0)) for each in servers if each)
    if len(found) < len(servers) or any(server.port > 65535 for server in found):
        raise FlowmillError("bad-url", f"what follows {scheme}:// is not a host", f"write {scheme}://host:port/name")
    return Address(*known_schemes()[scheme], found, unquote(parts[3]), dict(parse_qsl(parts[4], True)))


def credential_names(address: Address) -> list[str]:
    """Where in `context-variables` to look: under the scheme and first host, with its port and then without."""
    server = address.servers[0]
    return [f"{address.scheme}://{each}" for each in dict.fromkeys([server, Server(server.host)])]


def credentials_for(url: str, variables: Callable[[str], Values]) -> Values:
    return next(filter(None, map(variables, credential_names(parse_address(url)))), {})
