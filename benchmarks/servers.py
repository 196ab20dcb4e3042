"""Chat servers on loopback, and load on them from `wrk`."""

import json
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from benchmarks.harness import HERE, Bench, Failed, Process, Provider, expect, started, workspace
from flowmill.stores.sqlite.runs import SPAN

T = TypeVar("T")

CHAT = "/v1/chat/completions"
REVIEW = "The bread was still warm, and the staff remembered my name."
BODY = {"model": "chat", "messages": [{"role": "user", "content": REVIEW}]}
PEER_KEY = "sk-benchmark-on-loopback"


class Load(NamedTuple):
    requests: int
    seconds: float
    median_ms: float


@dataclass
class Server:
    name: str
    port: int
    key: str = PEER_KEY

    def connect(self, timeout: float = 60) -> "closing[HTTPConnection]":
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=timeout))

    def call(self, connection: HTTPConnection, path: str, body: object = None) -> Any:
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        connection.request("POST" if body else "GET", path, json.dumps(body).encode() if body else None, headers)
        response = connection.getresponse()
        data = response.read()
        expect(self.name, f"status for {path} ({data[:200]!r})", response.status, 200)
        return json.loads(data)

    def chat(self, times: int = 1) -> None:
        with self.connect() as connection:
            for _ in range(times):
                answer = self.call(connection, CHAT, BODY)["choices"][0]["message"]["content"]
                expect(self.name, "answer", answer.replace("review:\n", ""), f"echo:{REVIEW}")

    def load(self, clients: int, seconds: int, *, mixed: bool = False) -> Load:
        """If `mixed`, every other request is streamed, and each has a text and a thread of its own."""
        if not shutil.which("wrk"):
            raise Failed("wrk is not installed; it is a package of Debian and Homebrew")
        options = ["-t1", f"-c{clients}", f"-d{seconds}s", "--timeout", "30s", "-s", str(HERE / "chat.lua")]
        arguments = [self.key, json.dumps(BODY), *(["mixed"] if mixed else [])]
        output = subprocess.check_output(["wrk", *options, f"http://127.0.0.1:{self.port}{CHAT}", "--", *arguments])
        requests, microseconds, median, errors = json.loads(output.splitlines()[-1])
        expect(self.name, "number of errors", errors, 0)
        return Load(requests, microseconds / 1e6, median / 1e3)


@contextmanager
def flowmill_server(folder: Path, mock: Provider, key: str = "") -> Iterator[tuple[Server, Process]]:
    """`flowmill serve`. Without `key`, it is used with the token that its first start stores and prints."""
    with started([sys.executable, "-m", "flowmill", "serve", "--port", 0], folder, **mock.variables) as process:
        port = wait_for(process, lambda: re.search(r"Serving on \S+:(\d+),", process.said()))[1]
        yield Server("Flowmill", int(port), key or re.findall(r"fm_\w+", process.said())[0]), process


@contextmanager
def peer_server(bench: Bench, name: str, mock: Provider) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with workspace() as folder, started(bench.command(name, port, PEER_KEY), folder, **mock.variables) as process:
        wait_for(process, is_listening)
        yield Server(name, port)


def multiply(folder: Path, total: int, which: str = "true") -> None:
    """Copy the runs for which this SQL holds, with journals and logs, up to `total`. Ids rise, as real ones do."""
    with store_of(folder) as store, store:
        store.execute("PRAGMA synchronous = OFF")
        [(step, count)] = store.execute("SELECT max(number), count(*) FROM runs")
        real = store.execute(f"SELECT count(*) FROM runs WHERE {which}").fetchone()[0]
        store.execute(f"CREATE TEMP TABLE real_runs AS SELECT * FROM runs WHERE {which}")
        copied = "IN (SELECT number FROM real_runs)"
        store.execute(f"CREATE TEMP TABLE real_records AS SELECT * FROM records WHERE key / {SPAN} {copied}")
        store.execute(f"CREATE TEMP TABLE real_logs AS SELECT * FROM logs WHERE run {copied}")
        for _ in range(count, total, real):
            new_id = f"printf('%s%013x', substr((SELECT max(id) FROM runs), 1, 10) || 'f', number + {step})"
            store.execute(f"UPDATE real_runs SET number = number + {step}, id = {new_id}")
            store.execute(f"UPDATE real_records SET key = key + {step * SPAN}")
            store.execute(f"UPDATE real_logs SET line = NULL, run = run + {step}")
            for table in ("runs", "records", "logs"):
                store.execute(f"INSERT INTO {table} SELECT * FROM real_{table}")


def store_of(folder: Path) -> "closing[sqlite3.Connection]":
    return closing(sqlite3.connect(folder / ".flowmill" / "flowmill.db"))


def wait_for(process: Process, ready: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + 180
    while not (result := ready()):
        if process.child.poll() is not None or time.monotonic() > deadline:
            raise process.failure("did not start")
        time.sleep(0.05)
    return result
