"""Keeps script processes for reuse, and lends each the folder of the run that it works for."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from flowmill.connectors.call import timed_out
from flowmill.connectors.environments import Environments, variables
from flowmill.connectors.pyscript.process import Process
from flowmill.connectors.pyscript.script import Script
from flowmill.core.caller import Caller
from flowmill.core.codec import Values, encode
from flowmill.core.problem import FlowmillError, Position
from flowmill.core.settings import Settings


class Pool:
    """A process serves one script for life, so no script meets what another left in its globals or variables."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._size = max(1, settings.script_processes)
        self._slots = asyncio.Semaphore(self._size)
        self._environments = Environments(settings)
        self._idle: list[Process] = []  # longest unused first
        self._busy: set[Process] = set()
        self._folder_users: Counter[Path] = Counter()

    async def call(self, script: Script, request: Values, caller: Caller) -> Any:
        """The script's `data`. Installing packages and waiting for a free process do not count against the timeout."""
        try:
            environment = await self._environments.prepare(script.packages, caller)
            async with self._slots:
                with self._folder(caller) as folder:
                    reply = await self._ask(script, environment, encode([str(folder), request]), caller)
        except TimeoutError:
            raise timed_out(self._settings) from None
        except OSError as error:
            fix = "check free disk space and memory, and that the home folder is writable"
            raise FlowmillError("script-not-started", f"the script could not be started: {error}", fix) from None
        if "data" in reply:
            return reply["data"]
        at = Position(script.filename, reply["line"]) if reply["line"] else None
        raise FlowmillError(reply["code"], reply["cause"], reply["fix"], at)

    async def close(self) -> None:
        processes, self._idle = [*self._idle, *self._busy], []
        await asyncio.gather(*(process.stop() for process in processes))

    async def _ask(self, script: Script, environment: Path, message: bytes, caller: Caller) -> Values:
        process = self._take_idle(script)
        spare = None
        if process is None:
            process = Process(script, environment, variables(self._settings, environment), self._settings)
            if len(self._idle) + len(self._busy) >= self._size:
                spare = self._idle.pop(0)
        self._busy.add(process)
        try:
            if spare:
                await spare.stop()
            async with asyncio.timeout(self._settings.connector_timeout):
                reply = await process.ask(message, caller)
        except BaseException:
            await process.stop()
            raise
        finally:
            self._busy.remove(process)
        self._idle.append(process)
        return reply

    def _take_idle(self, script: Script) -> Process | None:
        for process in reversed(self._idle):
            if process.script == script and process.is_alive():
                self._idle.remove(process)
                return process
        return None

    @contextmanager
    def _folder(self, caller: Caller) -> Iterator[Path]:
        try:
            folder = caller.folder().absolute()
        except FlowmillError:  # outside a run, nothing is kept
            from tempfile import TemporaryDirectory

            with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
                yield Path(scratch)
            return
        self._folder_users[folder] += 1
        try:
            yield folder
        finally:
            self._folder_users[folder] -= 1
            if not self._folder_users[folder]:
                del self._folder_users[folder]
                with suppress(OSError):  # it goes only if it is empty
                    folder.rmdir()
