"""Whether a failed call is made again, and after how long."""

import random
import time

import httpx

from flowmill.client.calls import Call
from flowmill.client.errors import error_in
from flowmill.core.problem import Unavailable

BUSY = (429, 503)
NO_SERVER = (502, 504)
LONGEST_PAUSE = 30.0
FIRST_PAUSE = 0.05
STEADY = 15.0
"""A try that lasted this many seconds had found the server working, so what ends it is a new trouble."""


class Retries:
    """The tries of one call. Each method gives the seconds to pause before the next, or raises."""

    def __init__(self, call: Call, url: str, retries: int, patience: float) -> None:
        self._call, self._url = call, url
        self._retries, self._patience = retries if call.patient else 0, patience
        self._refusals = 0
        self._lost: float | None = None
        self._tried = time.monotonic()
        self.reached = False
        """Whether the server is known to have been there. A wrong address fails at once."""

    def after_refusal(self, response: httpx.Response) -> float:
        self._forget_old_trouble()
        error = error_in(response, self._url)
        if response.status_code in NO_SERVER and self._call.repeatable and (self.reached or self._call.waits):
            return self._wait_for_return(error)
        self.reached = True
        safe = self._call.repeatable or error.code in ("overloaded", "shutting-down")
        if response.status_code not in BUSY or not safe or self._refusals >= self._retries:
            raise error
        self._refusals += 1
        asked = response.headers.get("retry-after", "")
        seconds = float(asked) if asked.isascii() and asked.isdigit() else 2.0 ** (self._refusals - 1)
        if seconds > LONGEST_PAUSE:
            raise error
        return self._pause(seconds * random.uniform(1, 1.5))  # or all who were refused together return together

    def after_failure(self, failure: Exception) -> float:
        self._forget_old_trouble()
        why = str(failure) or type(failure).__name__
        if _never_connected(failure):
            cause = f"cannot reach a server at {self._url}: {why}"
            error = Unavailable("unreachable", cause, "check the address, and that `flowmill serve` is running there")
            if not self.reached:
                raise error from None
            return self._wait_for_return(error)
        self.reached = True
        silent = isinstance(failure, httpx.TimeoutException)
        if silent and self._call.waits and self._call.repeatable:
            return self._pause(0)
        fix = "try again" if self._call.repeatable else "see whether the request took effect before you repeat it"
        error = Unavailable("no-answer", f"the server at {self._url} did not finish its answer: {why}", fix)
        if silent or not self._call.repeatable:
            raise error from None
        return self._wait_for_return(error)

    def _wait_for_return(self, error: Exception) -> float:
        now = time.monotonic()
        self._lost = self._lost or now
        if now - self._lost >= self._patience:
            raise error from None
        return self._pause(min(max((now - self._lost) / 2, FIRST_PAUSE), 2))

    def _forget_old_trouble(self) -> None:
        if self._call.waits and time.monotonic() - self._tried > STEADY:
            self._refusals, self._lost = 0, None

    def _pause(self, seconds: float) -> float:
        self._tried = time.monotonic() + seconds
        return seconds


def _never_connected(failure: Exception) -> bool:
    if (cause := failure.__cause__) and type(cause).__module__.startswith("aiohttp"):
        from aiohttp import ClientConnectorError, ConnectionTimeoutError

        # httpx-aiohttp also calls it a ConnectError when the line drops after the request was sent.
        return isinstance(cause, ClientConnectorError | ConnectionTimeoutError)
    return isinstance(failure, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
