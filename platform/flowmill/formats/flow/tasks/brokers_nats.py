"""NATS."""

from typing import TYPE_CHECKING, Any, Literal

from flowmill.core.codec import Values
from flowmill.formats.flow.base import Context, Text, flow_type, spec
from flowmill.formats.flow.tasks.brokers import Consume, Publish
from flowmill.formats.flow.triggers_realtime import (
    BrokerPoll,
    BrokerRealtime,
    Place,
    given,
    located,
)

if TYPE_CHECKING:
    from flowmill.connectors.brokers import Address, Delivery, Message


@spec
class Subject(Place):
    url: Text
    subject: Text
    username: Text | None = None
    password: Text | None = None
    token: Text | None = None
    durable_id: Text | None = None
    deliver_policy: Literal["All", "New"] = "All"

    async def place(self, context: Context) -> "tuple[Address, Values]":
        url, subject, group = [await context.text(each) for each in (self.url, self.subject, self.durable_id)]
        kind = "either" if isinstance(self, Publish) else "jetstream"
        start = "new" if self.deliver_policy == "New" else "first"
        address, login = located("nats", url, subject, type=kind, group=group, start=start)
        return address, login | given(
            {key: await context.text(getattr(self, key)) for key in ("username", "password", "token")}
        )

    def event(self, delivery: "Delivery") -> Values:
        message = delivery.message
        return {"subject": delivery.topic, "headers": {**message.headers}, "data": message.text(), **delivery.details}


@flow_type("nats.Produce", "nats.core.Produce")
@spec
class SubjectProduce(Subject, Publish):
    def message(self, row: Any) -> "Message":
        return self.enveloped(row)


@flow_type("nats.Consume", "nats.core.Consume")
@spec
class SubjectConsume(Subject, Consume):
    inert = (*Consume.inert, "batchSize", "pollDuration")


@flow_type("nats.Trigger", "nats.core.Trigger")
@spec
class SubjectPoll(Subject, BrokerPoll):
    inert = (*BrokerPoll.inert, "batchSize", "pollDuration")


@flow_type("nats.RealtimeTrigger", "nats.core.RealtimeTrigger")
@spec
class SubjectRealtime(Subject, BrokerRealtime):
    inert = (*BrokerRealtime.inert, "batchSize", "pollDuration")
