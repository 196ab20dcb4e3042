"""10,000 messages wait in a broker, and `flowmill serve` starts a one-step run for each. Half-way it is killed with
SIGKILL and started again. A message with no run or with two is a failure. The rate counts from each server's first
new run to its last, and so has any wait for a broker to deliver again, but no start-up. The brokers are those of
`eval "$(.ci/services up redis nats rabbitmq mosquitto)"`. --no-peers does not apply.
"""

import asyncio
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.harness import FLOWMILL, PATIENCE, Bench, Failed, Provider, expect, provider, workspace
from benchmarks.report import Row
from benchmarks.servers import flowmill_server
from flowmill import Flowmill
from flowmill.connectors.brokers import Message
from flowmill.core.ids import new_id
from flowmill.core.run import State
from flowmill.stores.runs import RunFilter

MESSAGES = 10_000
BROKERS = {
    "Redis stream": ("redis", ""),
    "Redis list": ("redis", "?type=list"),
    "NATS JetStream": ("nats", ""),
    "RabbitMQ": ("amqp", ""),
    "Mosquitto": ("mqtt", "?group={name}"),
}


def measure(bench: Bench) -> Iterator[Row]:
    count = bench.size(MESSAGES)
    for broker, (scheme, options) in BROKERS.items():
        if not (server := os.environ.get(f"FLOWMILL_TEST_{scheme.upper()}_URL")):
            raise Failed(f"there is no {broker}; see --help")
        rates = bench.turns(lambda _, server=server, options=options: _rate(server, options, count), ())
        yield Row(f"{count:,} messages and a kill -9, {broker}", "messages/s", rates, [])


def _rate(server: str, options: str, count: int) -> float:
    with provider() as mock, workspace() as folder:
        return asyncio.run(_through_a_kill(folder, mock, server, options, count))


async def _through_a_kill(folder: Path, mock: Provider, server: str, options: str, count: int) -> float:
    name, parts = new_id(), urlsplit(server)
    root, login = f"{parts.scheme}://{parts.hostname}", {"username": parts.username, "password": parts.password}
    url = f"{root}:{parts.port}/{name}{options.format(name=name)}"
    job = {"name": "queue", "listen": url, "inputs": {"n": "$['body']['n']"}}
    listener = {"name": "listener", "context-variables": {root: login}, "jobs": [job]}
    listener |= {"outputs": {"n": "$.get('copy')", "workflow-status": "'executed'"}}
    listener |= {"tasks": [{"type": "expression", "name": "copy", "outputs": {"copy": "$.get('n')"}}]}
    (folder / "listener.yml").write_text(json.dumps({"workflow": listener}))
    async with Flowmill(folder / ".flowmill", environ={}) as mill:
        if parts.scheme == "nats":
            import nats

            async with await nats.connect(server) as client:
                await client.jetstream().add_stream(name=name, subjects=[name])
        if parts.scheme == "mqtt":  # it keeps messages only for a session that has subscribed
            async with mill.services.brokers.reading(url, login, name):
                pass
        await mill.services.brokers.publish(url, login, (Message.of({"n": n}, str(n)) for n in range(count)))
        with flowmill_server(folder, mock, "not used"):
            await _until_ended(mill, count // 2)
        killed = time.time()
        with flowmill_server(folder, mock, "not used"):
            await _until_ended(mill, count)
            await asyncio.sleep(12 if parts.scheme == "nats" else 1)  # for any repeat to come
        runs = [await mill.engine.with_values(run) for run in await mill.runs.find(RunFilter(), limit=2**31)]
    times = Counter(run.outputs.get("n") for run in runs)
    lost, twice = sum(n not in times for n in range(count)), len(runs) - len(times)
    lives = [[run.created for run in runs if (run.created < killed) == first] for first in (True, False)]
    print(f"  {len(runs):,} runs, {len(lives[0]):,} before the kill, {lost} lost, {twice} twice", file=sys.stderr)
    expect(FLOWMILL, "numbers of messages lost and run twice", (lost, twice), (0, 0))
    expect(FLOWMILL, "servers that took messages", sum(map(bool, lives)), 2)
    return count / sum(max(life) - min(life) for life in lives)


async def _until_ended(mill: Flowmill, count: int) -> None:
    deadline = time.monotonic() + PATIENCE / 6
    while not await mill.runs.find(RunFilter(state=State.SUCCESS), 1, count - 1):
        if time.monotonic() > deadline:
            raise Failed(f"fewer than {count:,} messages were run")
        await asyncio.sleep(0.05)
