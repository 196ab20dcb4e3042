"""A real `flowmill serve` is killed half-way through a queue."""

import asyncio

import pytest

from flowmill import Flowmill
from flowmill.connectors.brokers import Message
from flowmill.core.run import State
from flowmill.stores.runs import RunFilter
from tests.support.brokers import IMPATIENCE, KINDS, ended, eventually, listening, subscribed
from tests.support.definitions import write
from tests.support.server import serve_command


def impatience_of(kind, folder):
    """The environment in which a server, too, asks this broker to give up on it soon."""
    names = {name.rpartition(".")[::2]: value for name, value in IMPATIENCE.items() if f".{kind}." in name}
    lines = (f"import {module}; {module}.{name} = {value}\n" for (module, name), value in names.items())
    (folder / "sitecustomize.py").write_text("".join(lines))
    return {"PYTHONPATH": str(folder)}


@pytest.mark.parametrize(
    ("queue", "count"), [(kind, {"redis": 10_000, "sqs": 100}.get(kind, 300)) for kind in KINDS], indirect=["queue"]
)
async def test_after_kill_9_no_message_is_lost_and_none_has_run_twice(tmp_path, queue, count):
    write(tmp_path, queue.listener())
    # With little room, so that a short queue too is taken in many turns.
    environ = {} if count > 300 else {"FLOWMILL_MAX_RUNS": "5", "FLOWMILL_MAX_QUEUED": "2"}
    async with Flowmill(tmp_path / ".flowmill", environ={}) as mill:
        await subscribed(mill, queue)
        messages = [Message.of({"n": n}, f"id-{n}") for n in range(count)]
        await queue.put(mill, *messages[:-10])
        with serve_command(tmp_path, environ | impatience_of(queue.kind, tmp_path)):
            async with asyncio.timeout(60):
                while not await mill.runs.find(RunFilter(), 1, count // 2):
                    await asyncio.sleep(0.002)
        await queue.put(mill, *messages[-10:])  # these come while no server is there
        async with listening(mill):
            await eventually(lambda: mill.runs.find(RunFilter(state=State.SUCCESS), 1, count - 1), 100)
        assert sorted(run.outputs["n"] for run in await ended(mill, count)) == list(range(count))
