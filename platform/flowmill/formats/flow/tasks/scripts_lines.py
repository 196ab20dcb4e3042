"""The lines `::{...}::`, by which a script hands outputs, metrics and log lines to its task."""

import json
from typing import Any

from flowmill.core.caller import Caller, Level
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.formats.flow.base import FlowScope
from flowmill.formats.flow.dynamic import seconds_of

START, END = b"::{", b"}::"
MOST_ENTRIES = 10_000
"""Metrics and log lines together."""
_LEVELS = {"TRACE", "DEBUG", "INFO", "WARN", "ERROR"}


class Reports(Caller):
    """Takes all that one script says."""

    def __init__(self, scope: FlowScope) -> None:
        super().__init__()
        self.variables: Values = {}
        self.error: FlowmillError | None = None
        self.room = scope.services.settings.max_result_mb * 2**20
        """Bytes that its lines may still take."""
        self._scope = scope
        self._entries = 0

    def log(self, level: Level, message: str) -> None:
        self._scope.log("WARN" if level == "warning" else level.upper(), message)

    def take(self, line: bytes) -> bool:
        """False if it is an ordinary line after all."""
        end = line.rfind(END)
        if end < 0 or line[end + len(END) :].strip():
            return False
        try:
            said = json.loads(str(memoryview(line)[2 : end + 1], errors="replace"))  # a large line is not copied
            outputs = said.get("outputs") or {}
            self.variables.update(outputs.items())
            self.room -= len(line) if outputs else 0
            for metric in filter(self._counted, said.get("metrics") or ()):
                kind, value = str(metric.get("type", "counter")).lower(), metric["value"]
                number = value if isinstance(value, int | float) else seconds_of(value)
                self._scope.metric(str(metric["name"]), number, kind, dict(metric.get("tags") or {}))
            for entry in filter(self._counted, said.get("logs") or ()):
                level = str(entry.get("level")).upper().removesuffix("ING")
                self._scope.log(level if level in _LEVELS else "INFO", str(entry["message"]))
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError, FlowmillError) as error:
            self.log("warning", f"a ::{{...}}:: line is not JSON of outputs, metrics and logs ({type(error).__name__})")
            return False
        return True

    def _counted(self, entry: Any) -> bool:
        self._entries += 1
        if self._entries == MOST_ENTRIES + 1:
            self.log(
                "warning", f"the script reported over {MOST_ENTRIES:,} metrics and log lines; the rest is left out"
            )
        return self._entries <= MOST_ENTRIES


class Sifter:
    """A sieve for one stream. It holds back only a line that may be a report."""

    def __init__(self, reports: Reports) -> None:
        self._reports = reports
        self._held = bytearray()
        self._within_line = False

    def __call__(self, data: bytes) -> bytes:
        if self._reports.error or not (self._held or b":" in data):
            self._within_line = not data.endswith(b"\n")
            return data
        *whole, rest = data.split(b"\n")
        passed = [self._piece(line + b"\n", ends=True) for line in whole]
        return b"".join([*passed, self._piece(rest, ends=not data)])

    def _piece(self, piece: bytes, *, ends: bool) -> bytes:
        if self._within_line:
            self._within_line = not ends
            return piece
        self._held += piece
        may_be_report = START.startswith(self._held[:3])
        if may_be_report and len(self._held) > self._reports.room:
            fix = "write them to one of `outputFiles`, or raise max-result-mb"
            self._reports.error = FlowmillError("result-too-large", "the script's outputs are too large", fix)
        elif may_be_report and not ends:
            return b""
        line, self._held, self._within_line = bytes(self._held), bytearray(), not ends
        return b"" if may_be_report and not self._reports.error and self._reports.take(line) else line
