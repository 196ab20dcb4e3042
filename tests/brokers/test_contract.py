"""What every broker promises, and what is refused before any connection."""

import asyncio
import socket

import pytest

from flowmill.connectors.brokers import Message, credentials_for, is_broker_url, parse_address
from flowmill.core.problem import Denied, FlowmillError, Unavailable
from tests.support.brokers import KINDS, on


async def take(line, count):
    found = []
    async with asyncio.timeout(40):
        while len(found) < count:
            found += await line.receive(count - len(found), 1)
    return found


@on(*KINDS)
async def test_only_what_was_not_acknowledged_comes_again_and_with_the_same_id(mill, queue):
    sent = [Message(f"né {n}".encode(), f"id-{n}", key="one") for n in range(12)]
    async with queue.reading(mill) as line:
        await queue.put(mill, *sent)
        first = await take(line, 12)
        await line.acknowledge(first[:5])
    async with queue.reading(mill) as line:
        again = await take(line, 7)

    assert [each.message.body for each in first] == [each.body for each in sent]
    assert len({each.message.id for each in first}) == 12
    assert sorted(each.message[:2] for each in again) == sorted(each.message[:2] for each in first[5:])


@on("nats-core")
async def test_a_core_subject_reaches_only_who_is_listening(mill, queue):
    await queue.put(mill, "early")
    async with queue.reading(mill) as line:
        await queue.put(mill, "in time")
        assert [each.message.body for each in await take(line, 1)] == [b"in time"]


@on("nats-core")
async def test_a_subject_with_no_stream_is_not_quietly_taken_for_a_core_one(mill, queue):
    queue.url = queue.url.partition("?")[0]
    with pytest.raises(FlowmillError, match=r"(?s)no JetStream stream.*type=core"):
        await queue.put(mill, "x")


async def test_a_redis_entry_of_other_fields_is_an_object(mill, queue):
    from redis.asyncio import Redis

    async with Redis(port=parse_address(queue.url).servers[0].port, host="127.0.0.1", **queue.credentials) as redis:
        entry = await redis.xadd(queue.name, {"title": "Hi", "body": "there"})
    async with queue.reading(mill) as line:
        (found,) = await take(line, 1)
    assert (found.message.json(), found.message.id) == ({"title": "Hi", "body": "there"}, entry.decode())


@on("mqtt")
async def test_an_mqtt_pattern_may_end_in_a_hash(mill, queue):
    async with mill.services.brokers.reading(f"{queue.url}/#?version=3.1.1", queue.credentials, queue.name) as line:
        await mill.services.brokers.publish(f"{queue.url}/a/b", queue.credentials, [Message(b"1")])
        assert [each.topic for each in await take(line, 1)] == [f"{queue.name}/a/b"]


@on("amqp")
async def test_an_exchange_that_routes_a_message_nowhere_says_so(mill, queue):
    queue.url += "?exchange=amq.topic"
    with pytest.raises(FlowmillError, match="no queue takes the key"):
        await queue.put(mill, "lost")
    async with queue.reading(mill) as line:
        await queue.put(mill, "routed")
        assert [each.message.body for each in await take(line, 1)] == [b"routed"]


@on("redis", "nats", "amqp", "mqtt")
async def test_a_wrong_password_is_refused_and_not_shown(mill, queue):
    queue.credentials["password"] = "not-the-password"
    with pytest.raises(Denied) as refusal:
        await queue.put(mill, "x")
    assert "not-the-password" not in str(refusal.value)


@pytest.mark.parametrize("scheme", ["redis", "nats", "amqp", "mqtt", "kafka"])
async def test_a_broker_that_is_down_is_a_fault_that_may_pass(mill, scheme):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(Unavailable, match="cannot be reached"):
            await mill.services.brokers.publish(f"{scheme}://127.0.0.1:{closed.getsockname()[1]}/q", {}, [Message(b"")])


@pytest.mark.parametrize(
    ("url", "credentials", "words"),
    [
        ("rediz://127.0.0.1/q", {}, "write 'redis://'"),
        ("amqp://me:hunter2@127.0.0.1/q", {}, "may not hold credentials"),
        ("amqp://me:hunter2/x@127.0.0.1/q", {}, "may not hold credentials"),
        ("nats://127.0.0.1:99999/q", {}, "not a host"),
        ("mqtt://127.0.0.1", {}, "names no queue or topic"),
        ("kafka://127.0.0.1/q?grup=a", {}, "write 'group'"),
        ("redis://127.0.0.1/q?type=lists", {}, "write 'list'"),
        ("redis://127.0.0.1/q", {"pasword": "hunter2"}, "write 'password'"),
        ("redis://127.0.0.1/q", {"ca_cert": "hunter2"}, "write rediss://"),
        ("rediss://127.0.0.1/q", {"ca_cert": "hunter2"}, "cannot be read"),
        ("sqs://q", {"endpoint": "http://127.0.0.1:1"}, "never sent to an endpoint"),
        ("redis://169.254.169.254/q", {}, "address-refused"),
        ("mqtts://[fe80::1]/q", {}, "address-refused"),
        ("kafka://127.0.0.1,metadata.google.internal/q", {}, "address-refused"),
        ("sqs://q", {"endpoint": "http://169.254.169.254"}, "address-refused"),
    ],
)
async def test_a_mistake_is_named_before_anything_is_connected(mill, monkeypatch, url, credentials, words):
    for kind in ("redis", "nats", "amqp", "mqtt", "kafka"):
        monkeypatch.setattr(f"flowmill.connectors.brokers.schemes.{kind}.Client.connect", None)
    monkeypatch.setattr("flowmill.connectors.brokers.schemes.sqs.Client._call", None)
    with pytest.raises(FlowmillError) as refusal:
        await mill.services.brokers.publish(url, credentials, [Message(b"")])
    assert words in str(refusal.value) and "hunter2" not in str(refusal.value)


def test_credentials_go_by_scheme_and_host_and_a_port_narrows_them():
    variables = {"amqp://a": {"username": "any"}, "amqp://a:1": {"username": "one"}}
    urls = ("amqp://a:1/q", "amqp://a:2/q", "amqp://b/q", "amqps://a/q")
    found = [credentials_for(url, lambda name: variables.get(name, {})).get("username") for url in urls]
    assert found == ["one", "any", None, None]
    assert all(map(is_broker_url, urls)) and not is_broker_url("https://a/q")
