"""AMQP 0-9-1, as RabbitMQ speaks it: a durable queue, or an exchange."""

import asyncio
import logging
from collections.abc import Sequence
from ssl import SSLContext
from typing import Any, ClassVar

import aio_pika
from aio_pika import exceptions
from aio_pika.abc import AbstractIncomingMessage, AbstractQueue

from flowmill.connectors.brokers.address import Server
from flowmill.connectors.brokers.broker import Arrivals, Broker
from flowmill.connectors.brokers.message import Delivery, Message

for _driver in ("aio_pika", "aiormq"):  # they log each fault, with a traceback, and also raise it
    logging.getLogger(_driver).setLevel(logging.CRITICAL)


class Client(Broker):
    port, tls_port = 5672, 5671
    options: ClassVar = {"vhost": (), "exchange": (), "key": ()}
    faults = (exceptions.AMQPError, exceptions.ChannelInvalidStateError)

    async def connect(self, server: Server, tls: SSLContext | None) -> None:
        options = self.address.options
        try:
            connection = await aio_pika.connect(
                host=server.host,
                port=server.port,
                login=self.given.get("username", "guest"),
                password=self.given.get("password", "guest"),
                virtualhost=options.get("vhost", "/"),
                ssl=tls is not None,
                ssl_context=tls,
            )
        except (exceptions.ProbableAuthenticationError, exceptions.AuthenticationError):
            raise self.refused("the login was not accepted") from None
        self.closing.push_async_callback(connection.close)
        self._key = options.get("key", self.address.name)
        self._channel = await connection.channel(on_return_raises=True)
        self._exchange = self._channel.default_exchange
        if name := options.get("exchange"):
            try:
                self._exchange = await self._channel.get_exchange(name)
            except exceptions.ChannelNotFoundEntity:
                raise self.rejected(f"there is no exchange {name!r}", "declare it on the broker") from None
        if self.group or not name:
            self._queue = await self._declared(connection)

    async def _declared(self, connection: Any) -> AbstractQueue:
        """A queue that exists is taken as it is, since declaring it on other terms would be refused."""
        try:
            async with connection.channel() as trial:  # a miss closes the channel
                await trial.get_queue(self.address.name)
        except exceptions.ChannelNotFoundEntity:
            return await self._channel.declare_queue(self.address.name, durable=True)
        return await self._channel.get_queue(self.address.name, ensure=False)

    async def publish(self, messages: Sequence[Message]) -> None:
        sent = (
            aio_pika.Message(each.body, headers=dict(each.headers), message_id=each.id or None, delivery_mode=2)
            for each in messages
        )
        try:
            await asyncio.gather(*(self._exchange.publish(message, self._key) for message in sent))
        except exceptions.PublishError:
            raise self.rejected(f"no queue takes the key {self._key!r}", "bind one to the exchange") from None

    async def subscribe(self) -> None:
        self._arrivals: Arrivals[AbstractIncomingMessage] = Arrivals()
        self._channel.close_callbacks.add(lambda *_: self._arrivals.fail(ConnectionError("the connection has ended")))
        if self._exchange.name:
            await self._queue.bind(self._exchange, self._key)
        await self._channel.set_qos(self.window)
        self._tag = await self._queue.consume(self._arrived)

    async def receive(self, most: int, seconds: float) -> list[Delivery]:
        channel: Any = await self._channel.get_underlay_channel()
        if channel.is_closed or self._tag not in channel.consumers:
            raise ConnectionError("it has ended the subscription")
        return [_delivery(each) for each in await self._arrivals.take(most, seconds)]

    async def acknowledge(self, deliveries: Sequence[Delivery]) -> None:
        await deliveries[-1].receipt.ack(multiple=True)

    async def _arrived(self, message: AbstractIncomingMessage) -> None:
        self._arrivals.put(message)


def _delivery(found: AbstractIncomingMessage) -> Delivery:
    headers = {name: str(value) for name, value in found.headers.items()}
    message = Message(found.body, found.message_id or "", headers)
    return Delivery(message, found.routing_key or "", found, {"contentType": found.content_type})
