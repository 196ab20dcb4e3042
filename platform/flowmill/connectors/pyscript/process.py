"""One child process, seen from the parent."""

import asyncio
import os
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

from flowmill.connectors.call import check_size
from flowmill.connectors.prints import Prints
from flowmill.connectors.pyscript.script import Script
from flowmill.core.caller import Caller
from flowmill.core.codec import Values, decode, encode
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings

_CHILD = str(Path(__file__).with_name("child.py"))


class Process:
    """Messages travel on a socket of their own, each after its length, so nothing that is printed can disturb them."""

    def __init__(self, script: Script, environment: Path, variables: dict[str, str], settings: Settings) -> None:
        self.script = script
        self._settings = settings
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._stopped = False
        with ExitStack() as ours, ExitStack() as theirs:
            self._socket, their_socket = socket.socketpair()
            ours.callback(self._hang_up)
            theirs.enter_context(their_socket)
            # We never write to the lifeline. It closes when we die, however that happens, and so ends the child.
            lifeline, our_lifeline = os.pipe()
            ours.callback(os.close, our_lifeline)
            theirs.callback(os.close, lifeline)
            printed, output = os.pipe()
            ours.callback(os.close, printed)
            theirs.callback(os.close, output)
            # -P keeps this folder's modules from shadowing a script's imports.
            self._child = subprocess.Popen(
                [environment / "bin/python", "-P", _CHILD, str(their_socket.fileno()), str(lifeline)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[their_socket.fileno(), lifeline],
                cwd=environment,
                env=variables,
                start_new_session=True,
            )
            self._prints = Prints(printed)
            ours.callback(self._prints.close)
            self._resources = ours.pop_all()

    def is_alive(self) -> bool:
        if not self._stopped and self._child.poll() is not None:
            self._kill()
        return not self._stopped

    async def ask(self, message: bytes, caller: Caller) -> Values:
        """The child's reply. After any exception the process must be stopped."""
        self._prints.begin(caller)
        try:
            if self._streams is None:
                self._streams = await asyncio.open_unix_connection(sock=self._socket, limit=2**20)
                self._streams[1].write(_framed(encode([self.script.filename, self.script.source])))
            reader, writer = self._streams
            writer.write(_framed(message))
            size = int.from_bytes(await reader.readexactly(8))
            check_size(size, self._settings)
            reply: Values = decode(await reader.readexactly(size))
        except (asyncio.IncompleteReadError, ConnectionError):
            raise await self._crash() from None
        finally:
            self._prints.end()
        return reply

    async def stop(self) -> None:
        """End the process and all that it started."""
        self._kill()
        await asyncio.to_thread(self._child.wait)

    def _kill(self) -> None:
        if not self._stopped:
            self._stopped = True
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._resources.close()

    def _hang_up(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
        else:
            self._socket.close()

    async def _crash(self) -> FlowmillError:
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(self._child.wait, 1)
        await self.stop()
        code = self._child.returncode
        how = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"
        fix = "see what it printed in the run's log; a process that is killed has often run out of memory"
        return FlowmillError("script-crashed", f"the script's process ended with {how}", fix)


def _framed(message: bytes) -> bytes:
    return len(message).to_bytes(8) + message
