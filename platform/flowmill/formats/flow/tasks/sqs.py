"""Amazon SQS."""

import re
from typing import TYPE_CHECKING, Any, ClassVar

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.expressions.pebble import to_text
from flowmill.formats.flow.base import Context, Text, flow_type, spec
from flowmill.formats.flow.tasks.brokers import Consume, Publish
from flowmill.formats.flow.tasks.s3 import Aws
from flowmill.formats.flow.triggers_realtime import (
    BrokerPoll,
    BrokerRealtime,
    Place,
    Serde,
    decoded,
    given,
)

if TYPE_CHECKING:
    from flowmill.connectors.brokers import Address, Delivery, Message

QUEUE_URL = re.compile(r"https?://(?:sqs\.(?P<region>[a-z0-9-]+)\.)?[^/]+/(?P<account>[0-9]+)/(?P<queue>[\w.-]+)/?")


@spec
class Queue(Aws, Place):
    counted_as: ClassVar[str] = "count"

    queue_url: Text
    serde_type: Serde = "STRING"

    async def place(self, context: Context) -> "tuple[Address, Values]":
        from flowmill.connectors.brokers import parse_address

        if not (url := QUEUE_URL.fullmatch((await context.text(self.queue_url)).strip())):
            fix = "write https://sqs.REGION.amazonaws.com/ACCOUNT/QUEUE"
            raise FlowmillError("bad-url", "`queueUrl` is not a queue's URL", fix, self.queue_url.at)
        variables = {name: await context.text(value) for name, value in self.credentials().items() if value}
        address = parse_address(f"sqs://{url['queue']}?account={url['account']}")
        return address, given({"region": url["region"]}) | variables

    def event(self, delivery: "Delivery") -> Values:
        return {"data": decoded(delivery.message, self.serde_type)}


@flow_type("aws.sqs.Publish")
@spec
class QueuePublish(Queue, Publish):
    counted_as: ClassVar[str] = "messagesCount"

    def message(self, row: Any) -> "Message":
        message = self.enveloped(row)
        return message._replace(delay=_delay(row.get("delaySeconds")))


def _delay(value: object) -> int:
    if not (text := to_text(value or 0)).isdecimal():
        raise FlowmillError("bad-value", f"`delaySeconds` cannot be {text[:60]!r}", "write whole seconds, up to 900")
    return int(text)


@flow_type("aws.sqs.Consume")
@spec
class QueueConsume(Queue, Consume):
    inert = (*Consume.inert, "waitTime", "maxNumberOfMessage", "clientRetryMaxAttempts")


@flow_type("aws.sqs.Trigger")
@spec
class QueuePoll(Queue, BrokerPoll):
    inert = (*BrokerPoll.inert, "waitTime", "maxNumberOfMessage", "clientRetryMaxAttempts")


@flow_type("aws.sqs.RealtimeTrigger")
@spec
class QueueRealtime(Queue, BrokerRealtime):
    inert = (*BrokerRealtime.inert, "waitTime", "maxNumberOfMessage", "clientRetryMaxAttempts")
