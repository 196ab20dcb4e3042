"""NATS: a subject of a JetStream stream, read through a durable consumer, or a core subject, which keeps nothing."""

import asyncio
import re
from collections.abc import Sequence
from ssl import SSLContext
from typing import ClassVar

from nats import errors
from nats.aio.client import Client as Nats
from nats.aio.msg import Msg
from nats.js import api
from nats.js import errors as js_errors

from flowmill.connectors.brokers.address import Server
from flowmill.connectors.brokers.broker import Arrivals, Broker
from flowmill.connectors.brokers.message import Delivery, Message
from flowmill.core.problem import FlowmillError

ID = api.Header.MSG_ID.value
REDELIVER_SECONDS = 10
ASK_SECONDS = 5


class Client(Broker):
    port = 4222
    options: ClassVar = {"type": ("jetstream", "core", "either"), "group": (), "start": ("first", "new")}
    variables = (*Broker.variables, "token")
    faults = (errors.Error,)

    async def connect(self, server: Server, tls: SSLContext | None) -> None:
        if any(letter.isspace() for letter in self.address.name):
            raise self.rejected("a subject holds no spaces", "part its words with dots")
        self._is_core = self.address.options.get("type") == "core"
        self._arrivals: Arrivals[Msg] = Arrivals()
        self._nats, self._may_ask = Nats(), True
        self.closing.push_async_callback(self._nats.close)
        try:
            await self._nats.connect(
                f"{'tls' if tls else 'nats'}://{server}",
                user=self.given.get("username"),
                password=self.given.get("password"),
                token=self.given.get("token"),
                tls=tls,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                ping_interval=20,
                error_cb=self._heard,
                closed_cb=self._heard,
            )
        except errors.Error as error:
            if "authorization" in str(error).lower():
                raise self.refused("authorization violation") from None
            raise
        self._jetstream = self._nats.jetstream(timeout=30)

    async def publish(self, messages: Sequence[Message]) -> None:
        subject = self.address.name
        sent = [(message.body, message.headers_with_id(ID) or None) for message in messages]
        if any(re.search(r"[\r\n]", name + value) for _, headers in sent for name, value in (headers or {}).items()):
            raise self.rejected("a header or an id holds a line break", "keep each on one line")
        try:
            if self._is_core or (self.address.options.get("type") == "either" and not await self._is_stored()):
                for body, headers in sent:
                    await self._nats.publish(subject, body, headers=headers)
                await self._nats.flush()
            else:
                await asyncio.gather(*(self._jetstream.publish(subject, body, headers=more) for body, more in sent))
        except errors.MaxPayloadError:
            raise self.rejected(f"it takes {self._nats.max_payload:,} bytes a message", "send less") from None
        except js_errors.NoStreamResponseError:
            raise self._no_stream() from None

    async def subscribe(self) -> None:
        subject = self.address.name
        if self._is_core:
            await self._nats.subscribe(subject, queue=self.group, cb=self._arrived)
            await self._nats.flush()
            return
        policy = api.DeliverPolicy.NEW if self.address.options.get("start") == "new" else api.DeliverPolicy.ALL
        config = api.ConsumerConfig(deliver_policy=policy, ack_wait=REDELIVER_SECONDS, max_ack_pending=-1)
        try:
            self._pull = await self._jetstream.pull_subscribe(subject, self.group, config=config)
        except (js_errors.NotFoundError, js_errors.ServiceUnavailableError):
            raise self._no_stream() from None
        except ValueError as error:
            raise self.rejected(error, "use letters, digits, `-` and `_` in the group") from None
        if (other := (await self._pull.consumer_info()).config.filter_subject) and other != subject:
            raise self.rejected(f"the consumer {self.group} reads {other}", "name another group")

    async def receive(self, most: int, seconds: float) -> list[Delivery]:
        if self._is_core:
            return [_delivery(each) for each in await self._arrivals.take(most, seconds)]
        try:
            found = await self._pull.fetch(most, max(seconds, 0.05))
        except TimeoutError:
            if not self._nats.is_connected:
                raise errors.ConnectionClosedError from None
            await self._pull.consumer_info()  # a consumer that has been deleted is silent too
            return []
        return [_stored(each) for each in found]

    async def acknowledge(self, deliveries: Sequence[Delivery]) -> None:
        if not self._is_core:
            for delivery in deliveries[:-1]:
                await delivery.receipt.ack()
            await deliveries[-1].receipt.ack_sync(30)

    async def _is_stored(self) -> bool:
        """Whether a stream holds the subject. To a user who may not ask, none does."""
        if not self._may_ask:
            return False
        try:
            await self._nats.jetstream(timeout=ASK_SECONDS).find_stream_name_by_subject(self.address.name)
        except (js_errors.NotFoundError, js_errors.ServiceUnavailableError):
            return False
        except TimeoutError:
            if "permissions violation" not in str(self._nats.last_error).lower():
                raise
            self._may_ask = False
        return self._may_ask

    async def _arrived(self, message: Msg) -> None:
        self._arrivals.put(message)

    async def _heard(self, error: Exception | None = None) -> None:
        self._arrivals.fail(error or errors.ConnectionClosedError())

    def _no_stream(self) -> FlowmillError:
        fix = "make one with `nats stream add`, or write ?type=core to go without its promises"
        return self.rejected("no JetStream stream holds that subject", fix)


def _delivery(found: Msg, place: str = "") -> Delivery:
    headers = found.headers or {}
    return Delivery(Message(found.data, headers.get(ID) or place, headers), found.subject, found)


def _stored(found: Msg) -> Delivery:
    """Its place has the time too, since a stream that is made anew counts from 1 again."""
    number, moment = found.metadata.sequence.stream, found.metadata.timestamp
    return _delivery(found, f"{number}@{moment.timestamp()}")._replace(details={"timestamp": moment})
