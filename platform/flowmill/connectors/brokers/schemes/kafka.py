"""Kafka: a topic, read through a consumer group."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from ssl import SSLContext
from typing import Any, ClassVar

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors

from flowmill.connectors.brokers.address import Server
from flowmill.connectors.brokers.broker import Broker
from flowmill.connectors.brokers.message import ID, Delivery, Message
from flowmill.core.problem import Unavailable

logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs each try at a broker that is down

JOIN_SECONDS = 50
SESSION_MS = 10_000
"""How long the group waits for a member that has died."""


class Client(Broker):
    port = 9092
    options: ClassVar = {"group": (), "start": ("first", "new")}
    variables = (*Broker.variables, "mechanism")
    faults = (errors.KafkaError,)

    async def connect(self, server: Server, tls: SSLContext | None) -> None:
        signs_in = "username" in self.given
        common = {
            "bootstrap_servers": str(server),
            "client_id": "flowmill",
            "security_protocol": "SASL_" * signs_in + ("SSL" if tls else "PLAINTEXT"),
            "ssl_context": tls,
            "sasl_mechanism": self.given.get("mechanism", "PLAIN").upper(),
            "sasl_plain_username": self.given.get("username"),
            "sasl_plain_password": self.given.get("password"),
        }
        try:
            if self.group:
                start = "latest" if self.address.options.get("start") == "new" else "earliest"
                self._kafka = AIOKafkaConsumer(
                    group_id=self.group,
                    enable_auto_commit=False,
                    session_timeout_ms=SESSION_MS,
                    heartbeat_interval_ms=SESSION_MS // 4,
                    auto_offset_reset=start,
                    isolation_level="read_committed",
                    **common,
                )
            else:
                self._kafka = AIOKafkaProducer(acks="all", **common)
        except ValueError as error:
            raise self.refused(error) from None
        self.closing.push_async_callback(self._kafka.stop)
        await self._kafka.start()
        client = self._kafka._client if self.group else self._kafka.client
        for broker in client.cluster.brokers():  # the first server names the others
            with suppress(Unavailable):  # a cluster works with one of them gone
                await self.network.resolve(broker.host, broker.port)

    async def publish(self, messages: Sequence[Message]) -> None:
        sent = []
        try:
            for each in messages:
                headers = [(name, value.encode()) for name, value in each.headers_with_id().items()]
                sent.append(
                    await self._kafka.send(self.address.name, each.body, each.key.encode() or None, headers=headers)
                )
            await asyncio.gather(*sent)
        except errors.MessageSizeTooLargeError:
            raise self.rejected("a message is larger than it takes", "send less") from None
        except errors.UnknownTopicOrPartitionError:
            raise self.rejected("there is no such topic", "create it") from None

    async def subscribe(self) -> None:
        self._kafka.subscribe([self.address.name])
        # Until it has joined, silence would pass for an empty topic. A group that is full gives it no partition.
        for _ in range(JOIN_SECONDS * 20):
            if self._kafka.assignment():
                return
            await asyncio.sleep(0.05)
        if self.address.name not in await self._kafka.topics():
            raise self.rejected("there is no such topic", "create it")

    async def receive(self, most: int, seconds: float) -> list[Delivery]:
        found = await self._kafka.getmany(timeout_ms=int(seconds * 1000), max_records=most)
        if not found:
            await self._kafka.topics()  # the driver keeps quiet about a cluster that is down
        return [_delivery(record) for records in found.values() for record in records]

    async def acknowledge(self, deliveries: Sequence[Delivery]) -> None:
        await self._kafka.commit(dict(delivery.receipt for delivery in deliveries))


def _delivery(record: Any) -> Delivery:
    headers = {name: (value or b"").decode(errors="backslashreplace") for name, value in record.headers}
    # With the time, since a topic that is made anew counts from 0 again.
    id = headers.get(ID) or f"{record.partition}:{record.offset}@{record.timestamp}"
    message = Message(record.value or b"", id, headers, (record.key or b"").decode(errors="backslashreplace"))
    moment = datetime.fromtimestamp(min(max(record.timestamp or 0, 0) / 1000, 2**37), UTC)
    details = {"partition": record.partition, "offset": record.offset, "timestamp": moment}
    return Delivery(message, record.topic, (TopicPartition(record.topic, record.partition), record.offset + 1), details)
