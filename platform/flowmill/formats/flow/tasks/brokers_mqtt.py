"""MQTT."""

from typing import TYPE_CHECKING, Any, Literal

from flowmill.core.codec import Values
from flowmill.expressions.pebble import to_text
from flowmill.formats.flow.base import Context, Text, flow_type, spec
from flowmill.formats.flow.tasks.brokers import Consume, Publish
from flowmill.formats.flow.triggers_realtime import (
    BrokerPoll,
    BrokerRealtime,
    Place,
    Serde,
    decoded,
    encoded,
    given,
    located,
)

if TYPE_CHECKING:
    from flowmill.connectors.brokers import Address, Delivery, Message


@spec
class Topic(Place):
    server: Text
    topic: Text
    client_id: Text | None = None
    username: Text | None = None
    password: Text | None = None
    serde_type: Serde = "JSON"
    mqtt_version: Literal["V3", "V5"] = "V5"

    async def place(self, context: Context) -> "tuple[Address, Values]":
        server, topic, group = [await context.text(each) for each in (self.server, self.topic, self.client_id)]
        version = "3.1.1" if self.mqtt_version == "V3" else "5"
        address, login = located("mqtt", server, topic, group=group, version=version)
        return address, login | given({key: await context.text(getattr(self, key)) for key in ("username", "password")})

    def event(self, delivery: "Delivery") -> Values:
        return {"topic": delivery.topic, "payload": decoded(delivery.message, self.serde_type), **delivery.details}


@flow_type("mqtt.Publish")
@spec
class TopicPublish(Topic, Publish):
    inert = (*Publish.inert, "qos")

    retain: bool = False

    async def place(self, context: Context) -> "tuple[Address, Values]":
        address, login = await super().place(context)
        return address._replace(options={**address.options, "retain": to_text(self.retain)}), login

    def message(self, row: Any) -> "Message":
        return encoded(row, self.serde_type)


@flow_type("mqtt.Subscribe")
@spec
class TopicConsume(Topic, Consume):
    inert = (*Consume.inert, "qos")


@flow_type("mqtt.Trigger")
@spec
class TopicPoll(Topic, BrokerPoll):
    inert = (*BrokerPoll.inert, "qos")


@flow_type("mqtt.RealtimeTrigger")
@spec
class TopicRealtime(Topic, BrokerRealtime):
    inert = (*BrokerRealtime.inert, "qos")
