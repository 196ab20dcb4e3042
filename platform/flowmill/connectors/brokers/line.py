"""One open connection to a broker of any kind."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from flowmill.connectors.brokers.address import Address, Server
from flowmill.connectors.brokers.broker import TLS_VARIABLES, WINDOW, Broker
from flowmill.connectors.brokers.message import MOST_BYTES, Delivery, Message
from flowmill.core.extras import extra
from flowmill.core.problem import FlowmillError, Unavailable, nearest

if TYPE_CHECKING:
    from ssl import SSLContext

    from flowmill.access.network import Network
    from flowmill.files.remote.host import Host

CONNECT_SECONDS = 10
ANSWER_SECONDS = 60
CLOSE_SECONDS = 3
QUIET_SECONDS = 1
MOST_GATHERED = 128 * 2**20
OPTIONS = {"format": ("json", "text")}
"""Those that every kind takes."""


class Line:
    """Puts a time limit on each call to a `Broker`, and turns its driver's faults into `Unavailable`."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    @classmethod
    async def open(
        cls,
        address: Address,
        credentials: Mapping[str, Any],
        host: Host,
        network: Network,
        group: str = "",
        window: int = WINDOW,
    ) -> Line:
        """To the first of its servers that answers."""
        given = {key: str(value) for key, value in credentials.items() if value not in (None, "")}
        kind = _checked_kind(address, given)
        tls, fault = _tls(address, given), _unavailable(address, "its name is not known")
        for server in await _servers(address, kind, network):
            line = cls(kind(address, given, host, network, group, window))
            try:
                async with line._calling(CONNECT_SECONDS):
                    await line._broker.connect(server, tls)
                return line
            except BaseException as error:
                await line.close()
                if not isinstance(error, Unavailable):
                    raise
                fault = error
        raise fault

    async def publish(self, messages: Sequence[Message]) -> None:
        async with self._calling(ANSWER_SECONDS):
            await self._broker.publish(messages)

    async def subscribe(self) -> None:
        async with self._calling(ANSWER_SECONDS):
            await self._broker.subscribe()

    async def receive(self, most: int, seconds: float) -> list[Delivery]:
        """Up to `most` of what is there, waiting that long for the first."""
        async with self._calling(seconds + ANSWER_SECONDS):
            return await self._broker.receive(min(most, WINDOW), seconds)

    async def gather(self, most: int, seconds: float | None) -> list[Delivery]:
        """Receive until there are `most`, or `seconds` have passed, or without `seconds` until no more come."""
        deliveries: list[Delivery] = []
        size, end = 0, time.monotonic() + (math.inf if seconds is None else seconds)
        while len(deliveries) < most and size < MOST_GATHERED:
            # Sizes are not known beforehand, so no more are asked for than would fit if each were the largest.
            fitting = min(most - len(deliveries), math.ceil((MOST_GATHERED - size) / MOST_BYTES))
            some = await self.receive(fitting, max(0, min(end - time.monotonic(), QUIET_SECONDS)))
            deliveries += some
            size += sum(len(each.message.body) for each in some)
            if time.monotonic() >= end or (seconds is None and not some):
                break
        return deliveries

    async def acknowledge(self, deliveries: Sequence[Delivery]) -> None:
        """Give the oldest of those received, in their order. The others come again on a later line."""
        for start in range(0, len(deliveries), WINDOW):
            async with self._calling(ANSWER_SECONDS):
                await self._broker.acknowledge(deliveries[start : start + WINDOW])

    async def close(self) -> None:
        with suppress(FlowmillError):
            async with self._calling(CLOSE_SECONDS):
                await self._broker.closing.aclose()

    @asynccontextmanager
    async def _calling(self, seconds: float) -> AsyncIterator[None]:
        broker = self._broker
        faults: tuple[type[BaseException], ...] = (OSError, *broker.faults)
        try:
            async with asyncio.timeout(seconds):
                yield
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            # Not ours: a driver has cancelled what was waiting on a connection that ended.
            raise _unavailable(broker.address, "the connection has ended") from None
        except faults as error:
            reason = str(error) or ("it did not answer" if isinstance(error, TimeoutError) else type(error).__name__)
            raise _unavailable(broker.address, reason[:300]) from None


def _unavailable(address: Address, reason: str) -> Unavailable:
    fix = "check its host, port and scheme, and that the broker is up"
    return Unavailable("broker-unavailable", f"{address.root} cannot be reached: {reason}", fix)


def _checked_kind(address: Address, given: Mapping[str, str]) -> type[Broker]:
    with extra(address.kind):
        kind: type[Broker] = import_module(f"{__package__}.schemes.{address.kind}").Client
    if kind.port and not address.name:
        raise FlowmillError("bad-url", f"{address} names no queue or topic", f"write {address.root}/NAME")
    options = {**OPTIONS, **kind.options}
    for option, value in address.options.items():
        if option not in options:
            cause = f"{option[:80]!r} is not an option of {address.scheme}://"
            raise FlowmillError("bad-url", cause, nearest(option, options))
        if (choices := options[option]) and value not in choices:
            raise FlowmillError("bad-url", f"the option {option} cannot be {value[:80]!r}", nearest(value, choices))
    for key in sorted(given.keys() - set(kind.variables)):
        cause = f"{key!r} in the context-variables of {address.root} has no meaning"
        raise FlowmillError("unknown-variable", cause, nearest(key, kind.variables))
    return kind


async def _servers(address: Address, kind: type[Broker], network: Network) -> list[Server]:
    """In the clear, the very addresses that were checked. Over TLS the names, which no other server can answer to."""
    if not kind.port:
        return [address.servers[0]]
    servers = []
    for server in address.servers:
        port = server.port or (address.tls and kind.tls_port) or kind.port
        with suppress(Unavailable):  # another of them may be known
            found = await network.resolve(server.host, port)
            servers += [Server(each, port) for each in ([server.host] if address.tls else found)]
    return servers


def _tls(address: Address, given: Mapping[str, str]) -> SSLContext | None:
    import ssl
    from tempfile import NamedTemporaryFile

    if not address.tls:
        if given.keys() & TLS_VARIABLES:
            cause = f"{address.root} is given a certificate, but its scheme has no TLS"
            raise FlowmillError("bad-url", cause, f"write {address.kind}s://")
        return None
    try:
        context = ssl.create_default_context(cadata=given.get("ca_cert"))
        if "client_cert" in given:
            with NamedTemporaryFile("w") as file:  # the ssl module reads a key from nowhere else
                print(given["client_cert"], given.get("client_key", ""), sep="\n", file=file, flush=True)
                context.load_cert_chain(file.name, password="")
    except (ssl.SSLError, TypeError):
        cause = f"a certificate or key for {address.root} cannot be read"
        raise FlowmillError("bad-credentials", cause, "give each as PEM text, and the key unencrypted") from None
    return context
