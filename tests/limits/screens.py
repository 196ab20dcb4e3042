"""docs/console.md, in a browser."""

import json
import re
from contextlib import asynccontextmanager

from playwright.async_api import expect

from flowmill.console.typed_json import as_json
from tests.limits.limit import MB, Refused, cap, limit
from tests.support.browser import chromium, live, press, visiting
from tests.support.definitions import compute, install, workflow
from tests.support.flows import save
from tests.support.plugins import plugin, run_tasks
from tests.support.server import served

BROWSER = 2000 * MB


@asynccontextmanager
async def shown(server, path):
    async with chromium() as browser, visiting(browser, server.url) as page:
        await live(page, path)
        yield page


@cap(600, extra_memory=BROWSER)
async def diff_lines(size, folder):
    """They are a heading, three lines that stay and those that are added."""
    source = (
        "id: a\nnamespace: acme\ntasks: " + json.dumps([plugin("core.debug.Return", "a")]) + "\nvariables:\n  a: 1\n"
    )
    async with served(folder) as server:
        await save(server.mill, source)
        await save(server.mill, source + "".join(f"  a{number}: 1\n" for number in range(size - 4)))
        async with shown(server, "definitions/flow?name=acme/a&tab=revisions") as page:
            rows = page.locator("table.diff tbody tr")
            await expect(rows.first).to_be_visible()
            notes = await page.get_by_text("Only the first 600 lines").count()
            assert notes == (size > 600)
            return await rows.count() - notes


@cap(50, extra_memory=BROWSER)
async def task_log_lines(size, folder):
    async with served(folder) as server:
        run = await run_tasks(server.mill, plugin("core.log.Log", "a", message=[f"said {n}." for n in range(size)]))
        async with shown(server, f"runs/{run.id}?task=a") as page:
            await expect(page.get_by_text(f"said {size - 1}.", exact=True)).to_be_visible()
            return await page.get_by_text(re.compile(r"^said \d+\.$")).count()


@limit(200, "200 messages", far=300, extra_memory=BROWSER)
async def chat_turns(size, folder):
    async with served(folder) as server:
        await install(server.mill, workflow("a", compute("a", {"text": "'heard'"}), outputs=["text"]))
        inputs = {"messages": [{"role": "user", "content": "hello"}]}
        earlier = [(await server.mill.run("a", inputs)).id for _ in range(size - 1)]
        async with shown(server, f"chat?model=a&runs={'-'.join(earlier)}") as page:
            await page.get_by_label("Message").fill("the last")
            await page.keyboard.press("Enter")
            refusal = page.get_by_text("a conversation takes")
            await expect(refusal.or_(page.get_by_label("Answer").nth(size - 1)).first).to_be_visible()
            if await refusal.count():
                raise Refused(await refusal.first.inner_text())
            await expect(page.get_by_label("Answer").last).to_contain_text("heard")


@limit(200_000, "no Edit", far=2 * 10**6, extra_memory=BROWSER)
async def edited_characters(size, folder):
    text = "first " + "x" * (size - len(as_json(["first ", {}])))
    async with served(folder) as server:
        await server.http.post("/api/documents", json={"name": "a", "value": text})
        async with shown(server, "documents?collection=a") as page:
            await page.get_by_role("button", name="first x").click()
            await expect(page.get_by_role("button", name="Close")).to_be_visible()
            if not await page.get_by_role("button", name="Edit").count():
                raise Refused("no Edit")
            await press(page, "Edit")
            await page.get_by_label("Value").fill(json.dumps(changed := text.replace("first", "later")))
            await press(page, "Save")
            await expect(page.get_by_role("button", name="later x")).to_be_visible()
        (stored,) = (await server.http.post("/api/documents/search", json={"name": "a"})).json()["documents"]
    assert stored["value"] == changed
