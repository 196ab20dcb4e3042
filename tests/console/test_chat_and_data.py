"""The chat playground, documents and keys."""

import json

import pytest
import pytest_asyncio
import yaml
from playwright.async_api import expect

from tests.support.browser import live, press
from tests.support.definitions import compute, workflow
from tests.support.provider import Say
from tests.support.seeded import MARKUP

pytestmark = pytest.mark.asyncio(loop_scope="session")


@pytest_asyncio.fixture(scope="module", loop_scope="session", autouse=True)
async def template(site):
    await site.client.templates.install("chat-completions")


async def say(page, message):
    await expect(page.get_by_role("button", name="Send")).to_be_visible()
    await page.get_by_label("Message").fill(message)
    await page.keyboard.press("Enter")


async def test_a_conversation_is_rendered_safely_and_goes_on_after_a_reload(site, page):
    site.provider.script(f"It is **Rome**. {MARKUP} ![](http://example.com/a.png)", Say("No", status=401), "Paris")
    await live(page, "chat?model=chat-completions")
    await say(page, f"Italy? {MARKUP}")
    answers = page.get_by_label("Answer")
    await expect(answers).to_contain_text("tokens")
    await say(page, "This one fails")
    await expect(answers.last.get_by_role("alert")).to_contain_text("401")

    await page.reload()
    await expect(answers.locator("strong")).to_have_text("Rome")
    await expect(page.get_by_role("log").locator("img, b")).to_have_count(0)
    await live(page)
    await say(page, "France?")
    await expect(answers.last).to_contain_text("Paris")
    sent = json.dumps(site.provider.chats[-1].messages)
    assert ("Italy?" in sent, "Rome" in sent, "This one fails" in sent) == (True, True, False)
    run_id = (await answers.last.get_by_role("link").get_attribute("href")).rpartition("/")[2]
    assert (await site.api.get(f"/runs/{run_id}")).json()["name"] == "chat-completions"


@pytest.mark.parametrize("reloaded", [False, True])
async def test_an_answer_streams_and_can_be_stopped(site, page, reloaded):
    site.provider.script(Say("word " * 5000, gap=0.05))
    await live(page, "chat?model=chat-completions")
    await say(page, "Go on")
    await expect(page.get_by_label("Answer")).to_contain_text("word word")
    if reloaded:
        await page.reload()
    await press(page, "Stop")
    await expect(page.get_by_label("Answer")).to_contain_text("cancelled")
    await expect(page.get_by_role("button", name="Send")).to_be_visible()
    await site.provider.until(lambda: site.provider.chats[-1].closed)


async def test_a_thread_gets_only_the_new_message_and_other_inputs_are_passed(site, page):
    inputs = {key: f"$.get('{key}')" for key in ("messages", "thread_id", "tone")}
    answer = "str([len($.get('messages')), $.get('thread_id'), $.get('tone')])"
    task = compute("reply", {"answer": answer, "thread_id": "'t1'"})
    source = yaml.dump(workflow("threaded", task, outputs=["answer", "thread_id"], inputs=inputs))
    assert (await site.api.post("/definitions", json={"source": source})).is_success
    await live(page, "chat?model=threaded")
    await press(page, "Other inputs")
    await page.get_by_label("Other inputs, as").fill('{"tone": "dry"}')
    await say(page, "One")
    await expect(page.get_by_label("Answer")).to_contain_text("[1, None, 'dry']")
    await live(page, page.url)
    await say(page, "Two")
    await expect(page.get_by_label("Answer").last).to_contain_text("[1, 't1', 'dry']")


async def test_documents_are_paged_filtered_and_found_by_meaning(site, page):
    for number in range(27):
        text = "the mill grinds rye" if number == 3 else f"ticket number {number}"
        await site.api.post("/documents", json={"name": "faq", "value": text, "metadata": {"n": number}, "embed": True})
    rows = page.locator("tbody tr")
    await live(page, "documents?collection=faq")
    await page.get_by_role("link", name="Next").click()
    await expect(rows).to_have_count(2)
    await live(page)
    await page.get_by_label("Filter").fill('{"metadata.n": 7}')
    await page.keyboard.press("Enter")
    await expect(rows).to_have_count(1)
    await live(page, "documents?collection=faq&filter=oops")
    await expect(page.get_by_role("alert")).to_contain_text("not JSON")
    await page.get_by_label("Filter").fill("")
    await page.get_by_label("Search by meaning").fill("the mill grinds rye")
    await page.keyboard.press("Enter")
    await expect(rows.first).to_contain_text("the mill grinds rye")
    assert float(await rows.first.locator("td").first.inner_text()) > 0.5
    await live(page, "documents?collection=faq&q=rye&by=hybrid")
    await expect(rows.first).to_contain_text("the mill grinds rye")
    await expect(page.get_by_text("By meaning and words")).to_be_visible()

    await press(page, "Re-index")
    await page.get_by_label("Embedding model").fill("openai/text-embedding-3-large")
    await press(page.get_by_role("dialog"), "Re-index")
    await expect(page.get_by_text("27 embedded with openai/text-embedding-3-large")).to_be_visible()


async def test_a_document_is_added_edited_and_deleted(site, page):
    await live(page, "documents")
    await press(page, "Add a document")
    await page.get_by_label("Collection", exact=True).fill("notes")
    await page.get_by_label("Value").fill(json.dumps({"text": MARKUP}))
    await press(page, "Save")
    await press(page, f"text: {MARKUP}")
    await press(page, "Edit")
    [stored] = (await site.api.post("/documents/search", json={"name": "notes"})).json()["documents"]
    await site.api.put(f"/documents/{stored['_id']}", json={"value": "theirs"})
    await press(page, "Save")
    await expect(page.get_by_role("alert")).to_contain_text("changed since you opened it")

    await page.reload()
    await press(page, "theirs")
    await press(page, "Edit")
    await page.get_by_label("Value").fill('"mine"')
    await press(page, "Save")
    await press(page, "mine")
    await press(page, "Delete")
    await press(page.get_by_role("dialog").filter(has_text="Delete this document?"), "Delete")
    await expect(page.get_by_text("No document matches")).to_be_visible()
    assert (await site.api.get(f"/documents/{stored['_id']}")).status_code == 404


async def test_a_key_keeps_its_type_and_expiry_through_an_edit(site, page):
    async def stored():
        return (await site.api.get(f"/kv/shop/{MARKUP}")).json()

    await live(page, "kv")
    await press(page, "Set a key")
    for label, typed in {"Namespace": "shop", "Key": MARKUP, "Value": "many"}.items():
        await page.get_by_label(label, exact=True).fill(typed)
    for label, option in {"Type": "NUMBER", "Expires": "After days"}.items():
        await page.get_by_label(label).click()
        await page.get_by_role("option", name=option).click()
    await press(page, "Save")
    await expect(page.get_by_role("alert")).to_contain_text("is not a NUMBER")
    await page.get_by_label("Value").fill("41")
    await press(page, "Save")

    await press(page, MARKUP)
    before = await stored()
    await press(page, "Edit")
    await page.get_by_label("Value").fill("42")
    async with page.expect_navigation():
        await press(page, "Save")
    after = await stored()
    assert (before["value"], after["value"], after["expires"][:10]) == (41, 42, before["expires"][:10])
    await live(page, "kv?namespace=shop")
    await press(page, f"Delete {MARKUP}")
    await press(page, "Delete")
    await expect(page.get_by_text("No keys here")).to_be_visible()


async def test_a_masked_value_is_not_offered_for_saving(site, page):
    await site.api.put("/secrets/HIDDEN", json={"value": "hidden-1234"})
    await site.api.put("/kv/vault/login", json={"value": "pin=hidden-1234"})
    await live(page, "kv?namespace=vault")
    await press(page, "login")
    await expect(page.get_by_role("dialog")).to_contain_text("pin=***")
    await press(page, "Edit")
    await expect(page.get_by_label("Value")).to_have_value("")
