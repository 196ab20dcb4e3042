"""Listens on a port, from start-up to the end of the drain."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from ipaddress import ip_address

import uvicorn

from flowmill.app.keeper import Keeper
from flowmill.app.mill import Flowmill
from flowmill.console.door import Door
from flowmill.core.problem import FlowmillError
from flowmill.server.app import create_app
from flowmill.server.metrics import observing

SHORTEST_PUBLIC_KEY = 16


class Listener(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the caller's: runs must drain before connections close."""
        yield


@asynccontextmanager
async def serving(mill: Flowmill, host: str = "127.0.0.1", port: int = 8080) -> AsyncIterator[str]:
    """Serve for the length of the block, and give the URL. Port 0 picks a free one.

    On leaving, new runs are refused and readiness fails, while runs under way get `drain-seconds` to finish.
    """
    with _bind(host, port) as listening:
        address, port = listening.getsockname()[:2]
        _check_key(mill, address)
        app = create_app(mill)
        door = Door(app, mill)
        config = uvicorn.Config(
            door,
            http="httptools",
            ws="wsproto",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=3,
        )
        listener, task = Listener(config), None
        try:
            async with observing(app), Keeper(mill).working():
                task = asyncio.create_task(listener.serve([listening]))
                yield f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        finally:
            listener.should_exit = True
            if task:
                await task
            await door.close()


def _bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listening = socket.create_server((host, port), family=family, backlog=4096)
    except (OSError, OverflowError) as error:
        cause = f"cannot listen on {host}:{port}: {error}"
        raise FlowmillError("cannot-listen", cause, "choose another with --port or --host") from None
    # Connections inherit this. Without it, a body that follows its headers waits 40 ms for an acknowledgement.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


def _check_key(mill: Flowmill, address: str) -> None:
    key = mill.settings.environ.get("FLOWMILL_API_KEY", "").strip()
    if key and len(key) < SHORTEST_PUBLIC_KEY and not ip_address(address).is_loopback:
        cause = f"FLOWMILL_API_KEY has fewer than {SHORTEST_PUBLIC_KEY} characters, and other machines could try it"
        raise FlowmillError("weak-api-key", cause, "make one with `openssl rand -hex 24`")
