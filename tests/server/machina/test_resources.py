"""Definitions, documents and templates by Machina's routes."""

import re
import shutil
from base64 import b64encode
from pathlib import Path

import pytest

from tests.support.definitions import agent, compute, workflow
from tests.support.folders import workflow as workflow_text
from tests.support.kits import committed, git_server, kit
from tests.support.needs import shared

SCRIPT = {"name": "new", "filetype": "pyscript", "filename": "new.py", "filecontent": "def go(request):\n    pass\n"}
FIELDS = {
    "workflow": workflow("new", compute("one", {"n": "1"}))["workflow"],
    "agent": agent("new", {"name": "double"})["agent"],
    "mapping": {"name": "new", "outputs": {"n": "$.get('m')"}},
    "prompt": {"name": "new", "instruction": "Be brief."},
    "connector": SCRIPT,
}


async def data(request):
    response = await request
    assert response.status_code == 200, response.text
    return response.json()["data"]


@pytest.mark.parametrize("kind", FIELDS)
async def test_a_definition_is_created_read_edited_and_deleted_by_name_or_id(server, kind):
    http = server.http
    created = await data(http.post(f"/{kind}", json=FIELDS[kind]))
    path = f"/{kind}/{created['_id']}"

    assert re.fullmatch("[0-9a-f]{24}", created["_id"])
    for address in (path, f"/{kind}/new", f"/{kind}/id/{created['_id']}"):
        assert await data(http.get(address)) == created
    assert (await http.post(f"/{kind}", json=FIELDS[kind])).status_code == 409

    edited = await data(http.put(path, json={"data": created | {"title": "Edited"}}))
    assert (edited["title"], edited["created"], edited["_id"]) == ("Edited", created["created"], created["_id"])
    assert await data(http.post(f"/{kind}/search", json={"filters": {"title": "Edited"}})) == [edited]

    await data(http.delete(path))
    assert (await http.get(f"/{kind}/new")).status_code == 404


@pytest.mark.parametrize("lacking", ["name", "title", "tasks", "workflow-status"])
async def test_saving_an_incomplete_workflow_is_a_400_that_changes_nothing(server, lacking):
    fields = FIELDS["workflow"] | {"name": "double"}
    fields = fields | {"outputs": {"n": "1"}} if lacking == "workflow-status" else fields
    fields.pop(lacking, None)

    for response in (
        await server.http.post("/workflow", json=fields | ({} if lacking == "name" else {"name": "other"})),
        await server.http.put("/workflow/double", json={"data": fields}),
    ):
        assert (response.status_code, response.json()["status"]) == (400, "error")
        assert lacking in response.json()["error"]["message"]
    stored = await server.mill.store.definitions.current("workflow")
    assert [(each.name, each.revision) for each in stored] == [("broken", 1), ("double", 1), ("reply", 1)]


async def test_definitions_are_filtered_sorted_and_paged(server):
    search = {"filters": {"name": {"$regex": "e$|^r"}}, "sorters": [["slug", -1]], "page": 2, "page_size": 1}

    page = (await server.http.post("/workflow/search", json=search)).json()

    assert [each["name"] for each in page["data"]] == ["double"]
    assert (page["total"], page["pagination"]) == (2, {"page": 2, "page_size": 1, "total": 2})


@pytest.mark.parametrize(
    ("keys", "status", "scheduled"),
    [
        ({}, "inactive", False),
        ({"context": {"status": "active", "config-frequency": 5}}, "active", True),
        ({"status": "active", "context": {"status": "inactive", "config-frequency": 99999999}}, "active", False),
        ({"status": "active", "jobs": [{"name": "tick", "target": "new", "interval": 60}]}, "active", True),
    ],
)
async def test_an_agent_shows_its_schedule_and_last_run(server, keys, status, scheduled):
    fields = agent("new", {"name": "double", "condition": True}, **keys)["agent"]

    new = await data(server.http.post("/agent", json=fields))
    await server.mill.run("new", {})

    assert (new["status"], new["scheduled"], new["last_execution"]) == (status, scheduled, None)
    assert new["workflows"] == [{"name": "double", "condition": "True"}]
    assert (await data(server.http.get("/agent/new")))["last_execution"] >= new["created"]


async def test_a_name_may_hold_a_slash_or_a_space(server):
    await data(server.http.post("/workflow", json=FIELDS["workflow"] | {"name": "team/día uno"}))

    assert (await data(server.http.get("/workflow/team/día uno")))["name"] == "team/día uno"
    assert (await data(server.http.post("/workflow/execute/team/día uno")))["status"] == "executed"


async def test_documents_are_created_searched_and_deleted(server):
    http = server.http
    first = await data(http.post("/document", json={"name": "note", "value": {"n": 1}, "source": "app"}))
    second = await data(http.post("/document", json={"name": "note", "n": 2, "title": "Two", "content": "Deux"}))

    async def found(**body):
        return [each["value"]["n"] for each in await data(http.post("/document/search", json=body))]

    assert (first["metadata"], second["title"]) == ({"source": "app"}, "Two")
    assert (await data(http.get(f"/document/{second['_id']}")))["content"] == "Deux"
    assert await found(sort="-updated") == await found(sorters=["value.n", -1]) == [2, 1]
    assert await found(filters={"created": {"$gt": "2024-01-01T00:00:00Z"}}, page=2, page_size=1) == [2]
    assert await found(filters={"value.n": {"$lt": 2}}) == [1]
    assert (await http.delete("/document/note")).status_code == 400
    await data(http.delete(f"/document/{first['_id']}"))
    assert (await data(http.get("/document/note")))["_id"] == second["_id"]


async def test_an_upload_answers_for_each_dataset(server, tmp_path):
    folder = shared("corpus/gallery/agent-templates/article-summary")
    archive = Path(shutil.make_archive(tmp_path / "article-summary", "zip", folder))

    datasets = await data(server.http.post("/templates/upload", files={"file": archive.read_bytes()}))

    assert [(each["type"], each["status"]) for each in datasets] == [("prompt", True), ("workflow", True)]


@pytest.mark.parametrize("private", [False, True])
async def test_a_template_comes_from_git_and_only_a_private_repository_gets_the_token(server, tmp_path, private):
    folder = tmp_path / "gallery/kits/greeter"
    folder.mkdir(parents=True)
    for name, text in kit({"greet.yml": workflow_text("greet")}).items():
        (folder / name).write_text(text)
    committed(tmp_path / "gallery")
    expected = f"Basic {b64encode(b'x-access-token:a-token').decode()}" if private else None

    with git_server(tmp_path, expected) as git:
        repository = {"repo_url": f"{git.url}/gallery/", "private_repository": private, "gh_token": "a-token"}
        listing = await data(server.http.post("/templates/directories/git", json=repository | {"branch": "main"}))
        chosen = repository | {"repo_branch": "main", "template": "kits/greeter"}
        await data(server.http.post("/templates/git", json=[chosen]))

    [offer] = listing["directories"]
    assert (offer["path"], [each["path"] for each in offer["datasets"]]) == ("kits/greeter", ["greet.yml"])
    assert (await data(server.http.post("/workflow/execute/greet")))["status"] == "executed"


@pytest.mark.parametrize(
    ("role", "method", "path", "body"),
    [
        ("viewer", "POST", "/workflow/execute/double", {}),
        ("viewer", "POST", "/agent/stream/quadruple", {}),
        ("runner", "POST", "/mapping", FIELDS["mapping"]),
        ("runner", "DELETE", "/workflow/double", None),
        ("runner", "POST", "/document", {"name": "note"}),
        ("runner", "POST", "/templates/git", []),
        ("editor", "POST", "/connector", SCRIPT),
    ],
)
async def test_a_token_with_too_few_rights_is_refused(server, role, method, path, body):
    response = await server.http.request(method, path, json=body, headers={"X-Api-Token": await server.token(role)})

    assert (response.status_code, response.json()["error"]["code"]) == (403, 403)


async def test_only_the_health_check_needs_no_token(server):
    del server.http.headers["Authorization"]

    assert (await server.http.get("/system/client-health-check")).json()["status"] is True
    assert (await server.http.post("/workflow/search")).json()["error"]["code"] == 401
