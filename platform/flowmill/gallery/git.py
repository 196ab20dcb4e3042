"""Fetches one commit of a git repository as a zip. Nothing is checked out, so nothing in it can run."""

import asyncio
import os
import re
import signal
import socket
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from aiohttp import ThreadedResolver
from yarl import URL

from flowmill.access.network import Network, guarded
from flowmill.core.problem import FlowmillError, NotFound, TooLarge
from flowmill.core.settings import Settings
from flowmill.gallery import archive

TIMEOUT = 120.0

_BRANCH = re.compile(r"\w[\w./+@#-]{0,199}")
_HOST = re.compile(r"[\w.:-]+")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "HTTPS_PROXY", "ALL_PROXY")
_PASSED_ON = (*_PROXIES, "no_proxy", "NO_PROXY", "GIT_SSL_CAINFO", "SSL_CERT_FILE", "SSL_CERT_DIR")
# These outrank the repository's own .gitattributes, which could drop or rewrite files.
_ATTRIBUTES = "* -export-ignore -export-subst -text -ident -filter -working-tree-encoding\n"


class Fetched(NamedTuple):
    url: str
    """Without any user or password."""
    commit: str
    zipped: bytes


async def fetch(address: str, branch: str | None, token: str | None, scratch: Path, settings: Settings) -> Fetched:
    """Works in the empty folder `scratch`. Whether a `file://` URL is allowed is for the caller to judge."""
    url = _parsed(address)
    if branch and not _BRANCH.fullmatch(branch):
        raise FlowmillError("bad-branch", f"{branch!r:.80} cannot name a branch or tag", "write one such as `main`")
    config = {"protocol.allow": "never", f"protocol.{url.scheme}.allow": "always", "core.hooksPath": os.devnull}
    try:
        async with asyncio.timeout(TIMEOUT):
            if url.scheme != "file":
                config |= _credentials(url, token) | await _pinned(url, settings)
                url = url.with_user(None)
            git = _Git(scratch, config, settings.environ)
            chosen = [f"--branch={branch}"] if branch else []
            await git.run("clone", "--quiet", "--bare", "--depth=1", "--template=", *chosen, "--", str(url), "repo")
            (scratch / "repo/info").mkdir(exist_ok=True)
            (scratch / "repo/info/attributes").write_text(_ATTRIBUTES)
            commit = (await git.run("--git-dir=repo", "rev-parse", "--verify", "HEAD")).strip()
            await git.run("--git-dir=repo", "archive", "--format=zip", "-1", "--output=files.zip", commit)
    except TimeoutError:
        cause = f"the repository did not arrive within {TIMEOUT:g} seconds"
        raise FlowmillError("git-timeout", cause, "try again, or install from a zip") from None
    return Fetched(str(url), commit, await asyncio.to_thread((scratch / "files.zip").read_bytes))


def _parsed(address: str) -> URL:
    with suppress(ValueError):
        url = URL(address)
        is_http = url.scheme in ("http", "https") and _HOST.fullmatch(url.raw_host or "")
        if (is_http or url.scheme == "file") and address.isprintable() and not (url.query_string or url.fragment):
            return url
    # The address stays out of the message: it may hold a token.
    fix = "write it as https://host/owner/repository, and give a branch or a token separately"
    raise FlowmillError("bad-git-url", "the address is not a plain HTTP URL of a git repository", fix)


def _credentials(url: URL, token: str | None) -> dict[str, str]:
    if not (secret := (token or "").strip() or url.password or url.user):
        return {}
    user = url.user if url.user and (token or url.password) else "x-access-token"
    return {"http.extraHeader": f"Authorization: Basic {b64encode(f'{user}:{secret}'.encode()).decode()}"}


async def _pinned(url: URL, settings: Settings) -> dict[str, str]:
    """Holds git to the addresses that the guard has passed: it neither resolves the name again nor is redirected."""
    Network(settings).check(url)
    config, host = {"http.followRedirects": "false"}, url.raw_host or ""
    try:
        found = await guarded(ThreadedResolver()).resolve(host, url.port or 0, family=socket.AF_UNSPEC)
    except (OSError, UnicodeError):
        if any(settings.environ.get(name) for name in _PROXIES):
            return config  # the proxy resolves it
        raise FlowmillError("git-failed", f"the host {host!r:.200} is not known", "check the URL") from None
    addresses = ",".join(f"[{each['host']}]" if ":" in each["host"] else each["host"] for each in found)
    return config if ":" in host else config | {"http.curloptResolve": f"{host}:{url.port}:{addresses}"}


class _Git:
    """Runs git without the machine's settings and credentials. Ours go by environment, which `ps` does not show."""

    def __init__(self, scratch: Path, config: Mapping[str, str], environ: Mapping[str, str]) -> None:
        self._scratch = scratch
        self._environ = {name: environ[name] for name in _PASSED_ON if name in environ} | {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(scratch),
            "LC_ALL": "C",
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_CEILING_DIRECTORIES": str(scratch.parent),
            "GIT_ALLOC_LIMIT": f"{archive.MAX_UNPACKED_MEGABYTES}m",
            "GIT_CONFIG_COUNT": str(len(config)),
        }
        for number, (key, value) in enumerate(config.items()):
            self._environ |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}

    async def run(self, *arguments: str) -> str:
        """What it prints. It is stopped as soon as it has written too much."""
        log = self._scratch / "said"
        try:
            with log.open("wb") as said:
                process = await asyncio.create_subprocess_exec(
                    "git",
                    *arguments,
                    cwd=self._scratch,
                    env=self._environ,
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=said,
                    stderr=said,
                    start_new_session=True,
                )
        except FileNotFoundError:
            raise FlowmillError("git-missing", "the `git` program is not installed", "install it") from None
        ended = asyncio.ensure_future(process.wait())
        try:
            while not ended.done():
                await asyncio.wait([ended], timeout=0.05)
                await asyncio.to_thread(self._check_size)
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await ended
        text = await asyncio.to_thread(log.read_text, errors="replace")
        if process.returncode:
            raise _failure(text)
        return text

    def _check_size(self) -> None:
        for folder, _, names in os.walk(self._scratch):
            with suppress(FileNotFoundError):  # git renames files as it goes
                if any(os.path.getsize(f"{folder}/{name}") > archive.MAX_MEGABYTES * 2**20 for name in names):
                    raise _too_large()


def _too_large() -> TooLarge:
    cause = f"the repository's files are over the limit of {archive.MAX_MEGABYTES} MB"
    return TooLarge("archive-too-large", cause, "zip the template's folder, and install that")


def _failure(said: str) -> FlowmillError:
    """In git's words, never the remote's, which could repeat the token."""
    if "over limit" in said:
        return _too_large()
    if "not found in upstream" in said or "Needed a single revision" in said:
        return NotFound("branch-not-found", "the repository has no such branch or tag", "name one that it has")
    if "could not read Username" in said or "Authentication failed" in said or "error: 403" in said:
        cause = "the repository is private or does not exist, and no token that it accepts was given"
        return FlowmillError("git-denied", cause, "check the URL, and give a token that may read it")
    if "error: 30" in said:
        fix = "give its present address, ending in `.git`"
        return FlowmillError("git-redirected", "the repository's address redirects to another", fix)
    reason = next((line for line in said.split("\n") if line.startswith("fatal: ") and "remote" not in line), "")
    cause = f"git could not fetch the repository: {reason.removeprefix('fatal: ')[:300] or 'the host refused'}"
    return FlowmillError("git-failed", cause, "check the URL")
