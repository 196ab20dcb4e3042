"""AMQP, as RabbitMQ speaks it."""

from typing import TYPE_CHECKING, Any, ClassVar

from flowmill.core.codec import Values
from flowmill.formats.flow.base import Context, Text, flow_type, spec
from flowmill.formats.flow.tasks.brokers import Consume, Publish
from flowmill.formats.flow.triggers_realtime import (
    BrokerPoll,
    BrokerRealtime,
    Place,
    Serde,
    decoded,
    given,
    located,
    path_of,
)

if TYPE_CHECKING:
    from flowmill.connectors.brokers import Address, Delivery, Message


@spec
class Server(Place):
    url: Text | None = None
    host: Text | None = None
    port: Text | None = None
    virtual_host: Text | None = None
    username: Text | None = None
    password: Text | None = None
    serde_type: Serde = "STRING"

    async def at_server(self, context: Context, name: str, **options: str) -> "tuple[Address, Values]":
        url, host, port = [await context.text(each) for each in (self.url, self.host, self.port)]
        vhost = await context.text(self.virtual_host) or path_of(url)
        address, login = located("amqp", url or f"{host}:{port or 5672}", name, vhost=vhost, **options)
        return address, login | given({key: await context.text(getattr(self, key)) for key in ("username", "password")})


@spec
class Queue(Server):
    counted_as: ClassVar[str] = "count"

    queue: Text

    async def place(self, context: Context) -> "tuple[Address, Values]":
        return await self.at_server(context, await context.text(self.queue))

    def event(self, delivery: "Delivery") -> Values:
        message = delivery.message
        data = decoded(message, self.serde_type)
        return {"data": data, "headers": {**message.headers}, "messageId": message.id, **delivery.details}


@flow_type("amqp.Publish")
@spec
class ExchangePublish(Server, Publish):
    exchange: Text | None = None
    routing_key: Text | None = None

    async def place(self, context: Context) -> "tuple[Address, Values]":
        exchange, key = await context.text(self.exchange), await context.text(self.routing_key)
        address, login = await self.at_server(context, exchange or key, exchange=exchange)
        return address._replace(options={**address.options, "key": key}), login

    def message(self, row: Any) -> "Message":
        return self.enveloped(row, self.serde_type)


@flow_type("amqp.Consume")
@spec
class QueueConsume(Queue, Consume):
    inert = (*Consume.inert, "consumerTag")


@flow_type("amqp.Trigger")
@spec
class QueuePoll(Queue, BrokerPoll):
    inert = (*BrokerPoll.inert, "consumerTag")


@flow_type("amqp.RealtimeTrigger")
@spec
class QueueRealtime(Queue, BrokerRealtime):
    inert = (*BrokerRealtime.inert, "consumerTag")
