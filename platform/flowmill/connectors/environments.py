"""The Python environments that scripts run in: one for each list of packages, under the home folder.

Each is a virtual environment that also sees Flowmill's own packages. So common ones such as `requests` need no
install, while pip, whether we run it or a script does, changes nothing outside the environment.
"""

import asyncio
import fcntl
import os
import shlex
import signal
import site
import sys
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path

import msgpack

from flowmill.core.caller import Caller, Progress
from flowmill.core.ids import derived_id
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings

_KEPT = {
    *("HOME", "USER", "LANG", "LANGUAGE", "TZ", "LD_LIBRARY_PATH"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"),
}
_PIP_DESTINATIONS = {"PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER", "PIP_PYTHON"}
_NO_TELEMETRY = {
    **dict.fromkeys(("DO_NOT_TRACK", "HF_HUB_DISABLE_TELEMETRY", "PIP_DISABLE_PIP_VERSION_CHECK"), "1"),
    "POWERSHELL_TELEMETRY_OPTOUT": "1",
    "POWERSHELL_UPDATECHECK": "Off",
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
}


class Environments:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folders: dict[tuple[str, ...], Path] = {}
        self._locks: defaultdict[tuple[str, ...], asyncio.Lock] = defaultdict(asyncio.Lock)

    async def prepare(self, packages: tuple[str, ...], caller: Caller) -> Path:
        """The environment's folder. It is built once, however many calls and processes ask at the same time."""
        if packages not in self._folders:
            async with self._locks[packages]:
                if packages not in self._folders:
                    self._folders[packages] = await self._build(packages, caller)
        return self._folders[packages]

    async def _build(self, packages: tuple[str, ...], caller: Caller) -> Path:
        links = _links_to_our_packages()
        # pip skips what we already have, so an environment is only good while that stays the same.
        ours = [found.name for place in _sites() for found in Path(place).glob("*.dist-info")] if packages else []
        name = derived_id(sys.executable, sys.version, links, *packages, *sorted(ours))
        folder = self._settings.home.absolute() / "environments" / name
        ready = folder / "packages.txt"
        if ready.exists():
            return folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            while not _try_lock(lock.fileno()):
                await asyncio.sleep(0.05)
            if not ready.exists():
                create(folder)
                if packages:
                    await self._install(folder, packages, lock.fileno(), caller)
                ready.write_text("".join(f"{package}\n" for package in packages))
        return folder

    async def _install(self, folder: Path, packages: tuple[str, ...], lock: int, caller: Caller) -> None:
        label = f"installing {', '.join(packages)}"
        caller.log("info", label)
        caller.progress(Progress(label, 0, len(packages)))
        pip = await asyncio.create_subprocess_exec(
            *(str(folder / "bin/python"), "-m", "pip", "install", "--no-input", "--progress-bar=off", "--", *packages),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            cwd=folder,
            env=variables(self._settings, folder, installing=True),
            pass_fds=[lock],  # if we are killed, nobody may rebuild the folder while pip is still writing to it
            start_new_session=True,
            limit=2**24,
        )
        last_lines: deque[str] = deque(maxlen=3)
        try:
            assert pip.stdout
            async for raw in pip.stdout:
                if line := raw.decode(errors="replace").strip():
                    last_lines.append(line)
                    caller.log("debug", line)
            await pip.wait()
        finally:
            if pip.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(pip.pid, signal.SIGKILL)
                await pip.wait()
        if pip.returncode:
            cause = f"{label} failed: {' '.join(last_lines)}"
            raise FlowmillError("install-failed", cause, "check the connector's `packages`, and pip's index settings")
        caller.progress(Progress(label, len(packages), len(packages)))


def clean_variables(settings: Settings) -> dict[str, str]:
    """What programs need to work, and none of the operator's keys."""
    given = settings.environ
    kept = {name: value for name, value in given.items() if name.upper() in _KEPT or name.startswith("LC_")}
    return kept | _NO_TELEMETRY | {"PATH": given.get("PATH", os.defpath)}


def variables(settings: Settings, folder: Path, *, installing: bool = False) -> dict[str, str]:
    """The environment variables of a child that has `folder` as its Python environment."""
    kept = clean_variables(settings)
    for name, value in settings.environ.items():
        # An index URL with a password in it is for our own installs only.
        if name.startswith("PIP_") and name not in _PIP_DESTINATIONS and (installing or "@" not in value):
            kept.setdefault(name, value)
    path = f"{folder / 'bin'}{os.pathsep}{kept['PATH']}"
    return kept | {"PATH": path, "VIRTUAL_ENV": str(folder), "PYTHONUTF8": "1"}


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _sites() -> list[str]:
    return ([site.getusersitepackages()] if site.ENABLE_USER_SITE else []) + site.getsitepackages()


def _links_to_our_packages() -> str:
    """The text of a .pth file. The child's own imports are named too, for installs that rely on PYTHONPATH."""
    places = [*_sites(), str(Path(__file__).parents[2]), str(Path(msgpack.__file__).parents[1])]
    return "".join(f"import site; site.addsitedir({place!a})\n" for place in dict.fromkeys(places))


def create(folder: Path) -> None:
    """A new environment with no packages of its own."""
    import venv

    venv.create(folder, clear=True, symlinks=True)
    (next(folder.glob("lib/*/site-packages")) / "flowmill.pth").write_text(_links_to_our_packages())
    # Without these, a script that runs plain `pip` would find some other environment's on the PATH.
    for name in ("pip", "pip3", f"pip3.{sys.version_info.minor}"):
        command = folder / "bin" / name
        command.write_text(f'#!/bin/sh\nexec {shlex.quote(str(folder / "bin/python"))} -m pip "$@"\n')
        command.chmod(0o755)
