import asyncio
import os
import sys

import pytest

from flowmill.app.mill import Flowmill
from flowmill.core.problem import Invalid
from flowmill.gallery import contents, scan, stamps
from tests.support.folders import connector, index, manifest, places, workflow, write


@pytest.fixture
async def mill(tmp_path):
    async with Flowmill(project=tmp_path, environ={}) as mill:
        yield mill


async def stored(mill):
    return {definition.name: definition.revision for definition in await mill.store.definitions.current()}


async def answer(mill, name):
    return (await mill.run(name)).outputs["answer"]


async def refusal(mill, name):
    with pytest.raises(Invalid) as caught:
        await mill.run(name)
    return caught.value.problems


async def test_editing_a_file_is_all_it_takes(mill, tmp_path):
    for number in range(1, 10):  # same size, same modification time, and as quickly as can be
        os.utime(write(tmp_path, {"flows/a.yml": workflow("a", number)}) / "flows/a.yml", (1, 1))
        assert await answer(mill, "a") == number

    definition = await mill.store.definitions.get("workflow", "a")
    assert (definition.revision, definition.project_file) == (9, "flows/a.yml")


async def test_a_definition_follows_its_file_and_is_archived_with_it(mill, tmp_path):
    write(tmp_path, {"a.yml": workflow("a"), "b.yml": workflow("b"), "c.yml": workflow("c")})
    await mill.sync()
    (tmp_path / "a.yml").rename(tmp_path / "moved.yml")
    (tmp_path / "b.yml").unlink()
    write(tmp_path, {"c.yml": workflow("renamed")})

    assert await mill.sync() == []
    assert await stored(mill) == {"a": 1, "renamed": 1}


async def test_unchanged_files_are_not_read_again_by_any_process(mill, tmp_path, monkeypatch):
    monkeypatch.setattr(stamps, "_TICK_NS", 0)
    write(tmp_path, {"a.yml": workflow("a") + "  colour: red\n", "compose.yml": "services: {}"})
    problems = await mill.sync()
    monkeypatch.delattr(contents, "read_file")

    async with Flowmill(project=tmp_path, environ={}) as other:
        assert await other.sync() == await mill.sync() == problems
    assert places(problems) == [("unknown-key", "a.yml", 12)]


async def test_a_script_is_part_of_its_connector(mill, tmp_path):
    write(tmp_path, {"c.yml": connector("tool", "code/tool.py")})
    assert places(await mill.sync()) == [("file-not-found", "c.yml", 4)]

    for revision in (1, 2):
        write(tmp_path, {"code/tool.py": f"x = {revision}"})
        assert await mill.sync() == []
        assert await stored(mill) == {"tool": revision}


async def test_only_changed_datasets_are_written(mill, tmp_path):
    write(
        tmp_path, {"_install.yml": manifest("d.yml"), "d.yml": index("a.json", "b.json"), "a.json": "1", "b.json": "1"}
    )
    await mill.sync()
    await mill.store.commit(mill.store.documents.deleting({"name": "a.json"}))
    write(tmp_path, {"b.json": "2"})
    await mill.sync()

    assert [(found["name"], found["value"]) for found in await mill.store.documents.find({})] == [("b.json", 2)]


@pytest.mark.parametrize(
    "broken",
    [workflow("a", "$.get("), workflow("a") + "\tx: 1\n", "oops", workflow("a").encode("utf-16")],
    ids=["expression", "yaml", "unrecognisable", "encoding"],
)
async def test_a_broken_file_stops_its_own_workflow_and_no_other(mill, tmp_path, broken):
    write(tmp_path, {"a.yml": workflow("a"), "b.yml": workflow("b", 2)})
    await mill.sync()
    write(tmp_path, {"a.yml": broken})

    assert (await refusal(mill, "a"))[0].at.file.endswith("a.yml")
    assert await answer(mill, "b") == 2
    async with Flowmill(project=tmp_path, environ={}) as other:
        assert await refusal(other, "a") == await refusal(mill, "a")
    write(tmp_path, {"a.yml": workflow("a", 3)})
    assert await answer(mill, "a") == 3


async def test_a_file_that_never_worked_explains_its_name(mill, tmp_path):
    write(tmp_path, {"a.yml": workflow("a", "{'k': 1} if x: else")})
    assert places(await refusal(mill, "a")) == [("yaml-syntax", "a.yml", 11)]


@pytest.mark.parametrize(("removed", "left"), [("a.yml", 2), ("b.yml", 1)])
async def test_two_files_with_one_name_are_an_error_until_one_goes(mill, tmp_path, monkeypatch, removed, left):
    monkeypatch.setattr(stamps, "_TICK_NS", 0)
    write(tmp_path, {"a.yml": workflow("same", 1), "b.yml": workflow("same", 2)})

    [problem] = await refusal(mill, "same")
    assert "a.yml:2" in problem.cause and "b.yml:2" in problem.cause
    (tmp_path / removed).unlink()
    assert await answer(mill, "same") == left


async def test_what_is_not_ours_is_passed_over(mill, tmp_path):
    hidden = [".github", "node_modules/x", "env/lib", "other"]
    files = {
        "docker-compose.yml": "services:\n  agent:\n    name: x\n",
        "ci/gitlab.yml": "workflow:\n  name: build\nstages: [test]\n",
        "codemagic.yaml": "workflows:\n  ios:\n    name: x\n",
        "chart/pod.yaml": "{{- if .Values.on }}\napiVersion: v1\n",
        "env/pyvenv.cfg": "",
        "other/flowmill.yml": "",
        "a.yml": workflow("a"),
    }
    write(tmp_path, files | {f"{folder}/w.yml": workflow("hidden") for folder in hidden})
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.yml")

    assert [problem for problem in await mill.sync() if problem.at.file != "pipe.yml"] == []
    assert await stored(mill) == {"a": 1}


async def test_templates_load_only_in_a_declared_project(mill, tmp_path):
    write(tmp_path / "kit", {"_install.yml": manifest("w.yml"), "w.yml": workflow("w"), "old.yml": workflow("old")})
    await mill.sync()
    assert await stored(mill) == {}

    write(tmp_path, {"flowmill.yml": ""})
    await mill.sync()
    assert await stored(mill) == {"w": 1}


async def test_a_copied_template_loads_new_files_and_prefers_listed_ones(mill, tmp_path):
    files = {"a.yml": workflow("a", 1), "stale.yml": workflow("a", 2), "new.yml": workflow("new", 3)}
    write(tmp_path, files | {"_install.yml": manifest("a.yml")})

    assert (await answer(mill, "a"), await answer(mill, "new")) == (1, 3)


async def test_of_a_large_undeclared_folder_only_the_top_and_known_files_load(mill, tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "MAX_UNDECLARED_ENTRIES", 10)
    write(tmp_path, {"flows/known.yml": workflow("known")})
    await mill.sync()
    write(
        tmp_path,
        {f"data/{n}/x": "" for n in range(20)} | {"top.yml": workflow("top"), "flows/new.yml": workflow("new")},
    )

    [warning] = await mill.sync()
    assert "flowmill.yml" in warning.fix
    assert await stored(mill) == {"known": 1, "top": 1}


async def test_of_the_users_home_only_the_top_loads(mill, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write(tmp_path, {"a.yml": workflow("a"), "Downloads/b.yml": workflow("b")})))

    assert await mill.sync() == []
    assert await stored(mill) == {"a": 1}


async def test_the_projects_file_wins_over_an_install(mill, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(stamps, "_TICK_NS", 0)
    write(tmp_path, {"a.yml": workflow("a", 1)})
    await mill.sync()
    installed = await mill.install(
        write(tmp_path_factory.mktemp("kit"), {"a.yml": workflow("a", 2), "b.yml": workflow("b")})
    )

    assert [warning.code for warning in installed.warnings] == ["project-wins"]
    assert (await answer(mill, "a"), await answer(mill, "b")) == (1, 1)


async def test_projects_that_share_a_home_keep_each_others_definitions(tmp_path):
    for name in ("one", "two", "one"):
        async with Flowmill(tmp_path / "home", write(tmp_path / name, {"w.yml": workflow(name)}), {}) as mill:
            await mill.sync()
            found = await stored(mill)

    assert found == {"one": 1, "two": 1}


async def test_processes_that_sync_at_once_make_one_revision(mill, tmp_path):
    write(tmp_path, {f"{n}.yml": workflow(f"w{n}") for n in range(20)} | {"d.yml": index("a.txt"), "a.txt": "a"})
    code = """
import asyncio
from flowmill.app.mill import Flowmill
async def main():
    async with Flowmill() as mill:
        assert await mill.sync() == []
asyncio.run(main())
"""
    children = [await asyncio.create_subprocess_exec(sys.executable, "-c", code, cwd=tmp_path) for _ in range(3)]

    assert [await child.wait() for child in children] == [0, 0, 0]
    assert await mill.store.definitions.version() == 20
    assert await mill.store.documents.count({}) == 1
