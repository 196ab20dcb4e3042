"""Runs commands, and then perhaps a script, in a working folder."""

import asyncio
import re
import shlex
import signal
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from shutil import rmtree

from flowmill.connectors import environments
from flowmill.connectors.prints import Sieve
from flowmill.connectors.scripts.docker import NOT_STARTED, Container, Docker
from flowmill.connectors.scripts.folder import Folder
from flowmill.connectors.scripts.languages import SH, Language
from flowmill.connectors.scripts.process import run_watched
from flowmill.core.caller import Caller, Level
from flowmill.core.ids import new_id
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings

MOST_AT_ONCE = 64
MOST_QUOTED = 2000
"""Bytes of standard error that a failure repeats. More is left to the log, since a cut could split a secret."""
VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_SHELLS = {"sh", "bash", "dash", "ash", "ksh", "zsh"}
# PowerShell colours its errors even in a pipe.
_FOR_A_LOG = {"PYTHONUNBUFFERED": "1", "NO_COLOR": "1"}
# `Stop` alone passes over a program that fails, and `-Command` turns its exit code into 1.
_PWSH_FAIL_FAST = (
    "$ErrorActionPreference = 'Stop'; $PSNativeCommandUseErrorActionPreference = $true; "
    "trap { if ($_.FullyQualifiedErrorId -eq 'ProgramExitedWithNonZeroCode') { exit $LASTEXITCODE }; break }"
)
_ASKS_FOR_BASH = re.compile(r"#!.*\bbash\b")
_creating = threading.Lock()


@dataclass(slots=True, kw_only=True)
class Job:
    language: Language
    commands: Sequence[str] = ()
    """Run first, in one shell, so that the script has what they export."""
    source: str | None = None
    through: Path | None = None
    """A file in the language that is run in the source's place, and is given its path."""
    shell: Sequence[str] = SH
    fail_fast: bool = True
    variables: Mapping[str, str] = field(default_factory=dict)
    container: Container | None = None
    output: Sieve = bytes
    errors: Sieve = bytes
    error_level: Level = "info"


class Scripts:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._slots = asyncio.Semaphore(MOST_AT_ONCE)

    @asynccontextmanager
    async def bench(self, folder: Folder, *, shared: bool) -> AsyncIterator["Bench"]:
        """Waits for a turn. A folder that is not `shared` starts empty, and is removed afterwards."""
        async with self._slots:
            bench = Bench(self._settings, folder)
            try:
                await asyncio.to_thread(bench.set_up, shared)
                yield bench
            except OSError as error:
                fix = "check free disk space and memory, and that the home folder is writable"
                raise FlowmillError("script-not-started", f"the script could not be run: {error}", fix) from None
            finally:
                await asyncio.to_thread(rmtree, bench.private if shared else folder.place, ignore_errors=True)


class Bench:
    """Where one job runs."""

    def __init__(self, settings: Settings, folder: Folder) -> None:
        self._settings = settings
        self.folder = folder
        self.private = folder.place / new_id()
        """For files that the job needs besides those of its working folder."""
        self._own = self.private / "launch"
        self._errors = b""

    def set_up(self, shared: bool) -> None:
        self.folder.create(empty=not shared)
        self._own.mkdir(parents=True)

    async def run(self, job: Job, caller: Caller) -> None:
        """Raises unless it exits with 0. Cancelling ends all that it started."""
        docker = None
        if job.container and self._settings.containers_as_processes:
            caller.log("info", f"running as a process, not in {job.container.image}: containers-as-processes is set")
        elif job.container:
            docker = Docker(job.container, self._settings)
        # In the working folder, because most languages look for modules beside the script.
        script = self.folder.path / f"script_{self.private.name[-8:]}{job.language.suffix}"
        command = ["/bin/sh", str(self._own / "launch.sh")]
        # These may hold secrets, so they go even if we are killed.
        cleanup = shlex.join(["rm", "-rf", str(self._own), str(script)])
        try:
            await asyncio.to_thread(self._write, job, script, contained=docker is not None)
            if docker:
                command, variables = docker.running(command, self.folder.path, [self.private]), docker.variables
                cleanup += f"; {shlex.join(docker.removing())}"
            else:
                variables = await asyncio.to_thread(self._host_variables)
            streams: list[tuple[Level, Sieve]] = [("info", job.output), (job.error_level, self._noting(job.errors))]
            code = await run_watched(command, self.folder.path, variables, cleanup, streams, caller)
        finally:
            script.unlink(missing_ok=True)
        if code:
            raise self._failure(code, job, contained=docker is not None)

    @property
    def wrote_errors(self) -> bool:
        return bool(self._errors.strip())

    def _noting(self, sieve: Sieve) -> Sieve:
        def noted(data: bytes) -> bytes:
            data = sieve(data)
            self._errors += data[: MOST_QUOTED + 1 - len(self._errors)]
            return data

        return noted

    def _host_variables(self) -> dict[str, str]:
        # An environment for this folder alone, so that what pip installs reaches neither Flowmill nor other runs.
        python = self.folder.place / "python"
        with _creating:
            if not (python / "bin/pip").exists():
                environments.create(python)
        return environments.variables(self._settings, python) | {"GIT_CEILING_DIRECTORIES": str(self.folder.place)}

    def _write(self, job: Job, script: Path, *, contained: bool) -> None:
        shell, lines = list(job.shell), list(job.commands)
        if tuple(shell) == SH and not contained and _ASKS_FOR_BASH.match(job.source or ""):
            shell[0] = "bash"
        is_posix = PurePath(shell[0]).name in _SHELLS
        if job.source is not None:
            _write_text(script, job.source)
            program = job.language.program
            if program and is_posix:
                lines.append(self._requiring(program[0]))
            words = [*program, *filter(None, [job.through, script])]
            lines.append(
                shlex.join(map(str, words if program else [".", script])) if program or is_posix else job.source
            )
        if job.fail_fast and (is_posix or shell[0] == "pwsh"):
            lines.insert(0, "set -e" if is_posix else _PWSH_FAIL_FAST)
        text = "\n".join(lines)
        if is_posix:  # from a file, so that it shows in no list of processes and may have any length
            _write_text(self._own / "commands.sh", text)
            text = shlex.join([".", str(self._own / "commands.sh")])
        exports = [f"export {assignment(*each)}" for each in {**_FOR_A_LOG, **job.variables}.items()]
        launch = [*exports, self._requiring(shell[0]), f"exec {shlex.join([*shell, text])}"]
        _write_text(self._own / "launch.sh", "\n".join(launch))
        if job.language.suffix == ".js":  # or npm would install into the nearest project above
            (self.folder.path / "node_modules").mkdir(exist_ok=True)
        if contained:  # the image's user is not ours; the folder around these two stays closed
            self.folder.path.chmod(0o777)
            self.private.chmod(0o777)

    def _requiring(self, program: str) -> str:
        """Checked as late as this, since the commands before may install it, and only a container knows its own."""
        name, note = shlex.quote(program), shlex.quote(str(self.private / "missing"))
        return f"command -v {name} >/dev/null || {{ echo {name} >{note}; exit 127; }}"

    def read(self, name: str, most: int) -> bytes | None:
        """Up to `most` bytes of a private file, if the job has left one."""
        path = self.private / name
        if path.is_symlink() or not path.is_file():
            return None
        with path.open("rb") as file:
            return file.read(min(most, path.stat().st_size))

    def _failure(self, code: int, job: Job, *, contained: bool) -> FlowmillError:
        if program := self.read("missing", 200):
            where = f"in the image {job.container.image}" if contained and job.container else "on this machine's PATH"
            cause = f"there is no `{program.decode(errors='replace').strip()}` {where}"
            return FlowmillError("no-interpreter", cause, "install it, or name an image that has it")
        said = self._errors.decode(errors="replace").strip() if len(self._errors) <= MOST_QUOTED else ""
        said = said and f": {said}".replace(f"{self.folder.path}/", "")
        if contained and code == NOT_STARTED:
            fix = "check the image's name, and that `docker info` works for the user that runs Flowmill"
            return FlowmillError("container-not-started", f"Docker could not start the container{said}", fix)
        how = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"
        return ScriptFailed(code, f"the script ended with {how}{said}")


class ScriptFailed(FlowmillError):
    def __init__(self, exit_code: int, cause: str) -> None:
        super().__init__("script-failed", cause, "see what it printed in the run's log")
        self.exit_code = exit_code


def assignment(name: str, value: str) -> str:
    """Shell text that sets a variable to exactly `value`."""
    if not VARIABLE.fullmatch(name):
        raise FlowmillError("bad-variable", f"{name[:200]!r} cannot name a variable", "use letters, digits and _")
    if "\0" in value:
        raise FlowmillError("bad-variable", f"the variable {name} holds a NUL character", "pass it in a file")
    return f"{name}={shlex.quote(value)}"


def _write_text(path: Path, text: str) -> None:
    path.write_text(f"{text}\n", encoding="utf-8", errors="replace")
