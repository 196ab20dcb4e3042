"""The SFTP and FTP servers in use, each with its connections for each set of credentials."""

import asyncio
import re
import time
from importlib import import_module

from flowmill.core.problem import FlowmillError
from flowmill.files.remote.host import Given, Host, refuse_unknown
from flowmill.files.remote.link import Address
from flowmill.files.remote.links import Links
from flowmill.files.remote.server import Server
from flowmill.files.source import Access

IDLE_SECONDS = 30
_PORTS = {"sftp": 22, "ftp": 21, "ftps": 21}
_AUTHORITY = re.compile(r"([\w.-]{1,253}|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?")


class Servers:
    """The modules `sftp` and `ftp` each have `VARIABLES` by scheme, and `dialler`."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._kept: dict[tuple[object, ...], Server] = {}
        self._preparing: dict[Address, asyncio.Lock] = {}
        self._sweep()

    async def get(self, scheme: str, authority: str, access: Access) -> Server:
        parts = _AUTHORITY.fullmatch(authority.lower())
        if parts is None or int(parts[2] or 0) > 65535:
            # What was written stays out of the message: people put passwords there.
            fix = f"write {scheme}://host/path or {scheme}://host:port/path, and give the user in context-variables"
            raise FlowmillError("bad-url", f"what follows {scheme}:// is not a host", fix)
        address = Address(f"{scheme}://{authority}", parts[1].strip("[]"), int(parts[2] or _PORTS[scheme]))
        variables = access.variables(address.root) or access.variables(f"{scheme}://{parts[1]}")
        given = {name: _text(value) for name, value in variables.items()}
        key = (address, *sorted(given.items()))
        if key not in self._kept:
            async with self._preparing.setdefault(address, asyncio.Lock()):
                if key not in self._kept:
                    self._kept[key] = await self._prepare(scheme, address, given)
        return self._kept[key]

    def close(self) -> None:
        self._timer.cancel()
        while self._kept:
            self._kept.popitem()[1].links.close()

    async def _prepare(self, scheme: str, address: Address, given: Given) -> Server:
        protocol = await asyncio.to_thread(import_module, f"{__package__}.{scheme.removesuffix('s')}")
        refuse_unknown(address.root, given, protocol.VARIABLES[scheme])
        address = address._replace(ips=tuple(await self._host.addresses(address.root, address.name, address.port)))
        dial = await protocol.dialler(address, {name: value for name, value in given.items() if value}, self._host)
        return Server(address.root, Links(dial))

    def _sweep(self) -> None:
        for key, server in list(self._kept.items()):
            if time.monotonic() - server.links.last_used > IDLE_SECONDS:
                self._kept.pop(key).links.close()
        self._timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._sweep)


def _text(value: object) -> str:
    """A password may be given as a number, and host keys as a list."""
    return "\n".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
