"""One open page, and the person looking at it."""

import time
from collections.abc import Awaitable, Callable

from nicegui import app, ui
from starlette.requests import HTTPConnection

from flowmill.access.rights import Actor
from flowmill.app.operations import Operations
from flowmill.console.signing import session_of

MOST_BUSY = 0.05
"""The share of the time that keeping a page up to date may take."""
LONGEST_PAUSE = 10.0


async def operations_for(request: HTTPConnection) -> Operations:
    """For a route that is not a page, such as a download."""
    return Operations(app.state.mill, await app.state.sessions.actor(session_of(request)))


class Visit:
    def __init__(self, request: HTTPConnection, actor: Actor) -> None:
        self._request = request
        self.actor = actor
        """As of the page's opening. It decides what to offer; the operations decide what is allowed."""

    async def ops(self) -> Operations:
        """Ask anew for each action, so that a revoked token or a lowered role counts on a page that is open."""
        return await operations_for(self._request)

    def every(self, seconds: float, refresh: Callable[[], Awaitable[object]]) -> ui.timer:
        """While the page is open. It stops at the first failure, which is shown once.

        A slow page, or one on a busy server, is refreshed less often.
        """

        async def tick() -> None:
            began = time.monotonic()
            try:
                await refresh()
            except Exception:
                timer.cancel()
                raise
            timer.interval = max(seconds, min((time.monotonic() - began) / MOST_BUSY, LONGEST_PAUSE))

        timer = ui.timer(seconds, tick, immediate=False)
        return timer
