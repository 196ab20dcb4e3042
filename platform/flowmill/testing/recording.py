"""Real calls, saved beside a test and played back."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from difflib import SequenceMatcher
from pathlib import Path
from textwrap import indent
from typing import Any, ClassVar
from urllib.parse import unquote

from flowmill.access.redaction import MASK, Redactor
from flowmill.core.codec import Values
from flowmill.core.ids import derived_id
from flowmill.core.jsontext import jsonable
from flowmill.core.problem import FlowmillError, refuse_errors
from flowmill.formats.reader import Reader, Slot
from flowmill.formats.workflow.tests import Mock
from flowmill.formats.yaml import MAX_MEGABYTES, load_yaml, read_text
from flowmill.formats.yaml_writer import dump_yaml
from flowmill.tasks.spec import Spec, spec
from flowmill.testing.differences import differences

FOLDER = "recordings"
ROOT_KEY = "recording"
SHORTEST_CREDENTIAL = 8
CREDENTIAL = re.compile(r"(token|secret|password|passwd|(api|access|private|secret).?key(.?id)?|authorization)$", re.I)
_PAIR = re.compile(r"""(?<![\w/-])([\w-]{3,60})[=>](?=([^\s&;<>"']{1,4096}))""")
"""A key and its value in a form, a URL or XML."""


class Mismatch(Exception):
    """Its text is how a request differs from the nearest that was recorded."""


@spec
class Call(Mock):
    task: str
    request: Values


@spec
class Saved(Spec):
    closed: ClassVar = True

    test: str
    now: float
    calls: list[Call]


def recording_path(file: Path, test: str) -> Path:
    """The digest tells apart names that differ only in what a file's name cannot hold."""
    words = "-".join(re.findall(r"[a-z0-9]+", test.lower()))[:60]
    return file.parent / FOLDER / file.stem / f"{words}-{derived_id(test)[:4]}.yml"


class Recording:
    """Secrets are masked in what is saved, and in each request before it is compared with that."""

    def __init__(self, path: Path, *, is_being_made: bool) -> None:
        self.path, self.is_being_made = path, is_being_made
        self.redactor: Redactor
        self.made: list[Values] = []
        self.saved = 0
        self.now: float | None = None
        self._left: defaultdict[str, defaultdict[str, deque[Call]]] = defaultdict(lambda: defaultdict(deque))
        if not is_being_made and path.exists():
            saved = _read(path)
            self.now = saved.now
            for call in saved.calls:
                self._left[call.task][_key(call.request)].append(call)

    @property
    def unused(self) -> list[Call]:
        return [call for requests in self._left.values() for calls in requests.values() for call in calls]

    @property
    def has_errors(self) -> bool:
        return any("error" in entry for entry in self.made)

    def replay(self, task: str, request: Values) -> Mock | None:
        """None if no call of this task was recorded. Equal requests get their replies in the order recorded."""
        if task not in self._left:
            return None
        self.guard(request)
        request = self._masked(request)
        key, recorded = _key(request), self._left[task]
        alike = (calls for each, calls in recorded.items() if calls and _hides(each, key))
        if calls := recorded.get(key) or next(alike, None):
            return calls.popleft()
        if not (left := [calls[0].request for calls in recorded.values() if calls]):
            raise Mismatch("    it is called more often than when it was recorded")
        words = key.split()
        nearest = max(left, key=lambda each: SequenceMatcher(None, _key(each).split(), words).quick_ratio())
        raise Mismatch(indent("\n".join(differences(nearest, request, "recorded", "now")), "    "))

    async def make(self, task: str, request: Values, real: Callable[[], Awaitable[Any]]) -> Mock:
        """The run goes on with what a replay will get."""
        entry: Values = {"task": task, "request": request}
        self.guard(request)
        self.made.append(entry)
        try:
            reply = await real()
        except FlowmillError as error:
            entry |= {"error": error.problem.cause, "code": error.code}
            raise
        mock = reply if isinstance(reply, Mock) else Mock(returns=reply)
        mock.returns = entry["returns"] = jsonable(mock.returns)
        if mock.tool_calls:
            entry["tool-calls"] = [{"name": each.name, "arguments": each.arguments} for each in mock.tool_calls]
        self.guard(entry)
        return mock

    def guard(self, value: Any) -> None:
        """Mask what stands under a key such as `access_token`, wherever else it turns up."""
        if isinstance(value, dict):
            for key, item in value.items():
                self._guard_pair(str(key), item)
                self.guard(item)
        elif isinstance(value, list):
            for item in value:
                self.guard(item)
        elif isinstance(value, str):
            for key, item in _PAIR.findall(value):
                self._guard_pair(key, unquote(item))
            if value.lstrip().startswith(("{", "[")):
                with suppress(ValueError, RecursionError):
                    self.guard(json.loads(value))

    def save(self, test: str, now: float) -> None:
        """A test that made no real call is left with no recording."""
        if not self.made:
            self.path.unlink(missing_ok=True)
            return
        # A call that was cut off, as by a timeout, never answers in a replay either.
        calls = [each if each.keys() & {"returns", "error"} else each | {"after": "365d"} for each in self.made]
        saved = {ROOT_KEY: {"test": test, "now": now, "calls": self._masked(calls)}}
        _check_size(_characters(saved))  # first, since YAML is slow to write
        text = dump_yaml(saved)
        _check_size(len(text.encode(errors="replace")))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_name(f".{self.path.name}")
        day = datetime.now(UTC).date()
        draft.write_text(f"# Made by `flowmill test --record` on {day}.\n{text}", "utf-8", "backslashreplace")
        draft.replace(self.path)
        self.saved = len(calls)

    def _guard_pair(self, key: str, item: Any) -> None:
        if isinstance(item, str) and len(item) >= SHORTEST_CREDENTIAL and CREDENTIAL.search(key):
            self.redactor.guard(item)

    def _masked(self, value: Any) -> Any:
        # Once before bytes become Base64, and once for what only then is text.
        return self.redactor.masked(jsonable(self.redactor.masked(value)))


def _characters(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_characters, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str) else 1


def _check_size(size: int) -> None:
    if size > MAX_MEGABYTES * 2**20:
        cause = f"the recording would be over {MAX_MEGABYTES} MB"
        raise FlowmillError("recording-too-large", cause, "give the largest replies as `files`")


def _key(request: Values) -> str:
    return json.dumps(request, sort_keys=True)


def _hides(recorded: str, key: str) -> bool:
    """Whether they differ only where the recording is masked, since a secret may also have been an ordinary word."""
    return MASK in recorded and bool(re.fullmatch('[^"]*?'.join(map(re.escape, recorded.split(MASK))), key))


def _read(path: Path) -> Saved:
    yaml = load_yaml(read_text(path), str(path))
    reader = Reader(yaml)
    if not isinstance(yaml.value, dict) or ROOT_KEY not in yaml.value:
        raise FlowmillError("bad-recording", f"{path} is not a recording", "delete it, and record again")
    saved: Saved = reader.read(Saved, Slot(yaml.value, ROOT_KEY, "the recording"))
    refuse_errors(reader.problems)
    return saved
