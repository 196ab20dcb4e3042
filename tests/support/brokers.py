"""One of each broker. Kafka is librdkafka's mock cluster and SQS is moto; the others are the real servers."""

import asyncio
import ctypes
import os
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import pytest

from flowmill.app.keeper import Keeper
from flowmill.connectors.brokers import Message
from flowmill.core.ids import new_id
from flowmill.stores.runs import RunFilter
from tests.support.definitions import compute, workflow
from tests.support.needs import missing

KINDS = ["redis", "redis-list", "nats", "amqp", "mqtt", "kafka", "sqs"]

IMPATIENCE = {
    "flowmill.connectors.brokers.schemes.nats.REDELIVER_SECONDS": 1,
    "flowmill.connectors.brokers.schemes.kafka.SESSION_MS": 2000,
    "flowmill.triggers.streams_listener.WAIT_SECONDS": 0.2,
    "flowmill.triggers.streams_listener.FIRST_PAUSE": 0.05,
}
"""Waits that the tests shorten."""


class Pointer(ctypes.c_void_p):
    """ctypes would turn its base into an integer, and cut that short on the way back."""


@dataclass
class Queue:
    kind: str
    root: str
    name: str
    url: str
    credentials: dict = field(default_factory=dict)

    def listener(self, url=None, job=None, **keys):
        """A workflow that outputs the `n` of each message."""
        job = {"name": "queue", "listen": url or self.url, "inputs": {"n": "$['body']['n']"}, **(job or {})}
        copy = compute("copy", {"event": "$.run['event']"})
        keys = {"context_variables": {self.root: self.credentials}, **keys}
        return workflow(self.name, copy, outputs=["n", "event"], jobs=[job], **keys)

    async def put(self, mill, *values):
        messages = [each if isinstance(each, Message) else Message.of(each) for each in values]
        await mill.services.brokers.publish(self.url, self.credentials, messages)

    def reading(self, mill):
        return mill.services.brokers.reading(self.url, self.credentials, "tests")


@pytest.fixture(scope="session")
def kafka_server():
    """Through its C interface, since only that can stop it from holding each new group back for three seconds."""
    from confluent_kafka import cimpl

    rd = ctypes.CDLL(cimpl.__file__)
    rd.rd_kafka_conf_new.restype = rd.rd_kafka_new.restype = rd.rd_kafka_mock_cluster_new.restype = Pointer
    rd.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    rd.rd_kafka_conf_set(settings := rd.rd_kafka_conf_new(), b"log_level", b"0", None, ctypes.c_size_t(0))
    client = rd.rd_kafka_new(0, settings, None, ctypes.c_size_t(0))
    cluster = rd.rd_kafka_mock_cluster_new(client, 1)
    rd.rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 0)
    yield rd.rd_kafka_mock_cluster_bootstraps(cluster).decode()
    rd.rd_kafka_mock_cluster_destroy(cluster)
    rd.rd_kafka_destroy(client)


@pytest.fixture(scope="session")
def sqs_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
async def queue(request):
    """A new and empty one. By default a Redis stream."""
    kind, name = getattr(request, "param", "redis"), f"q{new_id()}"
    if kind == "kafka":
        root = f"kafka://{request.getfixturevalue('kafka_server')}"
        return Queue(kind, root, name, f"{root}/{name}")
    if kind == "sqs":
        return await _sqs_queue(request.getfixturevalue("sqs_server"), name)
    scheme, _, variety = kind.partition("-")
    if not (found := os.environ.get(f"FLOWMILL_TEST_{scheme.upper()}_URL")):
        missing(f'there is no {scheme} server: run eval "$(.ci/services up)"')
    server = urlsplit(found)
    root, login = f"{scheme}://{server.hostname}", {"username": server.username, "password": server.password}
    if kind == "nats":
        import nats

        async with await nats.connect(found) as client:
            await client.jetstream().add_stream(name=name, subjects=[name])
    return Queue(kind, root, name, f"{root}:{server.port}/{name}" + (variety and f"?type={variety}"), login)


async def _sqs_queue(endpoint, name):
    import httpx

    headers = {"X-Amz-Target": "AmazonSQS.CreateQueue", "Content-Type": "application/x-amz-json-1.0"}
    headers["Authorization"] = "AWS4-HMAC-SHA256 Credential=testing/20200101/eu-north-1/sqs/aws4_request"
    async with httpx.AsyncClient(trust_env=False, timeout=30) as http:
        body = {"QueueName": name, "Attributes": {"VisibilityTimeout": "2"}}
        (await http.post(endpoint, headers=headers, json=body)).raise_for_status()
    keys = {"access_key_id": "testing", "secret_access_key": "testing123", "region": "eu-north-1"}
    return Queue("sqs", f"sqs://{name}", name, f"sqs://{name}", {**keys, "endpoint": endpoint})


def on(*kinds):
    return pytest.mark.parametrize("queue", kinds, indirect=True)


async def eventually(look, seconds=50):
    async with asyncio.timeout(seconds):
        while not (found := await look()):
            await asyncio.sleep(0.05)
    return found


async def ended(mill, count):
    """All runs with their values, oldest first, once that many have ended."""

    async def look():
        runs = await mill.runs.find(RunFilter(), limit=2**31)
        return sum(run.state.finished for run in runs) >= count and runs

    runs = sorted(await eventually(look), key=lambda run: run.created)
    return [await mill.engine.with_values(run) for run in runs]


async def subscribed(mill, queue, key=None):
    """MQTT keeps messages only for a session that has subscribed before."""
    if queue.kind == "mqtt":
        async with mill.services.brokers.reading(queue.url, queue.credentials, key or f"workflow:{queue.name}/queue"):
            pass


def listening(mill):
    return Keeper(mill).working()


async def forward(reader, writer, server):
    """Passes one connection on to a broker."""

    async def pipe(source, target):
        with suppress(OSError):
            while data := await source.read(2**16):
                target.write(data)
        target.close()

    far_reader, far_writer = await asyncio.open_connection(*server)
    await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))
