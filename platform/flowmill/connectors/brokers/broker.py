"""What each kind of broker implements."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

from flowmill.connectors.brokers.address import Address, Server
from flowmill.connectors.brokers.message import Delivery, Message
from flowmill.core.problem import Denied, FlowmillError

if TYPE_CHECKING:
    from ssl import SSLContext

    from flowmill.access.network import Network
    from flowmill.files.remote.host import Host

WINDOW = 500
"""The most messages in one call, and by default the most that a reader holds unacknowledged."""
MOST_HELD = 100_000
"""Only a sender that waits for no acknowledgement can pass this."""
TLS_VARIABLES = ("ca_cert", "client_cert", "client_key")
T = TypeVar("T")

log = logging.getLogger("flowmill")


@dataclass
class Broker:
    """One connection, for one name. It never connects again by itself: after a fault it is closed and replaced."""

    port: ClassVar[int] = 0
    """The usual one. With none, the URL names no server, and `connect` finds and guards its own."""
    tls_port: ClassVar[int] = 0
    options: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """What a URL may set, each with its choices if it has any."""
    variables: ClassVar[tuple[str, ...]] = ("username", "password", *TLS_VARIABLES)
    faults: ClassVar[tuple[type[BaseException], ...]] = ()
    """What its driver raises."""

    address: Address
    given: Mapping[str, str]
    """The credentials."""
    host: Host
    network: Network
    group: str
    """The name under which the broker remembers what this reader has had. Empty for a publisher."""
    window: int
    """The most that a broker which pushes may send ahead of acknowledgements."""
    closing: AsyncExitStack = field(default_factory=AsyncExitStack)

    async def connect(self, server: Server, tls: SSLContext | None) -> None:
        """`server` has passed the address guard. Put on `closing` whatever is opened."""
        raise NotImplementedError

    async def publish(self, messages: Sequence[Message]) -> None:
        """In order. Returns once the broker has taken them all."""
        raise NotImplementedError

    async def subscribe(self) -> None:
        """Called once, before `receive`."""

    async def receive(self, most: int, seconds: float) -> list[Delivery]:
        """What is there, waiting that long for the first. What is left unacknowledged comes again later."""
        raise NotImplementedError

    async def acknowledge(self, deliveries: Sequence[Delivery]) -> None:
        """They are the oldest of those received, in their order."""
        raise NotImplementedError

    def refused(self, reason: object) -> Denied:
        fix = f"check the credentials for {self.address.root}, and what they are allowed"
        return Denied("broker-denied", f"{self.address.root} refused us: {reason}", fix)

    def rejected(self, reason: object, fix: str) -> FlowmillError:
        return FlowmillError("broker-rejected", f"{self.address} cannot be used so: {reason}", fix)


class Arrivals(Generic[T]):
    """Holds what a driver pushes until it is asked for."""

    def __init__(self) -> None:
        self._dropped = 0
        self._items: list[T] = []
        self._fault: BaseException | None = None
        self._changed = asyncio.Event()

    def put(self, item: T) -> None:
        if len(self._items) < MOST_HELD:
            self._items.append(item)
        else:
            self._dropped += 1
        self._changed.set()

    def fail(self, fault: BaseException) -> None:
        self._fault = self._fault or fault
        self._changed.set()

    async def take(self, most: int, seconds: float) -> list[T]:
        if not self._items and not self._fault:
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._changed.wait()
        if self._fault:
            raise self._fault  # what is held can no longer be acknowledged, and will come again
        if self._dropped:
            log.warning("Messages came faster than they could be run, and %d were dropped", self._dropped)
            self._dropped = 0
        taken, self._items = self._items[:most], self._items[most:]
        return taken
