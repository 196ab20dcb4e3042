"""The flow format's tasks and triggers for brokers."""

import asyncio
import json
import os

import pytest

from flowmill import Flowmill
from flowmill.core.problem import Invalid, Unavailable
from flowmill.core.run import State
from flowmill.expressions.pebble import read_ion
from flowmill.formats.flow.storage import locate
from flowmill.stores.runs import RunFilter
from flowmill.triggers.streams import Streams
from tests.support.brokers import ended, eventually, listening, on, subscribed
from tests.support.flows import execution, save, task_run

ONE, TWO = {"n": 1}, {"n": "é"}
ROW = {"data": "more than ten bytes"}


def types(queue):
    """The package, the publishing and the consuming type, their properties, and what a row calls its body."""
    server, name, login = queue.url.rpartition("/")[0], queue.name, queue.credentials
    with_login = server.replace("://", f"://{login.get('username')}:{login.get('password')}@")
    serde = {"serdeType": "JSON"}
    if queue.kind == "sqs":
        place = {"queueUrl": f"https://sqs.eu-north-1.amazonaws.com/123456789012/{name}", **serde}
        place |= {"accessKeyId": "testing", "secretKeyId": "testing123", "endpointOverride": login["endpoint"]}
        return "aws.sqs", "Publish", "Consume", place, place, "data"
    if queue.kind == "kafka":
        place = {"properties": {"bootstrap.servers": server.partition("://")[2]}, "topic": name}
        return "kafka", "Produce", "Consume", place, place | {"valueDeserializer": "JSON"}, "value"
    if queue.kind == "amqp":
        place = {"url": with_login, **serde}
        return "amqp", "Publish", "Consume", place | {"routingKey": name}, place | {"queue": name}, "data"
    if queue.kind == "mqtt":
        place = {"server": server.replace("mqtt", "tcp"), "topic": name, **login}
        return "mqtt", "Publish", "Subscribe", place, place, "payload"
    if queue.kind.startswith("nats"):
        place = {"url": server, "subject": name, **login}
        return "nats", "Produce", "Consume", place, place, "data"
    place = {"url": f"{with_login}/0", "key": name, **serde}
    return "redis.list", "ListPush", "ListPop", place, place, "value"


def typed(id, type, **properties):
    return {"id": id, "type": f"ai.mymagic.plugin.{type}", **properties}


async def flow(mill, queue, *tasks, triggers=()):
    return await save(mill, json.dumps({"id": queue.name, "namespace": "a", "tasks": tasks, "triggers": triggers}))


def bodies(mill, uri, key):
    found = [row.get(key) or row["error"] for row in read_ion(locate(mill.settings.home, uri).read_bytes())]
    return [json.loads(each) if str(each).startswith('{"') else each for each in found]


async def said(mill, run):
    return task_run(await execution(mill, run.id), "say")["outputs"]["value"]


@on("redis-list", "nats", "amqp", "mqtt", "kafka", "sqs")
async def test_what_one_task_publishes_another_takes_into_a_file(mill, queue):
    package, publish, consume, writing, reading, key = types(queue)
    rows = [ONE, TWO] if package in ("redis.list", "mqtt") else [{key: each, "key": "a"} for each in (ONE, TWO)]
    put = typed("put", f"{package}.{publish}", **writing, **{"from": rows})
    name = await flow(mill, queue, put, typed("take", f"{package}.{consume}", **reading, maxRecords=2))
    await subscribed(mill, queue, f"{name}/take")
    run = await mill.run(name)

    assert run.state == "success", run.error
    assert bodies(mill, task_run(await execution(mill, run.id), "take")["outputs"]["uri"], key) == [ONE, TWO]


@on("amqp")
async def test_a_consuming_task_takes_each_message_once_and_a_bad_one_as_a_row(mill, queue):
    name = await flow(mill, queue, typed("take", "amqp.Consume", **types(queue)[4], maxRecords=1200))
    await queue.put(mill, b"{", *({"n": n} for n in range(1, 2400)))
    outputs = [task_run(await execution(mill, (await mill.run(name)).id), "take")["outputs"] for _ in range(2)]

    bad, *good = [body for each in outputs for body in bodies(mill, each["uri"], "data")]
    assert "not JSON" in bad and good == [{"n": n} for n in range(1, 2400)]


@on("redis-list", "nats", "amqp", "mqtt", "sqs")
async def test_a_realtime_trigger_starts_one_execution_for_each_message(mill, queue):
    package, _, _, _, reading, key = types(queue)
    say = typed("say", "core.debug.Return", format=f"{{{{ trigger.{key} }}}}")
    name = await flow(mill, queue, say, triggers=[typed("each", f"{package}.RealtimeTrigger", **reading)])
    await subscribed(mill, queue, f"flow:{name}/each")
    await queue.put(mill, ONE, TWO)
    async with listening(mill):
        assert [json.loads(await said(mill, run)) for run in await ended(mill, 2)] == [ONE, TWO]


@on("redis-list")
async def test_a_polling_trigger_gives_each_message_to_one_execution_though_an_acknowledgement_is_lost(
    mill, queue, monkeypatch
):
    async def lose_it(line, deliveries):
        monkeypatch.undo()
        await queue.put(mill, {"n": 3})
        raise Unavailable("broker-unavailable", "gone")

    trigger = typed("all", "redis.list.Trigger", **types(queue)[4], interval="PT0.1S", maxDuration="PT0.1S")
    await flow(mill, queue, typed("say", "core.debug.Return", format="{{ trigger.uri }}"), triggers=[trigger])
    await queue.put(mill, ONE, b"{", TWO)
    monkeypatch.setattr("flowmill.connectors.brokers.Line.acknowledge", lose_it)
    async with listening(mill):
        await eventually(lambda: mill.runs.find(RunFilter(state=State.SUCCESS), 1, 1))
        bad, *runs = await ended(mill, 3)

    assert bad.error.code == "bad-message"
    assert [bodies(mill, await said(mill, run), "value") for run in runs] == [[ONE, TWO], [{"n": 3}]]


@pytest.mark.parametrize("package", ["pulsar", "gcp.pubsub", "azure.eventhubs", "debezium.postgres"])
async def test_a_source_that_is_left_out_says_so(mill, package):
    text = {"id": "a", "namespace": "a", "tasks": [typed("say", "core.debug.Return")]}
    with pytest.raises(Invalid, match="which Flowmill leaves out"):
        await save(mill, json.dumps({**text, "triggers": [typed("each", f"{package}.RealtimeTrigger")]}))


@on("nats")
async def test_nats_produce_fails_if_the_stream_does_not_take_the_message(mill, queue):
    import nats

    async with await nats.connect(os.environ["FLOWMILL_TEST_NATS_URL"]) as client:
        await client.jetstream().update_stream(name=queue.name, subjects=[queue.name], max_msg_size=10)
    run = await mill.run(await flow(mill, queue, typed("put", "nats.Produce", **types(queue)[3], **{"from": ROW})))
    assert run.state == "failed" and "exceeds maximum" in run.error.cause


@on("nats-core")
async def test_nats_produce_reaches_a_subject_that_no_stream_holds(mill, queue):
    name = await flow(mill, queue, typed("put", "nats.Produce", **types(queue)[3], **{"from": ROW}))
    async with queue.reading(mill) as line:
        assert (await mill.run(name)).state == "success"
        assert [each.message.text() for each in await line.receive(5, 5)] == [ROW["data"]]


@on("redis-list")
async def test_a_polling_trigger_waits_for_its_last_execution_though_another_process_has_it(mill, queue):
    trigger = typed("all", "redis.list.Trigger", **types(queue)[4], interval="PT0.1S", maxDuration="PT0.1S")
    await flow(mill, queue, typed("hold", "core.flow.Pause"), triggers=[trigger])
    await queue.put(mill, ONE)
    async with Streams(mill.events).working():
        (first,) = await eventually(lambda: mill.runs.find(RunFilter()))
    await queue.put(mill, TWO)
    async with Flowmill(mill.settings.home, environ={}) as other, Streams(other.events).working():
        await asyncio.sleep(0.5)
        assert len(await mill.runs.find(RunFilter())) == 1
        await mill.engine.cancel(first.id)
        await eventually(lambda: mill.runs.find(RunFilter(), 1, 1))


@on("redis-list", "nats")
async def test_gathering_stops_at_the_message_that_reaches_its_size(mill, queue, monkeypatch):
    monkeypatch.setattr("flowmill.connectors.brokers.line.MOST_GATHERED", 5000)
    await queue.put(mill, *[b"x" * 1000] * 20)
    async with queue.reading(mill) as line:
        assert len(await line.gather(20, None)) == 5
