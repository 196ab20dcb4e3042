"""Starting runs and batches, answering questions, and the pages that sum them up."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.support.browser import button, live, press, visiting
from tests.support.busy_project import MARKUP
from tests.support.provider import Say

pytestmark = pytest.mark.asyncio(loop_scope="session")


def field(page, name):
    return page.get_by_label(name, exact=True)


async def started(page):
    await button(page, "Start").click()
    await page.wait_for_url(re.compile(r"/runs/\w{24}"))
    return re.search(r"/runs/(\w+)", page.url)[1]


async def test_a_run_starts_from_a_form_that_says_what_is_wrong(site, page):
    await live(page, "runs/new?q=ord")
    await page.get_by_role("link", name="order").click()
    await expect(page.get_by_role("link", name="SHOP_KEY")).to_have_attribute("href", re.compile("name=SHOP_KEY"))
    await live(page)
    await field(page, "count").fill("0")
    await field(page, "address").fill("{oops")
    await button(page, "Start").click()
    for words in ("This is required", "minimum of 1", "This is not JSON"):
        await expect(page.get_by_text(words)).to_be_visible()
    typed = {"customer": "007", "count": "12", "day": "2030-02-01", "tags": "a\nb", "address": '{"n": 1}'}
    for name, text in (typed | {"pin": "hidden-pin-1234"}).items():
        await field(page, name).fill(text)
    await page.locator(".q-select").click()
    await page.get_by_role("option", name=MARKUP).click()
    await button(page, "Edit as JSON").click()
    await expect(field(page, "JSON")).to_have_value(re.compile('"count": 12'))
    assert "hidden" not in await field(page, "JSON").input_value()
    run = await started(page)
    wanted = typed | {"count": 12, "size": MARKUP, "tags": ["a", "b"], "address": {"n": 1}, "pin": "***"}
    assert (await site.client.runs.get(run))["inputs"] == wanted

    await page.goto(f"runs/new?like={run}")
    await expect(field(page, "count")).to_have_value("12")
    await expect(field(page, "pin")).to_have_value("")


async def test_what_is_typed_before_the_page_connects_is_kept(site, page):
    held = asyncio.Queue()
    await page.route_web_socket(re.compile("_nicegui_ws"), lambda socket: held.put_nowait(socket))
    await page.goto("runs/new?kind=workflow&name=order")
    await field(page, "count").fill("0")
    (await held.get()).connect_to_server()
    await live(page)
    await button(page, "Start").click()
    await expect(page.get_by_text("minimum of 1")).to_be_visible()
    await expect(field(page, "count")).to_have_value("0")


async def test_an_input_that_its_field_cannot_hold_is_given_again_unchanged(site, page):
    inputs = {"topic": ["tea", 2], "unlisted": None}
    earlier = await site.client.run("summary", inputs)
    await live(page, f"runs/new?like={earlier['id']}")
    assert (await site.client.runs.get(await started(page)))["inputs"] == inputs


async def test_a_flow_takes_an_upload_and_its_pause_an_answer_that_fits(site, page):
    await live(page, "runs/new?kind=flow&name=shop/sign-off")
    await page.locator("input[type=file]").set_input_files(
        {"name": "a.txt", "mimeType": "text/plain", "buffer": b"ten"}
    )
    await expect(field(page, "rows")).to_have_value(re.compile("a.txt"))
    await field(page, "code").fill("abc")
    await button(page, "Start").click()
    await expect(page.locator(".field", has=field(page, "code"))).to_contain_text("it must match")
    await field(page, "code").fill("ABC")
    run = await started(page)
    await live(page, "approvals")
    await field(page, "email").fill("nobody")
    await button(page, "Answer").click()
    await expect(page.get_by_text("not an email address")).to_be_visible()
    await field(page, "email").fill("a@example.com")
    await button(page, "Answer").click()
    ended = await site.client.runs.result(run)
    assert ended["outputs"] == {"said": "ten a@example.com"}
    assert ended["inputs"]["at"] == "2030-01-01T07:00:00Z"


async def test_questions_are_approved_and_refused_with_one_click(site, page):
    runs = [await site.client.runs.start(name, wait=False) for name in ("refund", "returns")]
    await live(page, "approvals")
    await expect(page.get_by_text(MARKUP)).to_have_count(2)
    for run, verdict in zip(runs, ("Approve", "Refuse"), strict=True):
        card = page.get_by_role("article").filter(has=page.get_by_role("link", name=run["name"]))
        await button(card, verdict).click()
        assert (await site.client.runs.result(run["id"]))["outputs"]["ok"] is (verdict == "Approve")
    await expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()


async def test_a_batch_is_estimated_followed_and_retried(site, page):
    def reply(request):
        return Say(f"refused {MARKUP}", status=400) if "bad" in request.user else f"ok {MARKUP}"

    site.provider.reply = reply
    rows = "\n".join(["text", f"good {MARKUP}", *(f"bad {n}" for n in range(12))]).encode()
    await live(page, "batches/new")
    await page.locator("input[type=file]").set_input_files({"name": "r.csv", "mimeType": "text/csv", "buffer": rows})
    await expect(field(page, "Rows")).to_have_value(re.compile("r.csv"))
    await field(page, "Instruction").fill("Label it.")
    calls = len(site.provider.chats)
    await button(page, "Estimate").click()
    await expect(page.get_by_role("dialog")).to_contain_text("13")
    assert len(site.provider.chats) == calls
    await button(page, "Start the batch").click()
    await expect(page.get_by_text(f"ok {MARKUP}")).to_be_visible()
    await expect(button(page, "Retry the failed rows")).to_be_visible()
    await page.get_by_role("link", name="Next page").click()
    await expect(page.get_by_text(f"refused {MARKUP}")).to_have_count(2)
    await live(page)
    site.provider.reply = lambda request: f"ok {MARKUP}"
    await button(page, "Retry the failed rows").click()
    await expect(page.locator("#main .state")).to_have_text("success")
    await expect(page.get_by_text(f"ok {MARKUP}")).to_have_count(10)
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download").click()
    assert (await (await download.value).path()).read_text().count("\n") == 13
    await page.goto("batches")
    await expect(page.get_by_role("progressbar").first).to_have_attribute("aria-valuenow", "100")


async def test_a_batch_is_cancelled_and_goes_on_where_it_was(site, page):
    site.provider.script("one", Say("never", delay=60))
    options = {
        "from": [{"n": 1}, {"n": 2}],
        "prompt": {"instruction": "Count."},
        "model": "gpt-4o-mini",
        "concurrency": 1,
    }
    calls, batch = len(site.provider.chats), await site.client.batches.start(options, wait=False)
    await live(page, f"batches/{batch['id']}")
    await site.provider.until(lambda: len(site.provider.chats) == calls + 2)
    await press(page, "Cancel")
    await press(page, "Cancel the batch")
    await expect(page.locator("#main .state")).to_have_text("cancelled")
    await press(page, "Retry")
    await expect(page.locator("#main .state")).to_have_text("success")
    assert len(site.provider.chats) == calls + 3


async def test_a_record_is_reset_only_after_asking(site, page):
    await site.client.run("labels")
    await live(page, "batches?record=labels/rows")
    await page.get_by_role("button", name="Reset").click()
    await expect(page.get_by_role("dialog")).to_contain_text("pays for all its rows again")
    assert len(await site.client.batches.records()) == 1
    await button(page, "Reset").click()
    await expect(page.get_by_text("This record is empty")).to_be_visible()


async def test_a_schedule_is_paused_resumed_and_backfilled(site, page):
    await live(page, "schedules?q=nightly")
    await button(page, "Pause nightly/at-six").click()
    await button(page, "Resume nightly/at-six").click()
    await expect(page.locator("#main .state")).to_have_text("active")
    await page.get_by_role("link", name="nightly/at-six").click()
    await expect(page.get_by_text("It has not fired yet")).to_be_visible()
    await live(page)
    await button(page, "Backfill").click()
    await field(page, "First day").fill("2024-01-01")
    await field(page, "Last day").fill("2024-01-02")
    await button(page, "Start the backfill").click()
    await expect(page.locator("table .state")).to_have_text(["success", "success"])


async def test_the_overview_sums_up_and_its_charts_follow_the_theme(site, page):
    for name in ("summary", "broken"):
        await site.client.run(name)
    await live(page, "?period=7d")
    for words in (f"Out of stock {MARKUP}", "gpt-4o-mini", "nightly/at-six"):
        await expect(page.locator("#main")).to_contain_text(words)
    bar = page.locator("bar-chart .piece[data-state=failed]")
    light = await bar.evaluate("bar => getComputedStyle(bar).backgroundColor")
    await button(page, "Switch theme").click()
    await expect(bar).not_to_have_css("background-color", light)


async def test_a_viewer_is_offered_nothing_to_change(site):
    await site.client.users.save("looker", role="viewer")
    token = (await site.client.users.issue("looker"))["secret"]
    async with visiting(site.browser, site.url, token) as page:
        for path in ("schedules", "batches", "runs/new?name=order", "batches/new"):
            await page.goto(path)
            await expect(page.get_by_role("heading", level=1)).to_be_visible()
            await expect(page.locator("#main :is(button, a.primary)")).to_have_count(0)
