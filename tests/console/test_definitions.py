"""The list of definitions, and the editor."""

import pytest
from playwright.async_api import expect

from tests.support.browser import live, press, visiting
from tests.support.kits import zipped
from tests.support.seeded import MARKUP, template_files

pytestmark = pytest.mark.asyncio(loop_scope="session")


def source(name, title="First"):
    return f"""\
workflow:
  name: {name}
  title: {title}
  description: |
    **Counts** {MARKUP}
  keep: {{count: 0}}
  outputs:
    workflow-status: "'executed'"
  tasks:
    - type: expression
      name: <img src=x onerror=alert(1)>
      outputs:
        count: $.get('count') + 41
"""


async def save(site, text):
    (await site.api.post("/definitions", json={"source": text})).raise_for_status()


async def stored(site, name):
    return (await site.api.get(f"/definitions/{name}")).json()


def editor(page, part="Source"):
    return page.get_by_role("textbox", name=part)


async def append(page, text, part="Source"):
    await editor(page, part).click()
    await page.keyboard.press("Control+End")
    await page.keyboard.insert_text(text)


async def test_warnings_that_a_template_came_with_do_not_stop_an_edit_but_new_ones_do(site):
    files = template_files("untitled")
    files["untitled/main.yml"] = text = source("untitled").replace("  title: First\n", "")
    await site.client.templates.install(zipped(files))
    saved = await site.client.definitions.save(text.replace("41", "42"))
    assert saved["definitions"][0]["revision"] == 2
    problems = await site.client.definitions.validate(text + "  titel: Mistyped\n")
    assert sorted(problem["severity"] for problem in problems) == ["error", "warning"]


async def test_an_edit_survives_a_reload_and_another_editor(site, page):
    await save(site, source("contested"))
    warnings = []
    page.on("dialog", lambda dialog: warnings.append(dialog.type) or dialog.accept())
    await live(page, "definitions/workflow?name=contested")
    await append(page, "        mine: '1'\n")
    await save(site, "# only a comment of theirs\n" + source("contested"))
    await page.reload()
    await press(page, "Restore it")
    await live(page)
    await press(page, "Save")
    await expect(page.locator(".diff .removed")).to_have_text("# only a comment of theirs")
    await expect(page.locator(".diff .added")).to_contain_text("mine")
    assert (await stored(site, "contested"))["revision"] == 1
    await press(page, "Save mine over it")
    await expect(page.get_by_text("Saved as revision 2.")).to_be_visible()
    await expect(page.locator(".code [role=status]")).to_have_text("Saved")
    assert "mine" in (await stored(site, "contested"))["source"]
    assert warnings == ["beforeunload"]
    assert await page.evaluate("Object.keys(localStorage).filter((key) => key.includes('draft'))") == []


async def test_a_definition_is_rolled_back_reset_archived_and_restored(site, page):
    await save(site, source("aging"))
    await save(site, source("aging", "Second"))
    await site.api.post("/runs", json={"name": "aging"})
    await live(page, "definitions/workflow?name=aging&tab=revisions&new=1&old=2")
    await expect(page.locator(".diff .added")).to_contain_text("title: First")
    await press(page, "Roll back to this")
    await press(page, "Roll back")
    await expect(page.get_by_text("First · workflow · revision 3")).to_be_visible()
    await live(page, "definitions/workflow?name=aging&tab=about")
    await expect(page.locator(".prose").first).to_contain_text(MARKUP)
    await expect(page.locator(".value")).to_have_text("41")
    await press(page, "Reset count")
    await press(page, "Reset")
    await expect(page.locator(".value")).to_have_text("0")
    await press(page, "Archive")
    await press(page.get_by_role("dialog"), "Archive")
    await expect(page.get_by_text("It is archived")).to_be_visible()
    await page.goto("definitions?show=archived")
    await page.get_by_role("link", name="aging").click()
    await live(page)
    await press(page, "Restore")
    await expect(page.get_by_role("link", name="Run", exact=True)).to_be_visible()
    assert (await site.api.get("/archive")).json() == []


async def test_a_project_file_is_read_only_and_its_copy_can_be_shared(site, page):
    await site.api.put("/users/docs-team", json={"role": "editor"})
    await live(page, "definitions")
    await page.get_by_label("Search definitions").fill("nothing like it")
    await expect(page.get_by_text("Nothing matches")).to_be_visible()
    await expect(page).to_have_url(f"{site.url}/console/definitions?q=nothing+like+it")
    await live(page, "definitions/workflow?name=summary")
    await expect(page.get_by_text("the project's file workflows/")).to_be_visible()
    await append(page, "typed")
    await expect(editor(page)).not_to_contain_text("typed")
    await press(page, "Copy")
    await press(page, "Make the copy")
    await expect(page.get_by_role("heading", name="summary-copy")).to_be_visible()
    await live(page, "definitions/workflow?name=summary-copy&tab=sharing")
    await page.get_by_label("Owner", exact=True).fill("docs-team")
    await press(page, "Save sharing")
    await page.get_by_label("Shared with").fill("@example.com")
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("Sharing saved.")).to_be_visible()
    await press(page, "Save sharing")
    await expect(page.locator(".q-notification__badge")).to_have_text("2")
    await live(page, "definitions/workflow?name=summary-copy&tab=sharing")
    await expect(page.locator(".q-chip")).to_contain_text("@example.com")


async def test_an_attachment_larger_than_a_message_is_saved_whole(site, page):
    await live(page, "definitions/connector")
    await press(page, "Attachment")
    padding = "# " + "é😀" * 250_000
    await append(page, padding, "Attachment")
    await press(page, "Save")
    await expect(page.get_by_role("heading", name="my-connector")).to_be_visible()
    assert (await stored(site, "my-connector"))["attachment"].endswith("The items}\n" + padding)


async def test_a_viewer_cannot_save_even_by_hand(site):
    await save(site, source("guarded"))
    await site.api.put("/users/vic", json={"role": "viewer"})
    token = (await site.api.post("/tokens", json={"user": "vic"})).json()["secret"]
    async with visiting(site.browser, site.url, token) as page:
        await live(page, "definitions/workflow?name=guarded")
        await expect(page.locator(".code [role=status]")).to_have_text("Read-only")
        send = """(source) => {
            const code = getElement(document.querySelector(".code"));
            return code.ask("save", { source, attachment: null, stamp: code.stored.stamp });
        }"""
        assert await page.evaluate(send, source("guarded", "Changed")) is None
        await expect(page.locator(".q-notification")).to_contain_text("editor")
    assert (await stored(site, "guarded"))["revision"] == 1
