"""An eval, from its list to the rows that differ."""

import asyncio
from threading import Event

import pytest
from playwright.async_api import expect

from tests.support.browser import live, press
from tests.support.evals import an_eval, guess, label_of, variant

pytestmark = pytest.mark.asyncio(loop_scope="session")

MARKUP = "<img src=x onerror=alert(1)>"


async def test_an_eval_is_started_followed_and_compared(site, page, monkeypatch):
    go_on = Event()

    async def held(request):
        if "well" in request.system:
            await asyncio.to_thread(go_on.wait, 60)
        return guess(request)

    monkeypatch.setattr(site.provider, "reply", held)
    rows = [{"text": f"{MARKUP} {n}", "label": label_of(n)} for n in range(30)]
    written = an_eval("badly", variant("well", name=MARKUP), minimum=0.6, title=MARKUP, **{"from": rows})
    await site.client.definitions.save_body("eval", written)
    try:
        await live(page, "evals")
        await press(page, "Run: parity")
        await page.get_by_label("Only the first rows").fill("20")
        await expect(page.get_by_role("checkbox", name="Pay for new answers")).not_to_be_checked()
        await press(page, "Start")
        await expect(page.get_by_role("progressbar").first).to_have_attribute("aria-valuenow", "100")
    finally:
        go_on.set()
    scores = page.locator(".eval-scores tbody tr")
    await expect(scores.first).to_contain_text("50.0%under 60.0%")
    await expect(scores.last).to_contain_text(f"{MARKUP}100.0%83.9% to 100.0%+50.0+21.1 to +69.8better")
    worse, better = [await scores.nth(n).locator(".span").first.bounding_box() for n in (0, 1)]
    assert worse["x"] + worse["width"] < better["x"]
    differing = page.locator(".eval-rows tbody tr")
    await expect(differing).to_have_count(10)
    await expect(differing.first).to_contain_text(f"text: {MARKUP} 1label: oddwrongevenrightodd")
    await page.get_by_role("link", name="All its runs").click()
    await expect(page.get_by_role("row").last).to_contain_text("under minimum")
