"""MQTT: a topic or a pattern of topics, at QoS 1, in a session that the broker keeps."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from ssl import SSLContext
from typing import Any, ClassVar

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from flowmill.connectors.brokers.address import Server
from flowmill.connectors.brokers.broker import WINDOW, Arrivals, Broker
from flowmill.connectors.brokers.message import ID, Delivery, Message
from flowmill.core.ids import new_id

SESSION_SECONDS = 7 * 86400


class Client(Broker):
    """The driver has a thread of its own, from which all that it hears is passed to the event loop."""

    port, tls_port = 1883, 8883
    options: ClassVar = {"group": (), "version": ("5", "3.1.1"), "retain": ("true", "false")}

    async def connect(self, server: Server, tls: SSLContext | None) -> None:
        self._is_5 = self.address.options.get("version", "5") == "5"
        self._arrivals: Arrivals[paho.MQTTMessage] = Arrivals()
        self._answers: Arrivals[Any] = Arrivals()
        client = self._client = paho.Client(
            CallbackAPIVersion.VERSION2,
            self.group or new_id(),
            clean_session=None if self._is_5 else not self.group,
            protocol=paho.MQTTv5 if self._is_5 else paho.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.username_pw_set(self.given.get("username"), self.given.get("password"))
        if tls:
            client.tls_set_context(tls)
        client.on_message = _passed_on(self._arrivals.put)
        client.on_connect = client.on_publish = _passed_on(lambda _, reason, __: self._answers.put(reason))
        client.on_subscribe = _passed_on(lambda _, reasons, __: self._answers.put(reasons[0]))
        client.on_disconnect = _passed_on(self._dropped)
        session: dict[str, Any] = {}
        if self._is_5 and self.group:
            terms = _properties(PacketTypes.CONNECT, SessionExpiryInterval=SESSION_SECONDS, ReceiveMaximum=self.window)
            session = {"clean_start": False, "properties": terms}
        await asyncio.to_thread(client.connect, server.host, server.port, **session)
        client.loop_start()
        self.closing.push_async_callback(asyncio.to_thread, client.loop_stop)
        self.closing.callback(client.disconnect)
        await self._await_answers(1)

    async def publish(self, messages: Sequence[Message]) -> None:
        retain = self.address.options.get("retain") == "true"
        for message in messages:
            headers = list(message.headers_with_id().items())
            more = _properties(PacketTypes.PUBLISH, UserProperty=headers) if headers and self._is_5 else None
            try:
                self._client.publish(self.address.name, message.body, 1, retain, more)
            except ValueError as error:
                raise self.rejected(error, "name one topic, without `+` or `#`") from None
        await self._await_answers(len(messages))

    async def subscribe(self) -> None:
        try:
            if self._is_5:  # or each new connection would bring the retained messages again
                self._client.subscribe(self.address.name, options=SubscribeOptions(1, retainHandling=1))
            else:
                self._client.subscribe(self.address.name, 1)
        except ValueError as error:
            raise self.rejected(error, "`+` stands for one whole level, and `#` for all the last") from None
        await self._await_answers(1)

    async def receive(self, most: int, seconds: float) -> list[Delivery]:
        return [_delivery(each) for each in await self._arrivals.take(most, seconds)]

    async def acknowledge(self, deliveries: Sequence[Delivery]) -> None:
        for delivery in deliveries:
            self._client.ack(delivery.receipt.mid, delivery.receipt.qos)

    async def _await_answers(self, count: int) -> None:
        while count > 0:
            for reason in await self._answers.take(WINDOW, 60):
                if isinstance(reason, ConnectionError):
                    raise reason
                count -= 1
                if reason.is_failure:
                    raise self.refused(reason)

    def _dropped(self, _: object, reason: object, __: object) -> None:
        self._arrivals.fail(fault := ConnectionError(f"the connection has ended ({reason})"))
        self._answers.put(fault)  # behind any refusal, which says why


def _passed_on(callback: Callable[..., None]) -> Callable[..., None]:
    loop = asyncio.get_running_loop()

    def pass_on(_client: object, _user_data: object, *arguments: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(callback, *arguments)

    return pass_on


def _properties(packet: int, **values: object) -> Properties:
    properties = Properties(packet)  # type: ignore[no-untyped-call]
    for name, value in values.items():
        setattr(properties, name, value)
    return properties


def _delivery(found: paho.MQTTMessage) -> Delivery:
    headers = dict(getattr(found.properties, "UserProperty", ()))
    details = {"qos": found.qos, "retain": bool(found.retain)}
    return Delivery(Message(bytes(found.payload), headers.get(ID, ""), headers), found.topic, found, details)
