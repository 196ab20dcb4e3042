"""A new queue on each broker, through its own client library. A message counts as sent once it is confirmed."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, NamedTuple
from urllib.parse import SplitResult

from benchmarks.features.site import each


class Queue(NamedTuple):
    put: Callable[[list[bytes]], Awaitable[Any]]
    take: Callable[[int], Awaitable[list[bytes]]]
    """Waits for that many, and acknowledges them."""


@asynccontextmanager
async def redis_list(server: SplitResult, name: str) -> AsyncIterator[Queue]:
    from redis.asyncio import Redis

    async with Redis.from_url(server.geturl()) as client:

        async def put(bodies: list[bytes]) -> None:
            await client.rpush(name, *bodies)

        async def take(count: int) -> list[bytes]:
            return await client.lpop(name, count) or []

        yield Queue(put, take)
        await client.delete(name, *await client.keys(f"{name}:*"))


@asynccontextmanager
async def jetstream(server: SplitResult, name: str) -> AsyncIterator[Queue]:
    import nats

    async with await nats.connect(server.geturl()) as client:
        await (stream := client.jetstream()).add_stream(name=name, subjects=[name])
        reader = await stream.pull_subscribe(name, "bare")

        async def take(count: int) -> list[bytes]:
            found: list[bytes] = []
            while len(found) < count:
                for message in await reader.fetch(min(count - len(found), 256)):
                    found.append(message.data)
                    await message.ack()
            return found

        yield Queue(lambda bodies: each(lambda body: stream.publish(name, body), bodies, 256), take)
        await stream.delete_stream(name)


@asynccontextmanager
async def rabbitmq(server: SplitResult, name: str) -> AsyncIterator[Queue]:
    import aio_pika

    async with await aio_pika.connect(server.geturl()) as connection:
        queue = await (channel := await connection.channel()).declare_queue(name, durable=True)

        def put(body: bytes) -> Any:
            return channel.default_exchange.publish(aio_pika.Message(body, delivery_mode=2), name)

        async def take(count: int) -> list[bytes]:
            tag = await queue.consume((arrived := asyncio.Queue[Any]()).put)
            messages = [await arrived.get() for _ in range(count)]
            await messages[-1].ack(multiple=True)
            await queue.cancel(tag)
            return [message.body for message in messages]

        yield Queue(lambda bodies: each(put, bodies, 256), take)
        await queue.delete(if_unused=False, if_empty=False)


@asynccontextmanager
async def mosquitto(server: SplitResult, name: str) -> AsyncIterator[Queue]:
    from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5

    loop, arrived, subscribed = asyncio.get_running_loop(), asyncio.Queue[bytes](), asyncio.Event()
    client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
    client.username_pw_set(server.username, server.password)
    client.on_message = lambda _, __, message: loop.call_soon_threadsafe(arrived.put_nowait, message.payload)
    client.on_subscribe = lambda *_: loop.call_soon_threadsafe(subscribed.set)
    client.connect(server.hostname, server.port)
    client.subscribe(name)
    client.loop_start()

    def put(bodies: list[bytes]) -> None:
        for sent in [client.publish(name, body, qos=1) for body in bodies]:
            sent.wait_for_publish()

    async def take(count: int) -> list[bytes]:
        return [await arrived.get() for _ in range(count)]

    try:
        await subscribed.wait()
        yield Queue(lambda bodies: asyncio.to_thread(put, bodies), take)
    finally:
        client.disconnect()
        client.loop_stop()
