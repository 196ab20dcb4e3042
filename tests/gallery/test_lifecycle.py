from dataclasses import replace
from io import BytesIO
from zipfile import ZipFile

import pytest

from flowmill.app.mill import Flowmill
from flowmill.core.problem import Conflict
from flowmill.formats.workflow import read_definitions
from tests.support.folders import connector, index, workflow, write
from tests.support.kits import SCRIPT, calling, kit, zipped

ASKING = workflow("ask", task="type: prompt\n              connector: {name: openai, model: gpt-5-mini}")


@pytest.fixture
def install(templates, tmp_path):
    return lambda folder, files, version="1", **options: templates.install(
        str(write(tmp_path / folder, kit(files, version))), **options
    )


async def answer(mill, name):
    return (await mill.run(name)).outputs["answer"]


async def save(mill, text):
    await mill.store.commit(mill.store.definitions.saving(read_definitions(text, "edit.yml")[0]))


async def current(mill):
    return {(each.kind, each.name): (each.body, each.attachment) for each in await mill.store.definitions.current()}


async def values(mill):
    return {document["name"]: document["value"] for document in await mill.store.documents.find({})}


def named(views):
    return [view["name"] for view in views]


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


async def test_a_preview_says_what_the_install_then_does_and_changes_nothing(mill, install):
    await install("other", {"s.yml": workflow("shared")})
    await install("kit", {"a.yml": workflow("a"), "old.yml": workflow("old")})
    await mill.secrets.set("SET", "value")
    files = {"a.yml": workflow("a", 2), "s.yml": workflow("shared", 2), "t.py": SCRIPT}
    files["ask.yml"] = ASKING + "  context-variables: {openai: {api_key: $SET, organization: $UNSET}}\n"
    files["t.yml"] = connector("tool", "t.py")
    version = await mill.store.definitions.version()

    preview = await install("kit", files, "2", preview=True)

    assert await mill.store.definitions.version() == version
    assert [saved["change"] for saved in preview["definitions"]] == ["changed", "changed", "added", "added"]
    assert (named(preview["archived"]), named(preview["replaced"])) == (["old"], ["shared"])
    assert (preview["secrets"], preview["missing_secrets"]) == (["SET", "UNSET"], ["UNSET"])
    assert (preview["models"], preview["host_code"]) == (["openai/gpt-5-mini"], ["tool"])
    assert await install("kit", files, "2") == preview | {"preview": False}
    for saved in preview["definitions"]:
        assert (await mill.store.definitions.get(saved["kind"], saved["name"])).revision == saved["revision"]


async def test_a_clash_is_refused_without_replace_and_undone_by_uninstall(mill, templates, install):
    await install("one", {"w.yml": workflow("w", 1)})
    with pytest.raises(Conflict, match=r"'two' would replace the workflow 'w' of the template 'one'"):
        await install("two", {"w.yml": workflow("w", 2)}, replace=False)
    assert named(await templates.list()) == ["one"]

    replaced = (await install("two", {"w.yml": workflow("w", 2)}))["replaced"]
    assert replaced == [{"kind": "workflow", "name": "w", "template": "one", "revision": 1}]
    assert await answer(mill, "w") == 2
    assert named((await templates.uninstall("two"))["restored"]) == ["w"]
    assert await answer(mill, "w") == 1


async def test_an_identical_definition_is_shared_until_the_last_template_goes(mill, templates, install):
    for folder in ("one", "two"):
        assert codes(await install(folder, {"w.yml": workflow("w")}, replace=False)) == []

    assert named((await templates.uninstall("two"))["kept"]) == ["w"]
    assert named((await templates.uninstall("one"))["archived"]) == ["w"]
    assert await current(mill) == {}


async def test_what_another_template_uses_stays_until_that_one_goes(mill, templates, install):
    await install("tools", {"t.yml": connector("tool", "t.py"), "t.py": SCRIPT})
    await install("bot", {"w.yml": calling("w", "tool")})

    assert (await templates.uninstall("tools"))["kept"][0]["reason"] == "the workflow 'w' uses it"
    await templates.uninstall("bot")
    assert await current(mill) == {}


@pytest.mark.parametrize("theirs", [1, 2])
async def test_your_own_definition_is_there_again_after_an_uninstall(mill, templates, install, theirs):
    await save(mill, workflow("w", 1))
    assert codes(await install("kit", {"w.yml": workflow("w", theirs)})) == ["replaces-edit"] * (theirs - 1)
    await templates.uninstall("kit")
    assert await answer(mill, "w") == 1


async def test_folders_of_one_name_are_different_templates(mill, templates, install):
    await install("bots/kit", {"w.yml": workflow("a")})
    await install("tools/kit", {"w.yml": workflow("b")})
    await install("tools/kit", {"w.yml": workflow("b")})

    assert named(await templates.list()) == ["kit", "tools-kit"]
    assert len(await current(mill)) == 2


async def test_uploads_are_told_apart_by_their_manifests(mill, templates):
    for title, name in (("One", "a"), ("Two", "b"), ("One", "c")):
        await templates.install(zipped(kit({"w.yml": workflow(name)}, title=title)))

    assert named(await templates.list()) == ["one", "two"]
    assert [name for _, name in await current(mill)] == ["b", "c"]
    with pytest.raises(Conflict, match="no source"):
        await templates.upgrade("one")


async def test_an_upgrade_keeps_an_edit_or_says_where_it_went(mill, templates, install, tmp_path):
    await install("kit", {f"{name}.yml": workflow(name) for name in ("same", "both", "dropped", "gone")})
    for name in ("same", "both", "dropped"):
        await save(mill, workflow(name, 7))
    write(tmp_path / "kit", kit({"same.yml": workflow("same"), "both.yml": workflow("both", 2)}, "2"))

    result = await templates.upgrade("kit")

    assert (result["previous_version"], result["version"]) == ("1", "2")
    assert (named(result["kept"]), named(result["archived"])) == (["same", "dropped"], ["gone"])
    assert codes(result) == ["replaces-edit"] and "revision 2" in result["warnings"][0]["fix"]
    assert [await answer(mill, name) for name in ("same", "both", "dropped")] == [7, 2, 7]
    await templates.upgrade("kit", overwrite=True)
    assert await answer(mill, "same") == 1


async def test_a_changed_document_is_written_over_only_when_asked(mill, templates, install):
    await install("kit", {"i.yml": index("a.txt", "b.txt", "c.txt"), "a.txt": "1", "b.txt": "1", "c.txt": "1"})
    await mill.documents.upsert("b.txt", "from a run", {})
    files = {"i.yml": index("a.txt", "b.txt"), "a.txt": "2", "b.txt": "2"}

    assert codes(await install("kit", files)) == ["keeps-document"]
    assert await values(mill) == {"a.txt": "2", "b.txt": "from a run", "c.txt": "1"}
    await install("kit", files, overwrite=True)
    assert (await values(mill))["b.txt"] == "2"


@pytest.mark.parametrize("metadata", ["{}", "{b: [1, {c: null}], a: x}", "{$ref: 1, a.b: 2}"])
async def test_an_uninstall_deletes_documents_only_when_asked_and_only_its_own(mill, templates, install, metadata):
    files = {"i.yml": index("both.txt", "a.txt") + f"    metadata: {metadata}\n", "a.txt": "1", "both.txt": "1"}
    await install("other", {"i.yml": index("both.txt"), "both.txt": "1"})
    await install("kit", files)
    await templates.uninstall("kit")
    assert len(await values(mill)) == 2

    await install("kit", files)
    await mill.documents.save("a.txt", "from a run", {"run": 1})
    assert (await templates.uninstall("kit", data=True))["deleted_documents"] == ["a.txt"]
    assert await values(mill) == {"both.txt": "1", "a.txt": "from a run"}


async def test_many_documents_of_one_name_are_told_from_a_runs(mill, templates, install):
    entries = "".join(f"  - {{name: page, filename: a.txt, metadata: {{n: {n}}}}}\n" for n in range(30))
    await install("kit", {"i.yml": f"documents:\n{entries}", "a.txt": "1"})
    await mill.documents.save("page", "from a run", {"n": 30})

    assert len((await templates.uninstall("kit", data=True))["deleted_documents"]) == 30
    assert await values(mill) == {"page": "from a run"}


async def test_an_export_installs_to_the_same_definitions_with_edits_and_no_secrets(mill, templates, install, tmp_path):
    prompts = "prompts:\n  - {name: p, instruction: '1e3'}\n  - {name: q, instruction: first}\n"
    files = {"t/t.yml": connector("tool", "../lib/t.py"), "lib/t.py": SCRIPT, "p.yml": prompts, "a.csv": "x\n1\n"}
    files |= {"w.yml": calling("w", "tool") + "  context-variables: {tool: {key: $KEY}}\n", "i.yml": index("a.csv")}
    await install("kit", files)
    await save(mill, "prompt: {name: q, instruction: edited}")
    await mill.secrets.set("KEY", "a-long-secret-value")

    exported = await templates.export("kit")

    with ZipFile(BytesIO(exported)) as archive:
        assert not any(b"a-long-secret-value" in archive.read(name) for name in archive.namelist())
    async with Flowmill(home=tmp_path / "second", environ={}) as second:
        assert (await second.install(exported)).template == "kit"
        assert (await current(second), await values(second)) == (await current(mill), await values(mill))


async def test_a_secret_pasted_into_a_script_stops_the_export(mill, templates, install):
    await install("kit", {"t.yml": connector("tool", "t.py"), "t.py": SCRIPT})
    await mill.secrets.set("KEY", "a-long-secret-value")
    edited = replace(await mill.store.definitions.get("connector", "tool"), attachment="KEY = 'a-long-secret-value'")
    await mill.store.commit(mill.store.definitions.saving([edited]))

    with pytest.raises(Conflict, match="the secret KEY"):
        await templates.export("kit")
