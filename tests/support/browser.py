"""Chromium on a real `flowmill serve`. A page fails its test if it logs an error or asks another host for anything."""

import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.support.needs import missing
from tests.support.server import ADMIN_KEY

expect.set_options(timeout=60_000)


@asynccontextmanager
async def chromium():
    program = shutil.which("chromium") or shutil.which("google-chrome") or missing("Chromium is not installed")
    quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=program, args=quiet)


@asynccontextmanager
async def signed_in(browser, url, token=ADMIN_KEY, theme="light"):
    """A window on a laptop's screen, signed in unless `token` is None. `goto` takes paths within the console."""
    viewport = {"width": 1366, "height": 768}
    async with await browser.new_context(base_url=f"{url}/console/", viewport=viewport, color_scheme=theme) as context:
        context.set_default_timeout(60_000)
        if token:
            await context.request.post("sign-in", form={"token": token}, max_redirects=0)
        yield context


@asynccontextmanager
async def watched_tab(context, url):
    faults = []
    async with await context.new_page() as page:
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith((url, "data:", "blob:")) or faults.append(sent.url))
        yield page
        assert faults == []


@asynccontextmanager
async def visiting(browser, url, token=ADMIN_KEY, theme="light"):
    async with signed_in(browser, url, token, theme) as context, watched_tab(context, url) as page:
        yield page


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


async def press(place, name):
    await button(place, name).click()


async def live(page, path=None):
    """Go to a page, and wait until it hears events."""
    if path is not None:
        await page.goto(path)
    await page.wait_for_function("window.did_handshake === true")
