"""The way to every broker: connections that are guarded, bounded in time, and fail in words."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any

from flowmill.connectors.brokers.address import Address, parse_address
from flowmill.connectors.brokers.broker import WINDOW
from flowmill.connectors.brokers.line import Line
from flowmill.connectors.brokers.message import Message
from flowmill.core.problem import Unavailable
from flowmill.core.settings import Settings

if TYPE_CHECKING:
    from flowmill.access.network import Network
    from flowmill.stores.store import Store

MOST_IDLE = 32


class Brokers:
    """`credentials` are the `context-variables` entry of the URL's scheme and host: see `credentials_for`.

    Faults that may pass are `Unavailable`.
    """

    def __init__(self, settings: Settings, network: Network, guard: Callable[[str], None], store: Store) -> None:
        from flowmill.files.remote.host import Host

        self._host = Host(settings, network, guard, store)
        self._network = network
        self._idle: list[tuple[object, Line]] = []

    async def publish(self, url: str | Address, credentials: Mapping[str, Any], messages: Iterable[Message]) -> int:
        """Gives their number once the broker has taken them all. After a fault, some may have gone, or gone twice."""
        address, rest, count = _address(url), iter(messages), 0
        while some := list(islice(rest, WINDOW)):
            await self._publish(address, credentials, some)
            count += len(some)
        return count

    @asynccontextmanager
    async def reading(
        self, url: str | Address, credentials: Mapping[str, Any], reader: str, window: int = WINDOW
    ) -> AsyncIterator[Line]:
        """The broker remembers what `reader` has acknowledged, or the group that the URL names."""
        address = _address(url)
        line = await Line.open(address, credentials, self._host, self._network, address.group_for(reader), window)
        try:
            await line.subscribe()
            yield line
        finally:
            await line.close()

    async def close(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*(line.close() for _, line in idle))

    async def _publish(self, address: Address, credentials: Mapping[str, Any], messages: list[Message]) -> None:
        key = (address, dict(credentials))
        kept = next((each for each in reversed(self._idle) if each[0] == key), None)
        if kept:
            self._idle.remove(kept)
        line = kept[1] if kept else await Line.open(address, credentials, self._host, self._network)
        try:
            await line.publish(messages)
        except BaseException as error:
            await line.close()
            if not (kept and isinstance(error, Unavailable)):
                raise
            await self._publish(address, credentials, messages)  # it may have been dropped while it lay idle
        else:
            self._idle.append((key, line))
        if len(self._idle) > MOST_IDLE:
            await self._idle.pop(0)[1].close()


def _address(url: str | Address) -> Address:
    return parse_address(url) if isinstance(url, str) else url
