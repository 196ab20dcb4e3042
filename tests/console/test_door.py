"""Who gets into the console, and what they can do there."""

import asyncio
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import AsyncExitStack, closing
from types import SimpleNamespace
from urllib.parse import parse_qsl, quote, urlsplit

import httpx
import pytest
import pytest_asyncio
import yaml
from aiohttp import ClientSession, WSServerHandshakeError, web
from playwright.async_api import expect

from tests.support.browser import live, visiting
from tests.support.by_hand import PageByHand
from tests.support.definitions import compute, task, workflow, write
from tests.support.server import ADMIN_KEY, bearer, serve_command

pytestmark = pytest.mark.asyncio(loop_scope="session")

SOCKET = "/console/_nicegui_ws/socket.io/?EIO=4&transport=websocket"
PLAIN = workflow("plain", compute("one", {"n": "1"}), inputs={"messages": "$.get('messages')"})


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def site(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with serve_command(tmp_path_factory.mktemp("project"), {"FLOWMILL_HOME": str(home)}) as server:
        headers = bearer(ADMIN_KEY)
        async with httpx.AsyncClient(base_url=f"{server.url}/api", headers=headers, trust_env=False, timeout=60) as api:
            await api.post("/tokens", json={})  # so that there is an admin besides those of the tests
            yield SimpleNamespace(url=server.url, api=api, home=home)


async def token_of(site, name, role, **limits):
    await site.api.put(f"/users/{name}", json={"role": role})
    return (await site.api.post("/tokens", json={"user": name, **limits})).json()


def stranger(site):
    return httpx.AsyncClient(base_url=site.url, trust_env=False, timeout=60)


def stored(site):
    """All but the audit log, which notes refusals, and the tokens, of which everyone manages their own."""
    with closing(sqlite3.connect(site.home / "flowmill.db")) as db:
        return {line for line in db.iterdump() if not re.match(r"""INSERT INTO "(audit|deeds)|.*\('tokens',""", line)}


async def test_signing_in_leads_to_the_page_asked_for_and_signing_out_ends_the_session(browser, site):
    async with visiting(browser, site.url, None) as page:
        await page.goto("kv?namespace=a.b")
        await page.get_by_label("Token").fill("fm_wrong")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_contain_text("token")
        await page.get_by_label("Token").fill(f" {ADMIN_KEY} ")
        await page.keyboard.press("Enter")
        await page.wait_for_url("**/console/kv?namespace=a.b")
        [cookie] = await page.context.cookies()
        assert (cookie["httpOnly"], cookie["sameSite"], cookie["path"]) == (True, "Lax", "/console")

        await live(page)
        await page.get_by_role("button", name="Sign out").click()
        await page.wait_for_url("**/sign-in*")
    async with stranger(site) as http:
        answer = await http.get("/console/kv", headers={"cookie": f"{cookie['name']}={cookie['value']}"})
        assert answer.headers["location"].startswith("/console/sign-in")


@pytest.mark.parametrize("wanted", ["//example.com/", "https://example.com/console/", "/api/me", "/console/../api"])
async def test_next_leads_only_into_the_console(site, wanted):
    async with stranger(site) as http:
        answer = await http.post(f"/console/sign-in?next={quote(wanted)}", data={"token": ADMIN_KEY})
    assert answer.headers["location"] == "/console/"


async def test_a_token_that_is_limited_to_workflows_cannot_sign_in(site):
    token = await token_of(site, "outsider", "runner", workflows=["plain"])
    async with stranger(site) as http:
        answer = await http.post("/console/sign-in", data={"token": token["secret"]})
        assert ("can only run plain" in answer.text, len(http.cookies)) == (True, 0)


async def test_a_line_number_of_any_size_opens_the_editor(site):
    async with stranger(site) as http:
        await http.post("/console/sign-in", data={"token": ADMIN_KEY})
        assert (await http.get(f"/console/definitions/workflow?name=flowmill-batch&line={10**25}")).status_code == 200


async def test_the_api_ignores_the_cookie(site):
    async with stranger(site) as http:
        cookie = (await http.post("/console/sign-in", data={"token": ADMIN_KEY})).headers["set-cookie"].split(";")[0]
        http.cookies.clear()
        statuses = [
            (await http.get(path, headers={"cookie": cookie})).status_code for path in ("/console/kv", "/api/me")
        ]
    assert statuses == [200, 401]


async def test_a_revoked_token_ends_its_open_pages_whether_used_or_idle(browser, site):
    token = await token_of(site, "leaver", "editor")
    async with visiting(browser, site.url, token["secret"]) as page:
        idle = await page.context.new_page()
        await live(idle, "kv")
        await live(page, "secrets?name=LATE")
        await page.get_by_label("Value").fill("too late")
        await site.api.delete(f"/tokens/{token['id']}")
        await page.keyboard.press("Enter")
        for each in (page, idle):
            await each.wait_for_url("**/sign-in*")
    assert "LATE" not in (await site.api.get("/secrets")).text


async def test_another_origin_can_do_nothing_with_the_cookie(browser, site):
    async def blank(request):
        return web.Response(text="<body>", content_type="text/html")

    runner = web.ServerRunner(web.Server(blank))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    other = f"http://127.0.0.1:{runner.addresses[0][1]}"
    opens = """(url) => new Promise((done) => {
        const socket = new WebSocket(url); socket.onopen = () => done(true); socket.onerror = () => done(false); })"""
    posts = """(action) => document.body.appendChild(
        Object.assign(document.createElement("form"), {action, method: "post"})).submit()"""
    socket = site.url.replace("http", "ws") + SOCKET
    context = await browser.new_context()  # not `visiting`, since refusals are logged as errors
    try:
        await context.request.post(f"{site.url}/console/sign-in", form={"token": ADMIN_KEY}, max_redirects=0)
        page = await context.new_page()
        await page.goto(other)
        assert not await page.evaluate(opens, socket)
        polling = SOCKET.replace("websocket", "polling")
        for method, path in [("GET", "/console/users"), ("GET", polling), ("POST", "/console/sign-out")]:
            async with page.expect_response(site.url + path) as answer:
                sending = "([url, method]) => void fetch(url, {method, mode: 'no-cors', credentials: 'include'})"
                await page.evaluate(sending, [site.url + path, method])
            assert (await answer.value).status == 403
        async with page.expect_navigation() as answer:
            await page.evaluate(posts, f"{site.url}/console/sign-out")
        assert (await answer.value).status == 403

        await page.goto(other)
        async with page.expect_navigation():
            await page.evaluate("(url) => void (location = url)", f"{site.url}/console/users")
        await expect(page.get_by_role("heading", name="Users", level=1)).to_be_visible()
        assert await page.evaluate(opens, socket)
    finally:
        await context.close()
        await runner.cleanup()


async def test_a_browser_without_fetch_metadata_is_judged_by_its_origin(site):
    async with stranger(site) as http:
        await http.post("/console/sign-in", data={"token": ADMIN_KEY})
        for origin, status in {"http://127.0.0.1:1": 403, "null": 403, "http://[": 403, site.url: 303}.items():
            assert (await http.post("/console/sign-out", headers={"origin": origin})).status_code == status


@pytest.mark.parametrize("path", [SOCKET, "/console/sign-in"])
async def test_a_stranger_gets_no_socket(site, path):
    async with ClientSession() as http:
        with pytest.raises(WSServerHandshakeError) as refusal:
            await http.ws_connect(site.url + path)
    assert refusal.value.status == 403


async def seed(api):
    """One of everything that has a page."""
    asks = workflow("asks", task("wait", "approve", config={"resume": {"type": "object"}}))
    fails = workflow("fails", compute("one", {"n": "1 / 0"}), jobs=[{"name": "yearly", "cron": "0 0 1 1 *"}])
    sent = [await api.post("/definitions", json={"source": yaml.dump(each)}) for each in (PLAIN, asks, fails)]
    sent += [
        await api.post("/templates", json={"source": "knowledge-base"}),
        await api.put("/secrets/KEPT", json={"value": "a kept value"}),
        await api.put("/kv/shop/count", json={"value": 1}),
        await api.post("/runs", json={"name": "fails"}),
        await api.post("/batches", json={"batch": {"from": [{"n": 1}], "workflow": "fails"}}),
        await api.post("/runs", json={"name": "asks", "wait": False}),
    ]
    assert [each.text for each in sent if not each.is_success] == []
    runs = [f"/console/runs/{each.json()['id']}" for each in sent[-3:]]
    return [*runs, "/console/runs/new?kind=workflow&name=plain", "/console/definitions/workflow?name=plain"]


def shape_of(link):
    """Links of one shape lead to the same page with other data."""
    parts = urlsplit(link)
    return re.sub(r"[0-9a-f]{24}", "ID", parts.path), dict(parse_qsl(parts.query)).get("tab")


async def test_a_viewer_changes_nothing_even_with_the_events_of_an_admins_pages(site):
    """Each page is opened by an admin, who is then made a viewer. So it has every control that a viewer could find."""
    links = ["/console/", *await seed(site.api)]
    seen, pages = set(map(shape_of, links)), {}
    async with stranger(site) as http, AsyncExitStack() as opened:
        await http.post("/console/sign-in", data={"token": (await token_of(site, "demoted", "admin"))["secret"]})
        for link in links:
            answer = (await http.get(link)).raise_for_status()
            if not answer.headers["content-type"].startswith("text/html"):
                continue  # a download
            page = pages[link] = await PageByHand().open(http, answer.text)
            opened.push_async_callback(page.close)
            for found in page.links():
                if shape_of(found) not in seen:
                    seen.add(shape_of(found))
                    links.append(found)
        await site.api.put("/users/demoted", json={"role": "viewer"})
        before = stored(site)
        last = pages.pop("/console/users")  # since it revokes the token
        sent = sum(await asyncio.gather(*(page.send_everything() for page in pages.values())))
        sent += await last.send_everything()
    assert stored(site) ^ before == set()
    deeds = (await site.api.get("/audit", params={"user": "demoted", "limit": 500})).json()["deeds"]
    assert {deed["action"] for deed in deeds if not deed["error"]} <= {"token.issue", "token.revoke"}
    assert {deed["action"] for deed in deeds if deed["error"]} >= {"secret.delete", "kv.delete", "template.uninstall"}
    assert sent > 100


async def test_a_first_start_signs_in_once_leaves_the_project_alone_and_stops_cleanly(browser, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    environ = {"FLOWMILL_API_KEY": "", "FLOWMILL_HOME": str(tmp_path / "home"), "PYTHONPROFILEIMPORTTIME": "1"}
    with serve_command(project, environ) as server:
        [link] = re.findall(r"http\S+code=\w+", server.said())
        async with httpx.AsyncClient(trust_env=False) as http:
            assert "Sign in" in (await http.get(server.url, follow_redirects=True)).text
            assert ("flowmill.console.door" in server.said(), "nicegui" in server.said()) == (True, False)
            context = await browser.new_context()
            page = await context.new_page()
            await live(page, link)
            assert "The link was used" in (await http.get(link)).text
        await live(page, f"{server.url}/console/templates")
        await page.get_by_role("button", name="Preview Knowledge base").click()
        await expect(page.get_by_role("dialog")).to_be_visible()

        server.send_signal(signal.SIGTERM)
        assert await asyncio.to_thread(server.wait, 30) == 0
        await context.close()
        assert not re.findall(r"^(?!import time).*(?:Traceback|ERROR|WARNING|Warning).*", server.said(), re.M)
    assert [path.name for path in project.iterdir() if not path.name.startswith(".serve-")] == []


async def test_a_run_from_the_command_line_imports_no_console(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "flowmill", "run", write(tmp_path, PLAIN)]
    imported = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert ("flowmill.engine" in imported, "nicegui" in imported, "flowmill.console" in imported) == (
        True,
        False,
        False,
    )
