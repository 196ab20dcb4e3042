"""In a cluster, a command says when no worker will take its run."""

import asyncio
from argparse import Namespace
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from flowmill.cli import waiting
from flowmill.cli.carriers import Walker, finish
from flowmill.core.problem import Unavailable
from flowmill.stores.handover import Ticket

LINE = "Run abc is waiting for a worker. Start one with `flowmill worker --queue gpu`."


@pytest.mark.parametrize(
    ("pollers", "said"),
    [([], [LINE]), (["a worker"], []), (Unavailable("temporal-unreachable", "it is down", "start it"), [])],
)
async def test_a_queue_that_nobody_polls_is_told_once(monkeypatch, pollers, said):
    monkeypatch.setattr(waiting, "WORKER_PATIENCE", 0)
    cluster = SimpleNamespace(
        handover=SimpleNamespace(ticket=AsyncMock(return_value=Ticket("gpu:short", "abc"))),
        temporal=SimpleNamespace(pollers=AsyncMock(side_effect=[pollers])),
    )
    lines = []
    walker = Mock(Walker, ops=Mock(mill=Mock(cluster=cluster)), display=Mock(note=lines.append))
    walker.finish = lambda _: asyncio.sleep(0.05, "ended")
    assert await finish(Namespace(), walker, {"id": "abc"}) == "ended"
    cluster.temporal.pollers.assert_awaited_once_with("gpu:short")
    assert lines == said
