"""Text that users and models control stays text, on every page that shows it."""

import asyncio

import pytest
import yaml
from playwright.async_api import expect

from flowmill.console.kit import url
from tests.support.browser import live
from tests.support.definitions import ask, task, workflow

pytestmark = [pytest.mark.asyncio(loop_scope="session"), pytest.mark.timeout(300)]

# It would break out of a title, a script, an attribute, a JavaScript template and one of Vue's.
TEXT = """</title></script>'"><img src=x onerror=console.error(1)>`${console.error(2)}`{{console.error(3)}}"""
NAME = "<img src=x onerror=console.error(1)>`${console.error(2)}`"


async def test_no_page_runs_what_it_shows(site, page):
    client, field = site.client, {"title": TEXT, "description": TEXT, "default": TEXT, "examples": [TEXT]}
    schema = {"properties": {TEXT: field, "pick": {"enum": [TEXT], "default": TEXT}}}
    tasks = [
        ask(NAME, {"text": repr(TEXT)}, {TEXT: "$.get('result')"}) | {"description": TEXT},
        task("wait", "ask", config={"message": NAME, "resume": schema}),
        task("fail", "stop", config={"message": NAME}),
    ]
    about = {"title": TEXT, "description": TEXT, "labels": {"team": TEXT}, "schema": {"inputs": schema}}
    jobs = [{"name": "yearly", "cron": "0 0 1 1 *"}]
    site.provider.reply = lambda request: TEXT
    await client.definitions.save(yaml.dump(workflow(NAME, *tasks, jobs=jobs, **about)))
    waiting, failed = [(await client.runs.start(NAME, wait=False))["id"] for _ in range(2)]
    while not await client.runs.waits(failed):
        await asyncio.sleep(0.05)
    await client.runs.answer(failed, {TEXT: TEXT})
    await client.runs.result(failed)
    batch = await client.batches.start(
        {"from": [{TEXT: TEXT}], "prompt": {"instruction": TEXT}, "model": "gpt-4o-mini"}
    )
    await client.documents.save(NAME, {TEXT: TEXT}, {"about": TEXT})

    definition = [
        url("definitions", "workflow", name=NAME, tab=tab) for tab in ("", "about", "dependencies", "revisions")
    ]
    run = [url("runs", failed, tab=tab, task=NAME) for tab in ("", "graph", "data", "log", "expressions")]
    stored = ["/", "/definitions", "/runs", "/logs", "/approvals", "/schedules", "/audit", url("batches", batch["id"])]
    named = [url("runs", "new", name=NAME), url("documents", collection=NAME), url("chat", model=NAME, runs=failed)]
    echoed = [url("definitions", "workflow", name=TEXT), url("runs", parent=NAME), url("runs", waiting, task=TEXT)]
    for path in (*definition, *run, *stored, *named, *echoed):
        await live(page, f".{path}")
        await expect(page.get_by_role("main"), path).to_contain_text("<img src=x")
        assert await page.locator("img").count() == 0, path
    await client.runs.cancel(waiting)
    await client.definitions.archive(NAME)
