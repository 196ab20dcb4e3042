import json

import pytest

from flowmill.core.problem import FlowmillError, Invalid
from flowmill.gallery import library
from tests.support.folders import connector, index, manifest, places, workflow, write

SCRIPT = "def go(request):\n    return {'status': True, 'data': {}}\n"
API = json.dumps({"openapi": "3.0.0", "servers": [{"url": "https://api.example"}], "paths": {"/teams": {"get": {}}}})


def calling(name, command):
    return workflow("caller", task=f"type: connector\n              connector: {{name: {name}, command: {command}}}")


async def refused(mill, source, **options):
    with pytest.raises(Invalid) as caught:
        await mill.install(source, **options)
    assert await mill.store.definitions.version() == await mill.store.documents.count({}) == 0
    return caught.value.problems


def names(installed):
    return [saved.name for saved in installed.definitions]


async def test_an_install_tells_what_it_did(mill, tmp_path):
    files = {
        "_install.yml": manifest("a.yml", "c/tool.yml", "docs.yml"),
        "a.yml": workflow("a") + "  context-variables:\n    tool: {key: $TOOL_KEY}\n",
        "c/tool.yml": connector("tool", "tool.py"),
        "c/tool.py": SCRIPT,
        "docs.yml": index("guide.md"),
        "guide.md": "# Guide\n",
        "unlisted.yml": workflow("unlisted"),
    }
    installed = await mill.install(write(tmp_path / "kit", files))

    assert (installed.template, names(installed), installed.documents) == ("kit", ["a", "tool"], ["guide.md"])
    assert (installed.secrets, installed.host_code, installed.warnings) == (["TOOL_KEY"], ["tool"], [])
    assert (await mill.store.definitions.get("connector", "tool")).attachment == SCRIPT


async def test_p26_installing_again_changes_only_what_changed(mill, tmp_path):
    files = {"a.yml": workflow("a"), "b.yml": workflow("b"), "d.yml": index("n.json"), "n.json": "1"}
    await mill.install(write(tmp_path, files | {"_install.yml": manifest("a.yml", "b.yml", "d.yml")}))
    again = await mill.install(write(tmp_path, {"b.yml": workflow("b", 2), "n.json": "2"}) / "_install.yml")

    assert [(saved.revision, saved.change) for saved in again.definitions] == [(1, "unchanged"), (2, "changed")]
    assert [document["value"] for document in await mill.store.documents.find({})] == [2]
    assert again.warnings == []


async def test_a_refused_install_stores_nothing_and_lists_every_problem(mill, tmp_path):
    files = {
        "_install.yml": manifest("good.yml", "goood.yml", "tab.yml", "tool.yml", "d.yml"),
        "good.yml": workflow("good"),
        "tab.yml": "workflow:\n\tname: x\n",
        "tool.yml": connector("tool", "gone.py"),
        "d.yml": index("fine.txt", "bad.jsonl"),
        "fine.txt": "fine",
        "bad.jsonl": "{}\n\n{oops}\n",
    }
    problems = await refused(mill, write(tmp_path, files))

    assert places(problems) == [
        ("file-not-found", "_install.yml", 5),
        ("yaml-syntax", "tab.yml", 2),
        ("file-not-found", "tool.yml", 4),
        ("bad-json", "bad.jsonl", 3),
    ]
    assert problems[0].fix == "write 'good.yml'"


async def test_p19_a_repeated_key_warns_in_an_install_and_is_refused_when_strict(mill, tmp_path):
    path = write(tmp_path, {"a.yml": workflow("no") + "      outputs:\n        on: 12:30\n"}) / "a.yml"

    [warning] = (await mill.install(path)).warnings
    [error] = await mill.validate([path], strict=True)

    assert (warning.severity, error.severity) == ("warning", "error")
    assert all(part in problem.cause for part in ("'outputs'", "line 10", "line 12") for problem in (warning, error))
    assert (await mill.store.definitions.get("workflow", "no")).body["tasks"][0]["outputs"] == {"on": "12:30"}


async def test_a_folder_needs_no_manifest(mill, tmp_path):
    write(tmp_path, {"a.yml": workflow("a"), "deep/b.yaml": workflow("b"), "compose.yml": "services: {}"})
    assert names(await mill.install(tmp_path)) == ["a", "b"]


async def test_of_two_files_with_one_name_only_a_manifest_can_choose(mill, tmp_path):
    write(tmp_path, {"a.yml": workflow("same", 1), "b.yml": workflow("same", 2)})
    [problem] = await refused(mill, tmp_path)
    assert "a.yml:2" in problem.cause and "b.yml:2" in problem.cause

    installed = await mill.install(write(tmp_path, {"_install.yml": manifest("b.yml", "a.yml")}))
    assert places(installed.warnings) == [("defined-twice", "a.yml", 2)]
    assert (await mill.store.definitions.get("workflow", "same")).at.file.endswith("a.yml")


async def test_one_template_of_a_gallery_has_to_be_picked(mill, tmp_path):
    for name in ("one", "two"):
        write(tmp_path / "kits" / name, {"_install.yml": manifest("w.yml"), "w.yml": workflow(name)})

    with pytest.raises(FlowmillError, match="--template: kits/one, kits/two"):
        await mill.install(tmp_path)
    with pytest.raises(FlowmillError, match="write 'kits/two'"):
        await mill.install(tmp_path, template="kits/tow")
    with pytest.raises(FlowmillError, match="template-not-found"):
        await mill.install(tmp_path / "kits/one", template="../two")
    assert names(await mill.install(tmp_path, template="two")) == ["two"]


async def test_a_source_with_nothing_in_it_is_refused(mill, tmp_path):
    assert [problem.code for problem in await refused(mill, tmp_path)] == ["nothing-found"]


async def test_built_in_templates_and_definitions_go_by_name(mill, tmp_path, monkeypatch):
    files = {
        "templates/starter/_install.yml": manifest("w.yml"),
        "templates/starter/w.yml": calling("api", "get-teams"),
        "connectors/api.yml": connector("api", "api.json", "restapi"),
        "connectors/api.json": API,
    }
    monkeypatch.setattr(library, "LIBRARY", write(tmp_path, files))

    assert (await mill.install("starter")).warnings == []
    assert names(await mill.install("templates/starter")) == ["caller"]
    assert library.builtin("connector", "api").attachment == API
    assert library.builtin("connector", "../templates/starter/w") is library.builtin("prompt", "api") is None
    with pytest.raises(FlowmillError, match="write 'starter'"):
        await mill.install("strater")


async def test_references_are_checked_against_the_install_and_the_store(mill, tmp_path):
    write(
        tmp_path,
        {"w.yml": calling("api", "get-taems"), "api.yml": connector("api", "a.json", "restapi"), "a.json": API},
    )

    assert places((await mill.install(tmp_path / "w.yml")).warnings) == [("undefined-reference", "w.yml", 10)]
    await mill.install(tmp_path / "api.yml")
    [warning] = (await mill.install(tmp_path / "w.yml")).warnings
    assert (warning.at.line, warning.severity) == (10, "warning")
    assert "get-teams" in warning.fix


async def test_a_model_connector_needs_no_definition_and_no_script(mill, tmp_path):
    write(tmp_path, {"w.yml": calling("google-genai", "invoke_prompt"), "c.yml": connector("google-genai", "gone.py")})

    assert (await mill.install(tmp_path / "w.yml")).warnings == []
    assert (await mill.install(tmp_path / "c.yml")).host_code == []


async def test_replacing_another_templates_definition_warns_unless_it_is_the_same(mill, tmp_path):
    for name, answer in (("one", 1), ("two", 1), ("three", 2)):
        write(tmp_path / name, {"w.yml": workflow("shared", answer)})
    await mill.install(tmp_path / "one")

    assert (await mill.install(tmp_path / "two")).warnings == []
    [warning] = (await mill.install(tmp_path / "three")).warnings
    assert warning.code == "replaces-definition" and "'two'" in warning.cause


@pytest.mark.parametrize("text", ["", "- a.yml", "datasets: a.yml", "datasets: [a.yml]", "datasets: [{type: agent}]"])
async def test_a_misshapen_manifest_is_refused_with_its_line(mill, tmp_path, text):
    problems = await refused(mill, write(tmp_path, {"_install.yml": text, "a.yml": workflow("a")}))
    assert problems[0].at.line == 1


async def test_a_template_may_list_its_neighbours_definitions(mill, tmp_path):
    files = {
        "kits/a/_install.yml": manifest("../../connectors/x/x.yml", "own.yml"),
        "kits/a/own.yml": connector("own", "../b/shared.py"),
        "kits/b/_install.yml": manifest(),
        "kits/b/shared.py": SCRIPT,
        "connectors/x/x.yml": connector("x", "x.py"),
        "connectors/x/x.py": SCRIPT,
    }
    assert (await mill.install(write(tmp_path, files) / "kits/a")).host_code == ["x", "own"]


@pytest.mark.parametrize(
    "path", ["{tmp}/private.txt", "../private.txt", "link.txt", "up/private.txt", ".env", ".git/x"]
)
@pytest.mark.parametrize("naming", [index, lambda path: connector("c", path)], ids=["document", "script"])
async def test_a_template_cannot_name_other_files_of_the_machine(mill, tmp_path, path, naming):
    files = {"_install.yml": manifest("x.yml"), "x.yml": naming(path.format(tmp=tmp_path)), ".env": "", ".git/x": ""}
    template = write(write(tmp_path, {"private.txt": "private"}) / "kit", files)
    (template / "link.txt").symlink_to(tmp_path / "private.txt")
    (template / "up").symlink_to(tmp_path)

    assert [problem.code for problem in await refused(mill, template)] == ["path-out-of-bounds"]


@pytest.mark.parametrize("path", ["../../../../../far.yml", "../.hidden/w.yml", "../notes.txt"])
async def test_a_manifest_reaches_only_visible_yaml_nearby(mill, tmp_path, path):
    write(tmp_path, dict.fromkeys(["far.yml", "a/b/c/d/.hidden/w.yml", "a/b/c/d/notes.txt"], workflow("w")))
    template = write(tmp_path / "a/b/c/d/kit", {"_install.yml": manifest(path)})

    assert places(await refused(mill, template)) == [("path-out-of-bounds", "_install.yml", 3)]
