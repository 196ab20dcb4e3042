from base64 import b64encode

import pytest

from tests.support.folders import connector, workflow, write
from tests.support.kits import SCRIPT, committed, git_server, kit, zipped
from tests.support.server import bearer, served

TOOL = {"t.yml": connector("tool", "t.py"), "t.py": SCRIPT}


@pytest.fixture
async def server(tmp_path):
    async with served(tmp_path) as server:
        yield server


def archive(files, **about):
    return {"archive": b64encode(zipped(kit(files, **about))).decode()}


async def test_a_template_goes_from_a_git_gallery_to_an_export_and_out_again(server, tmp_path):
    http, gallery = server.http, tmp_path / "gallery"
    committed(write(gallery, kit({"w.yml": workflow("w")}, under="bots/kit/") | kit(TOOL, under="connectors/tool/")))
    with git_server(tmp_path) as host:
        source = {"source": f"{host.url}/gallery", "branch": "main"}
        assert (await http.post("/api/templates", json=source | {"template": "bots/kit"})).is_success
        committed(write(gallery, kit({"w.yml": workflow("w", 2)}, "2.0", under="bots/kit/")))
        offer = (await http.post("/api/templates/offers", json=source)).json()[0]
        assert (offer["path"], offer["version"], offer["installed_version"]) == ("bots/kit", "2.0", "1.0")
        assert (await http.post("/api/templates/kit/upgrade", json={})).json()["version"] == "2.0"

    exported = await http.get("/api/templates/kit/export")
    assert (await http.delete("/api/templates/kit")).json()["archived"] == [{"kind": "workflow", "name": "w"}]
    assert (await http.get("/api/templates/kit")).status_code == 404
    assert (await http.post("/api/templates/upload", files={"file": exported.content})).is_success
    assert (await server.mill.run("w")).outputs["answer"] == 2


async def test_a_clash_is_a_409_until_the_caller_says_replace(server):
    await server.http.post("/api/templates", json=archive({"w.yml": workflow("w", 1)}, title="One"))
    second = archive({"w.yml": workflow("w", 2)}, title="Two")

    refused = await server.http.post("/api/templates", json=second)
    assert refused.status_code == 409 and "'one'" in refused.text and "'two'" in refused.text
    for option, answer in (("preview", 1), ("replace", 2)):
        assert (await server.http.post("/api/templates", json=second | {option: True})).json()["replaced"]
        assert (await server.mill.run("w")).outputs["answer"] == answer


async def test_a_request_cannot_name_the_servers_disk(server, tmp_path):
    url = committed(write(tmp_path / "kit", kit({"w.yml": workflow("w")})))
    await server.mill.install(tmp_path / "kit")

    for source in (str(tmp_path / "kit"), str(tmp_path / "absent"), url, f" {url.replace('file', 'FILE')}"):
        for path in ("", "/offers", "/kit/upgrade"):
            assert (await server.http.post(f"/api/templates{path}", json={"source": source})).status_code == 403
    assert (await server.http.post("/api/templates/kit/upgrade", json={})).status_code == 403
    assert (await server.http.post("/api/templates", json={"source": "knowledge-base"})).is_success


async def test_a_viewer_looks_and_no_more(server):
    await server.mill.install("knowledge-base")
    http, viewer = server.http, bearer(await server.token("viewer"))

    assert (await http.get("/api/templates", headers=viewer)).json()[0]["source"] == "knowledge-base"
    offers = (await http.post("/api/templates/offers", json={}, headers=viewer)).json()
    assert {offer["path"] for offer in offers if offer["installed_as"]} == {"knowledge-base"}
    for path in ("", "/offers", "/knowledge-base/upgrade"):
        assert (await http.post(f"/api/templates{path}", json=archive(TOOL), headers=viewer)).status_code == 403
    assert (await http.delete("/api/templates/knowledge-base", headers=viewer)).status_code == 403


async def test_changing_a_python_connector_takes_run_code(server):
    editor = bearer(await server.token("editor"))

    async def status(body):
        return (await server.http.post("/api/templates", json=body, headers=editor)).status_code

    assert (await status(archive(TOOL)), await status(archive(TOOL) | {"preview": True})) == (403, 200)
    assert await server.mill.store.definitions.version() == 0
    await server.mill.install(zipped(kit(TOOL)))
    assert (await status(archive(TOOL)), await status(archive(TOOL | {"t.py": SCRIPT + "x = 1"}))) == (200, 403)

    await server.mill.install(zipped(kit(TOOL | {"t.py": SCRIPT + "x = 1"}, title="Later")))
    assert (await server.http.delete("/api/templates/later", headers=editor)).status_code == 403


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"archive": "é"},
        {"archive": ""},
        {"archive": "bm90IGEgemlw"},
        {"source": ""},
        {"source": "a\0b"},
        {"source": "http://"},
        {"source": "knowledge-base", "archive": ""},
        {"source": "knowledge-base", "branch": "main"},
        {"source": "knowledge-base", "template": "../chat-completions"},
        {"source": "knowledge-base", "template": "\0" + "x" * 500},
    ],
)
async def test_a_bad_request_is_a_4xx(server, body):
    assert (await server.http.post("/api/templates", json=body)).status_code in (400, 404, 422)
