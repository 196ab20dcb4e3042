"""A new user's first hour, from the link that the first start prints. Nothing is done but through the pages."""

import asyncio
import re
from threading import Event

import pytest
from playwright.async_api import expect

from tests.support.browser import button, live, press, visiting
from tests.support.provider import Provider, Say
from tests.support.server import serve_command

pytestmark = [pytest.mark.asyncio(loop_scope="session"), pytest.mark.timeout(300)]

REFUND = """\
workflow:
  name: refund
  title: Refund an order
  inputs: {order: "$.get('order')"}
  outputs: {letter: "$.get('letter')", workflow-status: "'executed'"}
  tasks:
    - {type: expression, name: sign, outputs: {key: $PAYMENTS_KEY}}
    - type: prompt
      name: write
      connector: {name: openai, model: gpt-4o-mini}
      inputs: {order: "$.get('order')"}
      outputs: {letter: "$.get('result')"}
    - type: wait
      name: approve
      config: {message: Send the letter, resume: {required: [ok], properties: {ok: {type: boolean}}}}
"""


async def test_a_new_user_gets_from_the_printed_link_to_a_finished_batch(browser, tmp_path):
    with Provider() as provider, serve_command(tmp_path, provider.environ | {"FLOWMILL_API_KEY": ""}) as server:
        async with visiting(browser, server.url, token=None) as page:
            await live(page, re.findall(r"http\S+code=\w+", server.said())[0])
            await expect(page.get_by_role("main")).to_contain_text("Install a template")
            await install_a_template_and_chat(page, provider)
            await write_a_workflow_with_a_mistake_and_fix_it(page)
            await set_its_secret(page)
            await run_it_and_replay_its_failure(page, provider)
            await approve_it(page)
            await follow_a_batch(page, provider)
        assert "Traceback" not in server.said()


async def follow(page, name, place=None):
    """A link, by keyboard."""
    async with page.expect_navigation():
        await (place or page).get_by_role("link", name=name, exact=True).press("Enter")
    await live(page)


async def menu(page, name):
    await follow(page, name, page.get_by_role("navigation", name="Main"))


def held(reply, release):
    async def answer(request):
        await asyncio.to_thread(release.wait, 60)
        return reply

    return answer


def state(page):
    return page.locator(".facts .state").first


async def install_a_template_and_chat(page, provider):
    await menu(page, "Templates")
    await press(page, "Install Knowledge base")
    await expect(page.get_by_role("link", name="Run load-text")).to_be_visible()
    await follow(page, "Chat with ask")
    provider.script("A tour costs **eight** pounds.")
    await page.get_by_label("Message").fill("How much is a tour?")
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Answer").locator("strong")).to_have_text("eight")
    await page.get_by_label("Answer").get_by_role("link").press("Enter")
    await expect(button(page, "answer-question, success")).to_be_visible()


async def write_a_workflow_with_a_mistake_and_fix_it(page):
    await menu(page, "Definitions")
    await press(page, "New")
    await page.get_by_role("menuitem", name="Workflow Tasks").click()
    await page.get_by_role("textbox", name="Source").click()
    await live(page)
    await page.keyboard.press("Control+a")
    await page.keyboard.insert_text(REFUND + "    - name: send\n      type: expr")
    await expect(page.get_by_role("list", name="Problems")).to_contain_text("Line 17")
    await expect(page.locator(".cm-line.has-error")).to_contain_text("type: expr")
    await page.keyboard.press("Control+s")
    await expect(page.get_by_text("Not saved.")).to_be_visible()
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("option")).to_have_count(0)
    await page.keyboard.press("Control+Space")
    await page.get_by_role("option", name="expression").click()
    await press(page, "send, expression")
    await expect(page.locator(".cm-focused .cm-activeLine")).to_contain_text("- name: send")
    await page.keyboard.press("Control+S")  # as with Caps Lock on
    await expect(page.get_by_role("heading", name="refund")).to_be_visible()


async def set_its_secret(page):
    await follow(page, "Run")
    await follow(page, "PAYMENTS_KEY")
    await page.get_by_label("Value").fill("a-value-never-shown")
    await page.keyboard.press("Enter")
    await expect(button(page, "Delete PAYMENTS_KEY")).to_be_visible()
    await expect(page.get_by_label("Value")).to_have_count(0)  # the form has faded out
    assert "a-value-never-shown" not in await page.content()


async def run_it_and_replay_its_failure(page, provider):
    await menu(page, "Runs")
    await follow(page, "New run")
    await page.keyboard.press("/")
    await page.keyboard.type("refu")
    await expect(page.locator("tbody tr")).to_have_count(1)
    await follow(page, "refund")
    await expect(page.get_by_text("These secrets are not set")).to_be_hidden()
    provider.script(held(Say("That model is closed", status=400), seen := Event()), "We are sorry about the flour.")
    await page.get_by_label("order", exact=True).fill("48213")
    await button(page, "Start").press("Enter")
    await expect(button(page, "write, running")).to_be_visible()
    seen.set()
    await expect(page.get_by_role("region", name="Task", exact=True)).to_contain_text("That model is closed")
    await press(page, "Replay from here")
    await expect(button(page, "Replay")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("Replay of")).to_be_visible()
    await live(page)
    await press(page, "write, success")
    await expect(page.locator("[data-role=reply]")).to_contain_text("We are sorry about the flour.")


async def approve_it(page):
    await menu(page, "Approvals")
    await expect(page.get_by_role("article")).to_contain_text("Send the letter")
    await button(page, "Approve").press("Enter")
    await expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    await page.go_back()
    await expect(state(page)).to_have_text("success")


async def follow_a_batch(page, provider):
    await menu(page, "Batches")
    await follow(page, "Start a batch")
    rows = {"name": "reviews.csv", "mimeType": "text/csv", "buffer": b"text\nfine\ngood\nlate\n"}
    await page.locator("input[type=file]").set_input_files(rows)
    await expect(page.get_by_label("Rows", exact=True)).to_have_value(re.compile("reviews.csv"))
    await page.get_by_label("Instruction").fill("Label it.")
    seen = Event()
    provider.reply = lambda request: held("unhappy", seen)(request) if "late" in request.user else "pleased"
    await press(page, "Estimate")
    await press(page, "Start the batch")
    await expect(page.get_by_role("main")).to_contain_text("pleased")
    await expect(state(page)).to_have_text("running")
    seen.set()
    await expect(state(page)).to_have_text("success")
    await expect(page.get_by_role("main")).to_contain_text("unhappy")
