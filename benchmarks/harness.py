"""Starting contenders and the mock provider, and taking turns."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import SplitResult, urlsplit

from benchmarks import peers

T = TypeVar("T")
Command = Sequence[object]

HERE = Path(__file__).resolve().parent
FLOWMILL = "Flowmill"
ENGINES = ("DBOS", "LangGraph")
PATIENCE = 1800
INHERITED = ("PATH", "HOME", "LANG", "HF_HOME", "HF_HUB_CACHE")


class Failed(Exception):
    """A contender crashed or gave a wrong result, so there is no figure."""


class Missing(Failed):
    """A server or a model that the work needs is not there."""


@dataclass
class Bench:
    repeat: int
    scale: float
    peers: bool
    used: set[str] = field(default_factory=set)
    only: Sequence[str] = ()

    def size(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def python(self, name: str) -> Path:
        """A peer's own interpreter; for any other contender, the one that has Flowmill."""
        if name not in peers.REQUIREMENTS:
            return Path(sys.executable)
        self.used.add(name)
        try:
            return peers.python(name)
        except subprocess.CalledProcessError as error:
            raise Failed(f"{name} could not be installed") from error

    def command(self, name: str, *arguments: object) -> Command:
        return [self.python(name), "-m", f"benchmarks.contenders.with_{name.lower()}", *arguments]

    def turns(
        self, once: Callable[[str], T], others: Sequence[str], ours: Sequence[str] = (FLOWMILL,)
    ) -> dict[str, list[T]]:
        """Call `once` for each contender in turn, so that a machine's slow spells fall on all of them."""
        results: dict[str, list[T]] = {name: [] for name in (*ours, *(others if self.peers else ()))}
        for turn in range(1, self.repeat + 1):
            for name, own in results.items():
                print(f"  {turn}/{self.repeat} {name}", file=sys.stderr)
                own.append(once(name))
        return results


def service(name: str, scheme: str = "") -> SplitResult:
    """The address of a server of .ci/services."""
    if not (url := os.environ.get(f"FLOWMILL_TEST_{(scheme or name).upper()}_URL")):
        raise Missing(f'it needs `eval "$(.ci/services up {name})"`')
    return urlsplit(url)


@contextmanager
def workspace() -> Iterator[Path]:
    """A Flowmill project with no state yet. It is not in /tmp, which may be memory, where a sync costs nothing."""
    peers.FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="state-", dir=peers.FOLDER) as name:
        shutil.copytree(HERE / "workflows", name, dirs_exist_ok=True)
        (Path(name) / ".flowmill").mkdir()
        yield Path(name)


@dataclass
class Process:
    child: "subprocess.Popen[bytes]"
    stdout: IO[bytes]
    stderr: IO[bytes]

    def result(self, start: bytes = b"") -> Any:
        """Wait for the end, and parse the output, of which `start` was already read."""
        try:
            output, _ = self.child.communicate(timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            raise self.failure(f"took over {PATIENCE} s") from None
        if self.child.returncode:
            raise self.failure(f"exited with {self.child.returncode}")
        return json.loads(start + output)

    def said(self) -> str:
        """Its standard error so far."""
        return os.pread(self.stderr.fileno(), 2**24, 0).decode(errors="replace")

    def failure(self, what: str) -> Failed:
        return Failed(f"{self.child.args!r} {what}\n{self.said()[-3000:]}")


@contextmanager
def started(command: Command, folder: Path, **variables: str) -> Iterator[Process]:
    """Run a command in `folder`, and kill it on leaving. It sees none of the caller's keys, proxies or settings."""
    environ = {name: os.environ[name] for name in INHERITED if name in os.environ}
    environ |= {"PYTHONPATH": str(HERE.parent), "TMPDIR": str(folder), **peers.NO_TELEMETRY, **variables}
    words = [str(word) for word in command]
    with (
        tempfile.TemporaryFile() as stderr,
        subprocess.Popen(words, bufsize=0, cwd=folder, env=environ, stdout=subprocess.PIPE, stderr=stderr) as child,
    ):
        assert child.stdout
        try:
            yield Process(child, child.stdout, stderr)
        finally:
            child.kill()


def run(command: Command, **variables: str) -> Any:
    """What a command prints when it starts with no state."""
    with workspace() as folder, started(command, folder, **variables) as process:
        return process.result()


def expect(name: str, what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Failed(f"{name} has the wrong {what}: {found!r:.300}, not {wanted!r:.300}")


@dataclass
class Provider:
    port: int

    @property
    def variables(self) -> dict[str, str]:
        return {"OPENAI_BASE_URL": f"http://127.0.0.1:{self.port}/v1", "OPENAI_API_KEY": "mock"}

    def stats(self) -> Any:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request("GET", "/stats")
            return json.load(connection.getresponse())


@contextmanager
def provider(*options: object) -> Iterator[Provider]:
    """A new mock provider on a free port. For `options`, see mock_provider.py."""
    with started([sys.executable, "-m", "benchmarks.mock_provider", *options], HERE) as process:
        if not (port := process.stdout.readline()):
            raise process.failure("did not start")
        yield Provider(int(port))
