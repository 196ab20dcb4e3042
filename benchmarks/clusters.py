"""A cluster of real processes on loopback, with a MongoDB and a Temporal of its own. For Linux."""

import os
import random
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from pymongo import MongoClient

from benchmarks.harness import HERE, Failed, Process, started
from benchmarks.servers import Server, wait_for

SERVICES = HERE.parent / ".ci" / "services"
NAMES = ("mongo", "temporal")
DIES_WITH_US = ("setpriv", "--pdeathsig", "KILL")


class Services:
    def __init__(self) -> None:
        self.environ = os.environ | {"SERVICES_PORT": str(_free_base())}
        self.addresses: dict[str, str] = {}

    def up(self, *names: str) -> None:
        self.addresses |= dict(re.findall(r"FLOWMILL_TEST_([A-Z]+)_\w+=(\S+)", self._do("up", *names)))

    def stop(self, name: str) -> None:
        """It keeps its data."""
        self._do("stop", name)

    def _do(self, *words: str) -> str:
        done = subprocess.run([SERVICES, *words], env=self.environ, capture_output=True, text=True)
        if done.returncode:
            raise Failed(done.stderr)
        return done.stdout


@contextmanager
def own_services() -> Iterator[Services]:
    services = Services()
    # It takes them down once its input closes, and so also if this process is killed.
    janitor = ["sh", "-c", 'read -r _; exec "$0" down "$@"', str(SERVICES), *NAMES]
    with subprocess.Popen(janitor, stdin=subprocess.PIPE, env=services.environ, start_new_session=True):
        services.up(*NAMES)
        yield services


class Cluster(ExitStack):
    """Its processes share a project's folder, and are killed on leaving."""

    def __init__(self, services: Services, folder: Path, **variables: str) -> None:
        super().__init__()
        name, mongo = f"cluster_{os.urandom(6).hex()}", services.addresses["MONGO"]
        self.folder = folder
        self.database = self.enter_context(MongoClient[dict[str, Any]](mongo))[name]
        self.variables = variables | {
            "FLOWMILL_STORE": f"{mongo}/{name}",
            "FLOWMILL_TEMPORAL": services.addresses["TEMPORAL"],
            "FLOWMILL_VAULT_KEY": os.urandom(20).hex(),
        }
        self._token = ""

    def server(self) -> tuple[Server, Process]:
        process = self._start("serve", "--port", 0)
        port = wait_for(process, lambda: re.search(r"Serving on \S+:(\d+),", process.said()))[1]
        self._token = self._token or re.findall(r"fm_\w+", process.said())[0]
        return Server("Flowmill", int(port), self._token), process

    def workers(self, *each_with: dict[str, str]) -> list[Process]:
        """One for each set of variables."""
        processes = [self._start("worker", **variables) for variables in each_with]
        for process in processes:
            _await_worker(process)
        return processes

    def _start(self, *words: object, **variables: str) -> Process:
        command = [*DIES_WITH_US, sys.executable, "-m", "flowmill", *words]
        return self.enter_context(started(command, self.folder, **self.variables | variables))


def _await_worker(process: Process) -> None:
    wait_for(process, lambda: "Working on" in process.said())


def _free_base() -> int:
    """Below the ports that the system hands out, so that none is taken while its server restarts."""
    while True:
        base = random.randrange(20_000, 30_000, 100)
        with suppress(OSError), ExitStack() as ports:
            for port in range(base, base + 100):
                ports.enter_context(socket.create_server(("127.0.0.1", port)))
            return base
