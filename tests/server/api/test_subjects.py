"""The routes for definitions, documents, files and users. Their rules are tested with the operations."""

import io
from urllib.parse import quote

import pytest
import yaml
from PIL import Image

from flowmill.core.caller import Caller
from flowmill.core.run import run_folder
from flowmill.files.local import readable_path
from tests.support.api import Api
from tests.support.definitions import compute, install, rest_connector, task, workflow
from tests.support.server import bearer


@pytest.mark.parametrize("name", ["team/daily report", "validate", "a/copy", "50% ünï?#"])
async def test_any_name_can_be_saved_read_compared_rolled_back_copied_and_archived(server, name):
    http, part = server.http, quote(name, safe="")
    for number in "12":
        source = yaml.dump(workflow(name, compute("it", {"n": number}), outputs=["n"]))
        assert (await http.post("/api/definitions/validate", json={"source": source})).json() == []
        saved = await http.post("/api/definitions", json={"source": source, "base_revision": int(number) - 1})
    assert saved.json()["definitions"] == [{"kind": "workflow", "name": name, "revision": 2, "change": "changed"}]
    assert (await http.get(f"/api/definitions/{part}")).json()["source"] == source
    assert "+      n: '2'" in (await http.get(f"/api/diff/{part}")).json()["diff"]
    await http.post(f"/api/definitions/{part}/rollback", json={"revision": 1})
    await http.post(f"/api/definitions/{part}/copy", json={"to": "other"})
    assert (await http.post("/api/runs", json={"name": "other"})).json()["outputs"]["n"] == 1
    assert (await http.delete(f"/api/definitions/{part}")).status_code == 204
    assert (await http.get(f"/api/definitions/{part}")).status_code == 404
    assert [each["revision"] for each in (await http.get(f"/api/revisions/{part}")).json()] == [1, 2, 3]


async def test_an_invalid_definition_is_a_422_with_lines(server):
    answer = await server.http.post("/api/definitions", json={"source": "workflow:\n  name: a\n  titel: A\n"})
    assert answer.status_code == 422
    assert (3, "write 'title'") in [(problem["line"], problem["fix"]) for problem in answer.json()["problems"]]


async def test_documents_are_saved_paged_changed_and_deleted(server):
    http = server.http
    ids = [(await http.post("/api/documents", json={"name": "n", "value": {"i": i}})).json()["_id"] for i in range(3)]
    page = (await http.post("/api/documents/search", json={"name": "n", "sort": ["i:desc"], "limit": 2})).json()
    assert ([each["_id"] for each in page["documents"]], page["next"]) == ([ids[2], ids[1]], 2)
    await http.put(f"/api/documents/{ids[0]}", json={"value": {"i": 9}})
    assert (await http.post("/api/documents/count", json={"filter": {"value.i": {"$gt": 1}}})).json() == {"count": 2}
    assert (await http.delete(f"/api/documents/{ids[1]}")).status_code == 204
    assert (await http.post("/api/documents/delete", json={})).status_code == 400
    assert (await http.post("/api/documents/delete", json={"name": "n"})).json() == {"deleted": 2}
    assert (await http.get("/api/collections")).json() == []


async def test_a_run_reads_an_upload(server):
    picture = io.BytesIO()
    Image.new("RGB", (2, 2)).save(picture, "png")
    limited = bearer(await server.token("runner", workflows=["send"]))
    upload = (await server.http.post("/api/files?name=a b.png", content=picture.getvalue(), headers=limited)).json()
    with Api({}) as api:
        connector = rest_connector("site", api.url)
        form = {"post": {"requestBody": {"content": {"multipart/form-data": {}}}}}
        connector["connector"]["apiSpec"]["paths"] = {"/in": form}
        inputs = {"body": "{'file': '@' + $.get('file')}"}
        send = task("connector", "send", connector={"name": "site", "command": "post-in"}, inputs=inputs)
        await install(server.mill, connector, workflow("send", send, inputs={"file": "$.get('file')"}))
        started = {"name": "send", "inputs": {"file": upload["reference"]}}
        await server.http.post("/api/runs", json=started, headers=limited)
        assert picture.getvalue() in api.requests[0].body

    class InRun(Caller):
        def folder(self):
            return run_folder(server.mill.settings.home, "a-run")

    assert readable_path(upload["reference"], server.mill.settings, InRun()).read_bytes() == picture.getvalue()
    assert (await server.http.post("/api/files?name=a", files={"file": b"x"})).status_code == 400


async def test_a_runs_files_are_attachments_and_nothing_else_is_served(server, tmp_path):
    run = (await server.http.post("/api/runs", json={"name": "double"})).json()["id"]
    folder = run_folder(server.mill.settings.home, run)
    (folder / "out").mkdir(parents=True)
    (folder / "out/pagé.html").write_text("<b>hi</b>")
    (outside := tmp_path / "private.txt").write_text("private")
    (folder / "link").symlink_to(outside)

    assert [each["path"] for each in (await server.http.get(f"/api/runs/{run}/files")).json()] == ["out/pagé.html"]
    answer = await server.http.get(f"/api/runs/{run}/files/out/pagé.html")
    assert (answer.text, answer.headers["content-type"]) == ("<b>hi</b>", "application/octet-stream")
    assert answer.headers["content-disposition"].startswith("attachment")
    for path in ("link", "out", "../../../private.txt", str(outside), "\0"):
        assert (await server.http.get(f"/api/runs/{run}/files/{quote(path, safe='')}")).status_code == 404


async def test_a_token_works_until_it_is_revoked(server):
    http = server.http
    await http.put("/api/users/ada@example.com", json={"role": "editor"})
    token = (await http.post("/api/tokens", json={"user": "ada@example.com", "role": "runner"})).json()
    assert (await http.get("/api/me", headers=bearer(token["secret"]))).json()["role"] == "runner"
    assert token["secret"] not in (await http.get("/api/tokens")).text
    await http.delete(f"/api/tokens/{token['id']}")
    assert (await http.get("/api/me", headers=bearer(token["secret"]))).status_code == 401
