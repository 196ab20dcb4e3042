"""Runs a program so that nothing it starts outlives it, or us."""

import asyncio
import os
from asyncio.subprocess import DEVNULL
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from flowmill.connectors.prints import Prints, Sieve
from flowmill.core.caller import Caller, Level

MOST_LOGGED = 2**20
"""Bytes of each stream."""
_CLEANUP_SECONDS = 30

# The program tells the watcher its own id before it starts, so there is no moment at which it runs unwatched.
_ANNOUNCE = 'echo $$ >&0; exec "$@" </dev/null'
# The watcher waits for its pipe to close, which we do at the end and the kernel does if we are killed. Programs such
# as `timeout` move to a process group of their own, so where there is a /proc it ends the whole session. That search
# costs more than a short script, so we say "alone" if we saw that the program left nothing behind.
_WATCH = r"""
if read leader; then
  read ended
  kill -9 "-$leader"
  for _ in 1 2 3 4 5 6 7 8; do
    [ "$ended" = alone ] && break
    left=$(grep -lsE "\) [^Z] [0-9]+ [0-9]+ $leader " /proc/[0-9]*/stat)
    [ "$left" ] || break
    for stat in $left; do id=${stat%/stat}; kill -9 "${id#/proc/}"; done
  done
fi
eval "$1"
"""


async def run_watched(
    command: Sequence[str],
    folder: Path,
    variables: Mapping[str, str],
    cleanup: str,
    streams: Sequence[tuple[Level, Sieve]],
    caller: Caller,
) -> int:
    """The exit code, negative for a signal. `cleanup` is shell text that runs afterwards, however it ends.

    `streams` say how to log the standard output and the standard error.
    """
    with ExitStack() as logs, ExitStack() as lifeline:
        with ExitStack() as theirs:
            watched, held = os.pipe()
            theirs.callback(os.close, watched)
            lifeline.callback(os.close, held)
            watcher = await _shell(_WATCH, [cleanup], (watched, DEVNULL, DEVNULL), Path("/"), _with_tools(variables))
        started = [watcher]
        try:
            with ExitStack() as theirs:
                output, errors = (_logged(*stream, caller, logs, theirs) for stream in streams)
                started.append(await _shell(_ANNOUNCE, command, (held, output, errors), folder, variables))
            code = await started[-1].wait()
            with suppress(OSError):
                if not _has_processes(session=started[-1].pid):
                    os.write(held, b"alone\n")
            return code
        finally:
            lifeline.close()
            with suppress(TimeoutError):
                async with asyncio.timeout(_CLEANUP_SECONDS):
                    for process in started:
                        await process.wait()


def _has_processes(session: int) -> bool:
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(ProcessLookupError):
            if os.getsid(int(name)) == session:
                return True
    return False


def _with_tools(variables: Mapping[str, str]) -> dict[str, str]:
    return {**variables, "PATH": f"{variables['PATH']}{os.pathsep}{os.defpath}"}


def _logged(level: Level, sieve: Sieve, caller: Caller, ours: ExitStack, theirs: ExitStack) -> int:
    """The end of a pipe for the child to print to."""
    printed, output = os.pipe()
    ours.callback(os.close, printed)
    theirs.callback(os.close, output)
    prints = Prints(printed, level, MOST_LOGGED, sieve)
    ours.callback(prints.close)
    prints.begin(caller)
    return output


async def _shell(
    text: str, arguments: Sequence[str], streams: tuple[int, int, int], folder: Path, variables: Mapping[str, str]
) -> asyncio.subprocess.Process:
    stdin, stdout, stderr = streams
    return await asyncio.create_subprocess_exec(
        *("/bin/sh", "-c", text, "flowmill", *arguments),
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        cwd=folder,
        env=variables,
        start_new_session=True,
    )
