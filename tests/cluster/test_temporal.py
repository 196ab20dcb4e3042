"""What the connection makes of the SDK's failures."""

import asyncio

import pytest

from flowmill.cli.process import until_stopped
from flowmill.cluster.temporal import Temporal
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings


class TurnedAway:
    """As the SDK's worker does when a poll is refused for good: it says so, and then never finishes shutting down."""

    def __init__(self, client, on_fatal_error, **options):
        self._tell = on_fatal_error

    async def run(self):
        await self._tell(RuntimeError('Poll failure: Status { message: "Request unauthorized." }'))
        await self.shutdown()

    async def shutdown(self):
        await asyncio.Future()


def temporal(home, **environ):
    return Temporal(Settings(home, None, environ, temporal="127.0.0.1:7233", store="mongodb://unused/flowmill"))


@pytest.mark.parametrize("wait", [until_stopped, asyncio.Future])
async def test_a_worker_that_is_turned_away_drains_and_ends_its_process(tmp_path, monkeypatch, wait):
    monkeypatch.setattr("flowmill.cluster.temporal.Worker", TurnedAway)
    monkeypatch.setattr("flowmill.cluster.temporal.LAST_WORDS", 0)
    monkeypatch.setattr(Temporal, "client", lambda _: asyncio.sleep(0))
    drained = []

    async def drain():
        drained.append(await asyncio.sleep(0))

    with pytest.raises(FlowmillError, match="no more work: Request unauthorized"):
        async with temporal(tmp_path).working(None, {"a": 1, "b": 1}, drain):
            await wait()
    assert (len(drained), asyncio.current_task().cancelling()) == (1, 0)


async def test_a_certificate_that_is_missing_is_named(tmp_path):
    with pytest.raises(FlowmillError, match=r"TEMPORAL_\* variables cannot be used.*gone.pem"):
        await temporal(tmp_path, TEMPORAL_TLS_SERVER_CA_CERT_PATH=str(tmp_path / "gone.pem")).client()
