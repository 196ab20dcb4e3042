"""Hands out a test's mocks, call by call."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from flowmill.core.codec import Values
from flowmill.core.jsontext import to_json
from flowmill.core.problem import Position, Problem
from flowmill.formats.workflow.tests import Mock, Test
from flowmill.testing.places import Place, fits


class Script:
    """The mocks under one name. A list's entries serve one call each in turn, but those with `when` any that fit."""

    def __init__(self, name: str, given: Any, test: Test) -> None:
        written = test.written["mocks"]
        self.name, self.at = name, test.locate(written, name)
        self.is_list = isinstance(given, list)
        if self.is_list:
            self.mocks = [_mock(each, test.locate(written[name], index)) for index, each in enumerate(given)]
        else:
            self.mocks = [_mock(given, self.at)]
        self.used: set[Mock] = set()
        self._standing = [mock for mock in self.mocks if mock.when is not None or not self.is_list]
        self._in_turn = deque(mock for mock in self.mocks if mock.when is None and self.is_list)

    def take(self, call: Values) -> Mock | None:
        fitting = [mock for mock in self._standing if mock.when is None or fits(mock.when, call)]
        # Entries with the same `when` take turns, and the last of them stays.
        alike = [mock for mock in fitting if mock.when == fitting[0].when]
        found = next((mock for mock in alike if mock not in self.used), alike[-1] if alike else None)
        if found is None and self._in_turn:
            found = self._in_turn.popleft()
        if found:
            self.used.add(found)
        return found


class Mocks:
    def __init__(self, test: Test) -> None:
        scripts = [Script(name, given, test) for name, given in test.mocks.items()]
        self._scripts = sorted(scripts, key=lambda each: (-each.name.count("["), -each.name.count("/")))

    def script_for(self, place: Place) -> Script | None:
        """That under the most exact name."""
        return next((script for script in self._scripts if place.is_meant_by(script.name)), None)

    def unused(self) -> Iterator[Problem]:
        for script in self._scripts:
            if script.mocks and not script.used:
                cause = f"{script.name!r} is mocked, but was never called"
                yield Problem("unused-mock", cause, "remove the mock, or check what leads to the task", script.at)
                continue
            for mock in script.mocks:
                if mock not in script.used:
                    yield Problem("unused-mock", f"no call of {script.name!r} took this mock", "remove it", mock.at)


def as_text(result: Any) -> str:
    return result if isinstance(result, str) else to_json(result).decode()


def _mock(given: Any, at: Position) -> Mock:
    return given if isinstance(given, Mock) else Mock(returns=given, at=at)
