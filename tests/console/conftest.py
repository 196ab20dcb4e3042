"""One server, one browser and one window with a warm cache, for every test that can share them."""

from types import SimpleNamespace

import httpx
import pytest_asyncio

from flowmill import AsyncClient
from tests.support.browser import chromium, signed_in, watched_tab
from tests.support.busy_project import write_project
from tests.support.provider import Provider
from tests.support.server import ADMIN_KEY, bearer, serve_command


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    async with chromium() as browser:
        yield browser


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def site(tmp_path_factory, browser):
    project = tmp_path_factory.mktemp("project")
    write_project(project)
    home = project / ".flowmill"
    with Provider() as provider, serve_command(project, {**provider.environ, "FLOWMILL_HOME": str(home)}) as server:
        url = server.url
        async with (
            httpx.AsyncClient(base_url=f"{url}/api", headers=bearer(ADMIN_KEY), trust_env=False, timeout=60) as api,
            AsyncClient(url, ADMIN_KEY) as client,
            signed_in(browser, url) as window,
        ):
            yield SimpleNamespace(
                url=url, browser=browser, window=window, api=api, client=client, provider=provider, home=home
            )
        assert "Traceback" not in server.said()


@pytest_asyncio.fixture(loop_scope="session")
async def page(site):
    async with watched_tab(site.window, site.url) as page:
        yield page
    # Or its question would stand in the next test's inbox.
    for run in (await site.client.runs.list(state="paused"))["runs"]:
        await site.client.runs.cancel(run["id"])
