"""A real server on loopback: in the test's own event loop, or as the `flowmill serve` command."""

import os
import re
import ssl
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

import httpx

from flowmill import Flowmill
from flowmill.server.serving import serving

ADMIN_KEY = "test-admin-key-0123456789"
# Nothing here speaks TLS, and loading the authorities is a third of the work of starting a server.
NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@dataclass
class Served:
    mill: Flowmill
    url: str
    http: httpx.AsyncClient
    """Sends `ADMIN_KEY`."""

    async def token(self, role, *, run_code=False, workflows=None):
        await self.mill.users.save(f"a-{role}", role, run_code=run_code)
        return (await self.mill.users.issue(f"a-{role}", workflows=workflows))[1]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@asynccontextmanager
async def served(folder, environ=None, project=None, **settings):
    environ = {"FLOWMILL_API_KEY": ADMIN_KEY, **(environ or {})}
    async with (
        Flowmill(folder / "home", project, environ, **{"drain_seconds": 0.2, **settings}) as mill,
        serving(mill, port=0) as url,
        httpx.AsyncClient(
            base_url=url, headers=bearer(ADMIN_KEY), timeout=30, trust_env=False, verify=NO_AUTHORITIES
        ) as http,
    ):
        yield Served(mill, url, http)


@contextmanager
def serve_command(project, environ=None):
    """Gives the process, with `url` and `said()`. It is killed at the end if it is still running."""
    log = project / f".serve-{time.monotonic_ns()}.log"
    environ = os.environ | {"FLOWMILL_API_KEY": ADMIN_KEY} | (environ or {})
    command = [sys.executable, "-m", "flowmill", "serve", "--port", "0"]
    with log.open("w") as stderr, subprocess.Popen(command, cwd=project, env=environ, stderr=stderr) as process:
        try:
            while not (ready := re.search(r"Serving on (\S+),", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.02)
            process.url, process.said = ready[1], log.read_text
            yield process
        finally:
            process.kill()
