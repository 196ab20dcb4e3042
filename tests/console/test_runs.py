"""The list of runs, a run's page, and log search."""

import os
import re
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import pyarrow
import pytest
import pytest_asyncio
from openpyxl import Workbook
from playwright.async_api import expect
from pyarrow import parquet

from flowmill.core.run import run_folder
from tests.support.browser import live, press, visiting
from tests.support.definitions import task, workflow, write
from tests.support.provider import Say
from tests.support.run_samples import APPROVAL, FLOW, KEY, MANY, MARKUP, OUTER, TRIAGE

pytestmark = pytest.mark.asyncio(loop_scope="session")

SCRIPTED_SVG = "<svg xmlns='http://www.w3.org/2000/svg' width='9' height='9'><script>console.error(1)</script></svg>"


@pytest_asyncio.fixture(scope="module", loop_scope="session", autouse=True)
async def samples(site, tmp_path_factory):
    site.provider.reply = lambda request: f"I read {MARKUP}"
    await site.client.secrets.set("API_KEY", KEY)
    for definition in (TRIAGE, MANY, APPROVAL, OUTER, FLOW):
        await site.client.definitions.save(write(tmp_path_factory.mktemp("sources"), definition).read_text())


async def start(site, name, inputs=None, **options):
    return (await site.client.runs.start(name, inputs, **options))["id"]


async def triage(site, divisor, name="triage"):
    return await start(site, name, {"reviews": ["fine", MARKUP], "divisor": divisor})


async def choose(page, label, option):
    await page.get_by_label(label, exact=True).click()
    await page.get_by_role("option", name=option, exact=True).click()


def state(page):
    return page.locator(".facts .state").first


async def test_the_list_is_live_filtered_and_paged(site, page):
    await live(page, "runs?name=many")
    await expect(page.get_by_text("No run matches")).to_be_visible()
    for first in range(31):
        await start(site, "many", {"from": first, "to": 32})
    await page.get_by_role("link", name="Next page").click()
    await expect(page.locator("tbody tr")).to_have_count(1)
    await live(page)
    await choose(page, "State", "Success")
    await expect(page.locator("tbody tr")).to_have_count(30)
    await expect(page).to_have_url(re.compile(r"/console/runs\?name=many&state=success$"))


async def test_a_failure_is_explored_down_to_the_prompt_and_replayed(site, page):
    run = await triage(site, 0)
    await live(page, f"runs/{run}")
    panel = page.get_by_role("region", name="Task", exact=True)
    await expect(panel.get_by_role("alert")).to_contain_text("check the divisor")
    await press(page, "label[*], success")
    await press(page, "label[1], success")
    await expect(page.locator("[data-role=user]")).to_contain_text(MARKUP)
    await expect(page.locator("[data-role=reply]")).to_contain_text(f"I read {MARKUP}")

    await page.get_by_role("tab", name="Graph").click()
    await page.wait_for_url("**tab=graph*")
    await page.go_back()
    await expect(page.get_by_role("tab", selected=True)).to_have_text("Tasks")
    await page.go_forward()
    nodes = page.locator(".graph-node > button")
    await nodes.first.press("ArrowDown")
    await expect(nodes.nth(1)).to_be_focused()
    await page.keyboard.press("Alt+ArrowUp")  # with Alt, the arrows are the browser's
    await expect(nodes.nth(1)).to_be_focused()
    await page.locator(".graph-node[data-state=failed] button").click()
    await press(page, "Replay from here")
    await press(page.get_by_role("dialog"), "Replay")
    await expect(page.get_by_text("Replay of")).to_be_visible()
    await live(page)
    await press(page, "Restart")
    await press(page.get_by_role("dialog"), "Restart")
    await expect(page.get_by_role("button", name="share, failed")).to_contain_text("2 attempts")


async def test_an_error_leads_to_its_line_in_a_childs_definition(site, page):
    await live(page, f"runs/{await triage(site, 0, 'outer')}?tab=children")
    await expect(page.locator("tbody tr")).to_contain_text("triage")
    await page.get_by_role("button", name="Go to line").click()
    await expect(page).to_have_url(re.compile(r"/definitions/workflow\?name=triage&.*line=\d+"))


async def test_an_expression_is_tried_and_sees_no_secret(site, page):
    await live(page, f"runs/{await triage(site, 4)}?tab=expressions")
    await expect(page.locator(".value")).to_contain_text('"key": "***"')
    await page.get_by_label("Expression", exact=True).fill("$['share'] * 2")
    await press(page, "Evaluate")
    await expect(page.locator(".value")).to_have_text("0.5")
    await choose(page, "Task", "load")
    await expect(page.get_by_role("alert")).to_contain_text("share")


async def test_a_waiting_run_is_answered_or_cancelled_and_a_viewer_only_looks(site, page):
    first, second = [await start(site, "approval", wait=False) for _ in range(2)]
    await site.client.users.save("vera", "viewer")
    async with visiting(site.browser, site.url, (await site.client.users.issue("vera"))["secret"]) as watching:
        await live(watching, f"runs/{first}")
        await expect(watching.get_by_text("waits for an answer")).to_be_visible()
        await expect(watching.get_by_role("button", name=re.compile("Cancel|Approve|Replay"))).to_have_count(0)
        await live(page, f"runs/{first}")
        await press(page, "Approve")
        await expect(watching.get_by_role("button", name="publish, success")).to_be_visible()

    await live(page, f"runs/{second}")
    await press(page, "Cancel")
    await press(page, "Cancel the run")
    await expect(state(page)).to_have_text("cancelled")


async def test_an_answer_being_typed_outlasts_another_questions_end(site, page):
    each = {"name": "n", "value": "[1, 2]", "concurrent": True}
    ask = task("wait", "ask", foreach=each, config={"resume": {"properties": {"note": {"type": "string"}}}})
    await site.client.definitions.save_body("workflow", workflow("two-questions", ask)["workflow"])
    run = await start(site, "two-questions", wait=False)
    await live(page, f"runs/{run}")
    notes = page.get_by_label("Note")
    await expect(notes).to_have_count(2)
    await page.locator("section", has_text="ask[1] waits").get_by_label("Note").fill("half a thought")
    await site.client.runs.answer(run, {}, task="ask[0]")
    await expect(notes).to_have_count(1)
    await expect(notes).to_have_value("half a thought")


async def test_a_large_runs_failed_item_comes_first(site, page):
    run = await start(site, "many", {"from": -900, "to": 100})
    await live(page, f"runs/{run}")
    await press(page, "invert[*], warning")
    await expect(page.locator(".panel button.gantt-row").first).to_contain_text("invert[900]")
    await press(page, "Next items")
    await expect(page.get_by_text("26 to 50 of 1,000")).to_be_visible()


async def test_files_are_previewed_and_downloaded_but_never_run(site, page):
    run = await triage(site, 1)
    (folder := run_folder(site.home, run)).mkdir(parents=True)
    for name, text in {"a.csv": "text\n<b>bold</b>\n", "b.html": MARKUP, "c.svg": SCRIPTED_SVG}.items():
        (folder / name).write_text(text)
    await live(page, f"runs/{run}?tab=files")
    await expect(page.get_by_role("cell", name="<b>bold</b>")).to_be_visible()
    await press(page, "b.html")
    await expect(page.locator(".value")).to_have_text(MARKUP)
    await press(page, "c.svg")
    await expect(page.get_by_role("img", name="c.svg")).to_have_js_property("naturalWidth", 9)
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download").click()
    assert (await (await download.value).path()).read_text() == SCRIPTED_SVG
    headers = (await page.request.get(f"runs/{run}/file?path=c.svg")).headers
    assert headers["content-disposition"].startswith("attachment") and "sandbox" in headers["content-security-policy"]
    assert (await page.request.get(f"runs/{run}/file?path=../../flowmill.db")).status == 404


async def test_a_line_of_the_log_is_found_and_leads_to_its_task(site, page):
    await start(site, "demo/greet", {"who": f"Zelda {MARKUP}"}, kind="flow")
    await live(page, "logs")
    await page.get_by_label("Words").fill("zelda")
    await expect(page.locator(".log-message")).to_have_text([f"b for Zelda {MARKUP}", f"a for Zelda {MARKUP}"])
    await page.get_by_role("link", name="each[1]/say").click()
    await expect(page.get_by_role("heading", name="each[1]/say")).to_be_visible()
    await live(page)
    await page.get_by_role("tab", name="Log").click()
    await choose(page, "Level", "Warning and up")
    await expect(page.locator(".log-message")).to_have_text(["running low"])


async def test_parquet_and_xlsx_are_previewed_as_rows(site, page):
    run = await triage(site, 1)
    (folder := run_folder(site.home, run)).mkdir(parents=True)
    parquet.write_table(
        pyarrow.table({MARKUP: [b"\xff"], "day": [date(2030, 1, 2)], "n": [Decimal("1.50")]}), folder / "a.parquet"
    )
    book = Workbook()
    for row in (["item", "made"], [f"oats {MARKUP}", datetime(2030, 3, 4)]):
        book.active.append(row)
    book.save(folder / "b.xlsx")
    (folder / "c.parquet").write_text("cut short")
    await live(page, f"runs/{run}?tab=files")
    await expect(page.get_by_role("columnheader", name=MARKUP)).to_be_visible()
    await expect(page.locator(".rows tbody")).to_contain_text("2030-01-02")
    await press(page, "b.xlsx")
    await expect(page.locator(".rows tbody")).to_contain_text(f"oats {MARKUP}2030-03-04")
    await press(page, "c.parquet")
    await expect(page.get_by_role("link", name="Download")).to_have_attribute("href", re.compile("c.parquet"))


async def test_a_large_value_loads_on_request_and_is_given_again_whole(site, page):
    inputs = {"reviews": ["long " * 8000 + "the end"], "divisor": 1}
    await live(page, f"runs/{(run := await start(site, 'triage', inputs))}?tab=data")
    await expect(page.locator("#main")).not_to_contain_text("the end")
    await press(page, "Load large values")
    await expect(page.locator("#main")).to_contain_text("the end")
    await page.get_by_role("link", name="Run again").click()
    await page.wait_for_url("**/runs/new*")
    await live(page)
    await press(page, "Start")
    await page.wait_for_url(re.compile(r"/runs/\w{24}"))
    again = await site.client.runs.get(re.search(r"/runs/(\w+)", page.url)[1], whole=True)
    assert (again["id"] != run, again["inputs"]) == (True, inputs)


async def test_a_run_whose_process_died_is_resumed(site, page):
    calls, environ = len(site.provider.chats), os.environ | site.provider.environ | {"FLOWMILL_HOME": str(site.home)}
    site.provider.script(Say("never", delay=60))
    command = [sys.executable, "-m", "flowmill", "run", "summary"]
    with subprocess.Popen(command, cwd=site.home.parent, env=environ) as process:
        try:
            await site.provider.until(lambda: len(site.provider.chats) > calls, 60)
        finally:
            process.kill()
    await live(page, f"runs/{(await site.client.runs.list(name='summary'))['runs'][0]['id']}")
    await expect(state(page)).to_have_text("interrupted")
    await press(page, "Resume")
    await press(page.get_by_role("dialog"), "Resume")
    await expect(state(page)).to_have_text("success")
