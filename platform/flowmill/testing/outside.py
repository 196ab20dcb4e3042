"""Decides every call that would leave the process: a mock, a recording, or the end of the test."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import cache
from textwrap import indent
from typing import Any, NoReturn

from flowmill.core.codec import Values
from flowmill.core.jsontext import jsonable
from flowmill.core.problem import FlowmillError, Position, Problem
from flowmill.formats.workflow.tests import Mock, Test
from flowmill.formats.yaml_writer import dump_yaml
from flowmill.testing.clock import Clock
from flowmill.testing.differences import clipped
from flowmill.testing.mocks import Mocks
from flowmill.testing.places import NOTIFY, Place, here
from flowmill.testing.recording import Mismatch, Recording

Real = Callable[[], Awaitable[Any]]

_SOCKET_EVENTS = frozenset({"socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"})
_OFFLINE: ContextVar["Outside | None"] = ContextVar("offline", default=None)


class Outside:
    def __init__(self, test: Test, clock: Clock, recording: Recording) -> None:
        self.test, self.clock, self.recording = test, clock, recording
        self.mocks = Mocks(test)
        self.calls: list[tuple[Place, Values]] = []
        self.failure: Problem | None = None
        self.stopped = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        _watch_sockets()
        _OFFLINE.set(self)

    def is_mocked(self) -> bool:
        return self.mocks.script_for(here()) is not None

    def note(self, request: Values, place: Place | None = None) -> Values:
        """Count a call of the task at work."""
        place = place or here()
        place.has_called = True
        call: Values = jsonable({"inputs": place.inputs, **request})
        self.calls.append((place, call))
        return call

    async def call(
        self, what: str, request: Values, example: Any, real: Real | None, unrecorded: Values | None = None
    ) -> Mock:
        """What answers `request`. An error is raised. `real` makes the call, and gives what a mock of it would be."""
        place, call = here(), self.note(request | (unrecorded or {}))
        if script := self.mocks.script_for(place):
            if (mock := script.take(call)) is None:
                cause = f"{_who(place)} {what}, and none of its mocks is left for this call:\n{_shown(call)}"
                self.refuse("mocks-used-up", cause, "add one to the list, or write one for all calls", script.at)
        else:
            mock = await self.recorded(what, request, {"mocks": {place.name: example}}, real)
        await self.outcome(mock)
        return mock

    async def outcome(self, mock: Mock) -> Any:
        if mock.after:
            await asyncio.sleep(mock.after)
        if mock.error is not None:
            raise FlowmillError(mock.code, mock.error)
        return mock.returns

    async def recorded(self, what: str, request: Values, missing: Values, real: Real | None) -> Mock:
        """`missing` is what to add to the test if there is no recording."""
        place, recording = here(), self.recording
        if real and recording.is_being_made:
            return await recording.make(place.name, request, lambda: self._really(real))
        try:
            found = recording.replay(place.name, request) if real else None
        except Mismatch as mismatch:
            cause = f"{_who(place)} {what}, and the request no longer matches its recording:\n{mismatch}"
            self.refuse("stale-recording", cause, "if the change is meant, run `flowmill test --record`", place.at)
        if found is None:
            cause = f"{_who(place)} {what}, and nothing stands in for that:\n{_shown(request)}".removesuffix(":\n")
            how = "run `flowmill test --record`, or add to the test" if real else "add to the test"
            self.refuse("unmocked-call", cause, f"{how}:\n{indent(dump_yaml(missing).rstrip(), '    ')}", place.at)
        return found

    def refuse(self, code: str, cause: str, fix: str, at: Position | None = None) -> NoReturn:
        """Ends the test, whatever the workflow makes of the error."""
        self.stop(Problem(code, cause, fix, at or self.test.at))
        raise FlowmillError(code, cause, fix, at)

    def stop(self, problem: Problem) -> None:
        """May be called on any thread."""
        if self.failure is None:
            self.failure = problem
            self._loop.call_soon_threadsafe(self.stopped.set)

    async def _really(self, real: Real) -> Any:
        token = _OFFLINE.set(None)
        try:
            with self.clock.flowing(is_real_call=True):
                return await real()
        finally:
            _OFFLINE.reset(token)


@cache
def _watch_sockets() -> None:
    """For what takes no door of ours, such as a plugin's task."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _SOCKET_EVENTS and (outside := _OFFLINE.get()):
            place = here()
            target = arguments[1] if event in ("socket.connect", "socket.sendto") else arguments[0]
            fix = f"give its result in the test:\n    mocks:\n      {place.name}: {{}}"
            outside.refuse("unmocked-call", f"{_who(place)} connects to {target}", fix, place.at)

    sys.addaudithook(audit)


def _who(place: Place) -> str:
    if place.trail == (NOTIFY,):
        return "`notify`"
    return f"task {'/'.join(place.trail[1:])!r}"


def _shown(request: Values) -> str:
    given = {key: value for key, value in jsonable(request).items() if value not in (None, "", {}, [])}
    return indent(clipped(dump_yaml(given).rstrip()), "    ") if given else ""
