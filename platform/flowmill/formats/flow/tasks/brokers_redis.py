"""Lists in Redis."""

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
    encoded,
    located,
    path_of,
)

if TYPE_CHECKING:
    from flowmill.connectors.brokers import Address, Delivery, Message


@spec
class List(Place):
    counted_as: ClassVar[str] = "count"

    url: Text
    key: Text
    serde_type: Serde = "STRING"

    async def place(self, context: Context) -> "tuple[Address, Values]":
        url = await context.text(self.url)
        return located("redis", url, await context.text(self.key), type="list", db=path_of(url))

    def event(self, delivery: "Delivery") -> Values:
        return {"value": decoded(delivery.message, self.serde_type)}


@flow_type("redis.list.ListPush")
@spec
class ListPush(List, Publish):
    def message(self, row: Any) -> "Message":
        return encoded(row, self.serde_type)


@flow_type("redis.list.ListPop")
@spec
class ListConsume(List, Consume):
    inert = (*Consume.inert, "count")


@flow_type("redis.list.Trigger")
@spec
class ListPoll(List, BrokerPoll):
    inert = (*BrokerPoll.inert, "count")


@flow_type("redis.list.RealtimeTrigger")
@spec
class ListRealtime(List, BrokerRealtime):
    inert = (*BrokerRealtime.inert, "count")
