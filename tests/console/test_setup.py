"""Templates, secrets, users and the audit log."""

import zipfile

import pytest
from playwright.async_api import expect

from tests.support.browser import live, press, visiting
from tests.support.folders import write
from tests.support.kits import committed, git_server, zipped
from tests.support.seeded import MARKUP, template_files
from tests.support.server import bearer

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def upload(page, files):
    archive = {"name": "some.zip", "mimeType": "application/zip", "buffer": zipped(files)}
    async with page.expect_response("**/upload/*"):
        await page.locator("input[type=file]").set_input_files(archive)
    await press(page, "Open")


async def test_a_zip_is_previewed_installed_given_its_secret_exported_and_uninstalled(site, page):
    await live(page, "templates")
    await press(page, "Upload a zip")
    await upload(page, template_files("shop"))
    preview = page.get_by_role("dialog").filter(has_text="Read me first")
    await expect(preview).to_contain_text("SHOP_KEY (not set)")
    await expect(preview.locator(".prose")).to_contain_text(MARKUP)
    await expect(preview.locator("img, b, a[href^=javascript]")).to_have_count(0)
    assert (await site.api.get("/templates/shop")).status_code == 404
    await press(preview, "Install")

    await press(page, "Set SHOP_KEY")
    await page.get_by_label("Value").fill("first line\nsecond line")
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("First set its secrets")).to_be_hidden()
    assert "SHOP_KEY" in (await site.api.get("/secrets")).text

    async with page.expect_download() as download:
        await press(page, "Export")
    assert any(
        name.endswith("_install.yml") for name in zipfile.ZipFile(await (await download.value).path()).namelist()
    )
    await press(page, "Uninstall")
    await press(page.get_by_role("dialog"), "Uninstall")
    await expect(page.get_by_role("link", name="Back to templates")).to_be_visible()
    assert (await site.api.get("/templates/shop")).status_code == 404
    await site.api.delete("/secrets/SHOP_KEY")


async def test_a_git_gallery_is_browsed_and_its_template_upgraded(site, page, tmp_path):
    committed(write(tmp_path / "gallery", template_files("red") | template_files("blue")))
    with git_server(tmp_path) as host:
        await live(page, "templates")
        await press(page, "From git")
        await page.get_by_label("Repository URL").fill(f"{host.url}/nowhere")
        await press(page, "Fetch")
        await expect(page.get_by_role("dialog").get_by_role("alert")).to_be_visible()
        await page.get_by_label("Repository URL").fill(f"{host.url}/gallery")
        await press(page, "Fetch")
        await press(page, f"Install red {MARKUP}")
        await page.wait_for_url("**/templates/red")

        committed(write(tmp_path / "gallery", template_files("red", version="2.0", word="two")))
        await press(page, "Upgrade")
        await press(page, "Fetch")
        preview = page.get_by_role("dialog").filter(has_text="1.0 → 2.0")
        await expect(preview).to_contain_text("replaces the current one")
        async with page.expect_navigation():
            await press(preview, "Upgrade")
    assert (await site.api.post("/runs", json={"name": "red"})).json()["outputs"]["word"] == "two"


async def test_a_missing_secret_is_set_by_its_link_and_never_shown(site, page):
    flow = (
        "id: f\nnamespace: a.b\ntasks: [{id: t, type: io.kestra.plugin.core.log.Log, message: \"{{ secret('PIN') }}\"}]"
    )
    assert (await site.api.post("/definitions", json={"source": flow})).is_success
    await live(page, "secrets?name=PIN")
    await page.get_by_label("Name", exact=True).fill(MARKUP)
    await page.get_by_label("Value").fill("a-value-never-shown")
    await press(page, "Save")
    await expect(page.get_by_role("dialog").get_by_role("alert")).to_be_visible()
    await page.get_by_label("Name", exact=True).fill("a.PIN")
    await press(page, "Save")
    await expect(page.get_by_role("row").filter(has_text="a.PIN")).to_contain_text("a.b/f")
    await expect(page.get_by_role("button", name="Set PIN")).to_have_count(0)

    await page.reload()
    assert "a-value-never-shown" not in await page.content()
    await press(page, "Delete a.PIN")
    await press(page, "Delete")
    await expect(page.get_by_role("button", name="Set PIN")).to_be_visible()


async def test_a_user_gets_a_token_once_sees_only_their_own_and_loses_it(site, page):
    await site.api.post("/tokens", json={"label": "the admin's own"})
    await page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    await live(page, "users")
    await press(page, "Add a user")
    await page.get_by_label("Name").fill("ada")
    await page.get_by_label("Project", exact=True).fill("analytics")
    await press(page, "Save")
    await press(page, "Make a token for ada")
    await page.get_by_label("Label").fill(MARKUP)
    await press(page, "Make")
    await press(page, "Copy")
    await expect(page.get_by_text("Copied")).to_be_visible()
    token = await page.evaluate("navigator.clipboard.readText()")

    async with visiting(site.browser, site.url, token) as hers:
        await live(hers, "users")
        await expect(hers.get_by_role("row").filter(has_text="this session")).to_contain_text(MARKUP)
        assert "admin's own" not in await hers.inner_text("#main")
        await expect(hers.get_by_role("button", name="Add a user")).to_have_count(0)
        await live(hers, "audit")
        await expect(hers.get_by_role("alert")).to_contain_text("role-too-low")

    await page.reload()
    assert token not in await page.content()
    await press(page, f"Revoke {MARKUP}")
    await press(page, "Revoke")
    await expect(page.get_by_text(MARKUP)).to_have_count(0)
    assert (await site.api.get("/me", headers=bearer(token))).status_code == 401


async def test_a_namespace_gets_an_owner_and_is_shared(site, page):
    await site.api.put("/users/abe", json={"role": "editor"})
    await live(page, "users")
    await press(page, "Give one an owner")
    await page.get_by_label("Namespace", exact=True).fill("finance")
    await press(page, "Save")
    await expect(page.get_by_role("row").filter(has_text="finance")).to_contain_text("abe")
    await press(page, "Share finance")
    await page.get_by_label("Shared with").fill("@example.com")
    await page.keyboard.press("Enter")
    await press(page, "Save sharing")
    await expect(page.get_by_text("Sharing saved")).to_be_visible()
    await press(page, "Close")
    await expect(page.get_by_role("row").filter(has_text="finance")).to_contain_text("@example.com")


async def test_the_audit_log_is_filtered_and_paged(site, page):
    await site.api.put(f"/kv/audited/{MARKUP}", json={"value": 1})
    for number in range(50):
        await site.api.put(f"/kv/audited/key{number}", json={"value": 1})
    await live(page, "audit")
    await page.get_by_label("Action").fill("kv")
    await page.keyboard.press("Enter")
    await page.wait_for_url("**/audit?action=kv")
    await page.get_by_role("link", name="Next page").click()
    await expect(page.locator("tbody tr").first.get_by_role("link")).to_contain_text([MARKUP])
