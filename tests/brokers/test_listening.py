"""The `listen` job."""

import asyncio
import socket

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.connectors.brokers import Line, Message, parse_address
from flowmill.connectors.brokers.message import MOST_BYTES
from flowmill.core.problem import Unavailable
from flowmill.stores.runs import RunFilter
from tests.support.brokers import ended, eventually, forward, listening, on, subscribed
from tests.support.definitions import agent, compute, install, task, workflow


async def test_a_message_is_the_event_of_one_run_and_its_repeat_starts_nothing(mill, queue):
    await install(mill, queue.listener())
    await queue.put(mill, Message(b'\xef\xbb\xbf{"n": 1}', "a"), Message(b'{"n": 1}', "a"), {"n": 2})
    async with listening(mill):
        await ended(mill, 2)
        await queue.put(mill, Message(b'{"n": 1}', "a"), {"n": 3})
        runs = await ended(mill, 3)

    assert [run.outputs["n"] for run in runs] == [1, 2, 3]
    assert runs[0].outputs["event"] == {"body": {"n": 1}, "id": "a", "topic": queue.name, "key": "", "headers": {}}


@on("redis", "redis-list", "amqp", "mqtt")
async def test_messages_are_acknowledged_after_their_commit_and_a_loss_of_that_repeats_no_run(mill, queue, monkeypatch):
    calls, acknowledge = [], Line.acknowledge

    async def lose_the_first(line, deliveries):
        if deliveries:
            calls.append((deliveries[0].message.id, len(await mill.runs.find(RunFilter())) >= len(deliveries)))
            if len(calls) == 1:
                raise Unavailable("broker-unavailable", "gone")
        await acknowledge(line, deliveries)

    async def came_again():
        return len(calls) > 1

    monkeypatch.setattr(Line, "acknowledge", lose_the_first)
    await install(mill, queue.listener())
    await subscribed(mill, queue)
    await queue.put(mill, *(Message.of({"n": n}, f"id-{n}") for n in range(5)))
    async with listening(mill):
        await eventually(came_again)
        assert sorted(run.outputs["n"] for run in await ended(mill, 5)) == list(range(5))
    assert calls[0] == calls[1] and calls[0][1]


@on("redis", "amqp")
async def test_a_bad_message_fails_one_run_and_the_queue_goes_on(mill, queue):
    schema = {"inputs": {"properties": {"n": {"type": "integer"}}}}
    await install(mill, queue.listener(job={"condition": "$['body']['ok']"}, schema=schema))
    bad = [b"{nope", b"\xff\xfe", b" " * (MOST_BYTES + 1), {"ok": True, "n": "one"}, [1]]
    bad.append(b"[" * 100_000)
    await queue.put(mill, *bad, {"ok": False, "n": 0}, {"ok": True, "n": 2**70 + 1})
    async with listening(mill):
        *failed, good = await ended(mill, 7)

    assert [run.state for run in failed] == ["failed"] * 6
    for words in ("not JSON", "not UTF-8", "the most is", "integer", "ok"):
        assert any(words in str(run.error) for run in failed)
    assert good.outputs["n"] == 2**70 + 1


async def test_an_agent_listens_for_text_with_a_secret_and_can_keep_the_order(mill, queue):
    job = {"name": "q", "listen": f"{queue.url}?format=text", "inputs": {"text": "$['body']"}, "overlap": False}
    await mill.secrets.set("BROKER_PASSWORD", queue.credentials["password"])
    await install(
        mill,
        workflow("echo", compute("copy", {"said": "$.get('text')"}), outputs=["said"]),
        agent(
            "hearer",
            {"name": "echo", "inputs": {"text": "$.get('text')"}, "outputs": {"said": "$.get('said')"}},
            status="active",
            jobs=[job],
            context_variables={queue.root: {"password": "$BROKER_PASSWORD"}},
        ),
    )
    await queue.put(mill, *(words := [f"word {n}" for n in range(20)]))
    async with listening(mill):
        runs = await ended(mill, 20)
    assert [run.outputs["said"] for run in sorted(runs, key=lambda run: run.started)] == words


async def test_no_more_is_taken_than_the_engine_has_room_for(tmp_path, queue):
    async with Flowmill(tmp_path / "home", environ={}, max_runs=2, max_queued=6) as mill:
        definition = queue.listener()
        definition["workflow"]["tasks"].append(task("wait", "work", config={"for": 0.02}))
        await install(mill, definition)
        await queue.put(mill, *({"n": n} for n in range(40)))
        held = []
        mill.engine.observers.append(lambda _: held.append(len(mill.engine.active) + 1))
        async with listening(mill):
            await ended(mill, 40)
    assert 2 <= max(held) <= 5


async def test_a_listener_follows_pauses_and_edits(mill, queue, monkeypatch):
    monkeypatch.setattr("flowmill.triggers.streams.LOOK_SECONDS", 0.02)

    async def nothing_runs_for(value):
        await asyncio.sleep(0.3)
        count = len(await mill.runs.find(RunFilter()))
        await queue.put(mill, value)
        await asyncio.sleep(0.3)
        assert len(await mill.runs.find(RunFilter())) == count

    await install(mill, queue.listener())
    await queue.put(mill, {"n": 1})
    async with listening(mill):
        await ended(mill, 1)
        await Operations(mill).schedules.pause(queue.name)
        await nothing_runs_for({"n": 2})
        await Operations(mill).schedules.resume(queue.name)
        await ended(mill, 2)
        await install(mill, queue.listener(job={"end": "2020-01-01"}))
        await nothing_runs_for({"n": 3})
        await install(mill, queue.listener(job={"inputs": {"n": "10 * $['body']['n']"}}))
        assert [run.outputs["n"] for run in await ended(mill, 3)] == [1, 2, 30]


async def test_two_servers_on_one_home_run_each_message_once_and_one_takes_over(mill, queue):
    await install(mill, queue.listener())
    async with Flowmill(mill.settings.home, environ={}) as other, listening(other):
        await queue.put(mill, {"n": 0})
        await ended(mill, 1)
        second = listening(mill)
        await second.__aenter__()
        await queue.put(mill, *({"n": n} for n in range(1, 50)))
        await ended(mill, 50)
    try:
        await queue.put(mill, {"n": 50})
        assert sorted(run.outputs["n"] for run in await ended(mill, 51)) == list(range(51))
    finally:
        await second.__aexit__(None, None, None)


@on("redis", "nats", "amqp", "mqtt")
async def test_a_broker_that_is_down_shows_as_the_triggers_error_until_it_is_back(mill, queue):
    real, ends = parse_address(queue.url).servers[0], []

    async def answer(reader, writer):
        ends.append(writer)
        return await forward(reader, writer, real) if is_up else writer.close()

    async def problem():
        return (await Operations(mill).schedules.list())["schedules"][0]["problem"]

    async def is_well():
        return not await problem()

    is_up, front = False, socket.create_server(("127.0.0.1", 0))
    await install(mill, queue.listener(queue.url.replace(f":{real.port}/", f":{front.getsockname()[1]}/")))
    async with await asyncio.start_server(answer, sock=front), listening(mill):
        for n in (1, 2):
            assert (await eventually(problem))["code"] == "broker-unavailable"
            is_up = True
            await eventually(is_well)
            await queue.put(mill, Message.of({"n": n}, f"id-{n}"))
            await ended(mill, n)
            is_up = False
            for end in ends:
                end.close()
    assert [run.outputs["n"] for run in await ended(mill, 2)] == [1, 2]
