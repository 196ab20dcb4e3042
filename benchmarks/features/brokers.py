"""Publishing to real brokers, and consuming. The bare form is in `queues.py`, and what arrived is compared."""

import asyncio
from collections.abc import Callable
from typing import Any
from urllib.parse import SplitResult

import orjson

from benchmarks.features import data, queues
from benchmarks.features.calls import LOOP
from benchmarks.features.jobs import Job, Values, feature, flow, workflow
from benchmarks.features.site import Site, each, located
from benchmarks.harness import service
from flowmill.core.ids import new_id

BROKERS = {
    "redis": ("redis", queues.redis_list, "?type=list"),
    "nats": ("nats", queues.jetstream, ""),
    "rabbitmq": ("amqp", queues.rabbitmq, ""),
    "mosquitto": ("mqtt", queues.mosquitto, ""),
}


class Place:
    """A new queue."""

    def __init__(self, broker: str) -> None:
        scheme, self._open, options = BROKERS[broker]
        self.server, self.name = service(broker, scheme), new_id()
        root, self.keys = located(self.server)
        self.url = f"{root}/{self.name}{options}"

    async def opened(self, site: Site) -> queues.Queue:
        return await site.closing.enter_async_context(self._open(self.server, self.name))


async def arrived(queue: queues.Queue, count: int) -> list[bytes]:
    return sorted(await asyncio.wait_for(queue.take(count), 60))


def _sending(broker: str) -> None:
    @feature(50, "messages", f"send-{broker}")
    async def make(site: Site, n: int) -> Job:
        """One by one, 16 at once."""
        queue, items = await (place := Place(broker)).opened(site), data.orders(n)
        tasks = [{"type": "send", "name": "tell", "config": {"to": place.url, "body": "$.get('item')"}} | LOOP]

        def bare() -> Any:
            return each(lambda item: queue.put([orjson.dumps(item)]), items)

        return await workflow(site, tasks, {"items": items}, bare, place.keys, seen=lambda _: arrived(queue, n))


def _publishing(broker: str, type: str, field: str, properties: Callable[[SplitResult, str], Values]) -> None:
    @feature(100, "messages", f"publish-{broker}-flow")
    async def make(site: Site, n: int) -> Job:
        """All in one task."""
        queue, texts = await (place := Place(broker)).opened(site), data.texts(n)
        task = {"id": "tell", "type": type, "from": "{{ inputs.rows }}"} | properties(place.server, place.name)
        inputs = {"rows": [{field: text} if field else text for text in texts]}

        def bare() -> Any:
            return queue.put([text.encode() for text in texts])

        return await flow(site, [task], "[]", inputs, bare, seen=lambda _: arrived(queue, n))


def _with_login(server: SplitResult, key: str) -> Values:
    return {key: located(server)[0], "username": server.username, "password": server.password}


for name in BROKERS:
    _sending(name)
_publishing("redis", "redis.list.ListPush", "", lambda server, name: {"url": server.geturl(), "key": name})
_publishing("nats", "nats.Produce", "data", lambda server, name: _with_login(server, "url") | {"subject": name})
_publishing("rabbitmq", "amqp.Publish", "data", lambda server, name: {"url": server.geturl(), "routingKey": name})
_publishing(
    "mosquitto",
    "mqtt.Publish",
    "",
    lambda server, name: _with_login(server, "server") | {"topic": name, "serdeType": "STRING"},
)


@feature(100, "messages, there and back")
async def consume_rabbitmq_flow(site: Site, n: int) -> Job:
    queue, texts = await (place := Place("rabbitmq")).opened(site), data.texts(n)
    url = place.server.geturl()
    tasks = [
        {"id": "tell", "type": "amqp.Publish", "url": url, "routingKey": place.name, "from": "{{ inputs.rows }}"},
        {"id": "hear", "type": "amqp.Consume", "url": url, "queue": place.name, "maxRecords": n},
    ]

    async def bare() -> list[Values]:
        await queue.put([text.encode() for text in texts])
        return [{"data": body.decode()} for body in await queue.take(n)]

    result, inputs = "{{ fromIon(read(outputs.hear.uri), allRows=true) }}", {"rows": [{"data": text} for text in texts]}
    return await flow(site, tasks, result, inputs, bare, seen=lambda rows: sorted(row["data"] for row in rows))
