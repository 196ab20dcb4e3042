"""Kafka."""

import re
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.expressions.pebble import to_text
from flowmill.formats.flow.base import Context, Dynamic, Text, flow_type, spec
from flowmill.formats.flow.tasks.brokers import Consume, Publish
from flowmill.formats.flow.triggers_realtime import (
    BrokerPoll,
    BrokerRealtime,
    Place,
    Serde,
    decoded,
    given,
    located,
)

if TYPE_CHECKING:
    from flowmill.connectors.brokers import Address, Delivery, Message

JAAS = re.compile(r"""\b(username|password)\s*=\s*(["'])(.*?)\2""")
CREDENTIALS = {
    "sasl.mechanism": "mechanism",
    "ssl.truststore.certificates": "ca_cert",
    "ssl.keystore.certificate.chain": "client_cert",
    "ssl.keystore.key": "client_key",
}


@spec
class Cluster(Place):
    properties: Dynamic
    topic: Text

    async def place(self, context: Context) -> "tuple[Address, Values]":
        written = await context.render(self.properties)
        properties = {key: to_text(value) for key, value in written.items()} if isinstance(written, dict) else {}
        if not (servers := properties.get("bootstrap.servers", "").replace(" ", "")):
            cause = "`properties` has no `bootstrap.servers`"
            raise FlowmillError("missing-key", cause, "write `bootstrap.servers: host:9092`", self.properties.at)
        tls = properties.get("security.protocol", "").upper().endswith("SSL")
        address, _ = located(
            "kafka",
            f"{'ssl' if tls else 'tcp'}://{servers}",
            await context.text(self.topic),
            group=await context.text(getattr(self, "group_id", None)) or properties.get("group.id", ""),
            start="new" if properties.get("auto.offset.reset") == "latest" else "first",
        )
        login = {key: value for key, _, value in JAAS.findall(properties.get("sasl.jaas.config", ""))}
        return address, login | given({ours: properties.get(theirs) for theirs, ours in CREDENTIALS.items()})


@spec
class Topic(Cluster):
    group_id: Text | None = None
    key_deserializer: Literal["STRING"] = "STRING"
    value_deserializer: Serde = "STRING"

    def event(self, delivery: "Delivery") -> Values:
        message = delivery.message
        value = decoded(message, self.value_deserializer) if message.body else None  # a tombstone
        return {
            "key": message.key or None,
            "value": value,
            "topic": delivery.topic,
            "headers": {**message.headers},
            **delivery.details,
        }


@flow_type("kafka.Produce")
@spec
class TopicProduce(Cluster, Publish):
    body_key: ClassVar[str] = "value"

    key_serializer: Literal["STRING"] = "STRING"
    value_serializer: Serde = "STRING"

    def message(self, row: Any) -> "Message":
        return self.enveloped(row, self.value_serializer)


@flow_type("kafka.Consume")
@spec
class TopicConsume(Topic, Consume):
    inert = (*Consume.inert, "pollDuration")


@flow_type("kafka.Trigger")
@spec
class TopicPoll(Topic, BrokerPoll):
    inert = (*BrokerPoll.inert, "pollDuration")


@flow_type("kafka.RealtimeTrigger")
@spec
class TopicRealtime(Topic, BrokerRealtime):
    inert = (*BrokerRealtime.inert, "pollDuration")
