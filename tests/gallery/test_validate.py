from flowmill.app.settings import load_settings
from flowmill.app.templates import Templates
from flowmill.core.definition import KINDS
from flowmill.core.library import LIBRARY
from flowmill.gallery.library import builtin, builtin_templates
from tests.support.folders import connector, manifest, places, workflow, write


async def validate(tmp_path, *paths, project=None, strict=False):
    return await Templates(load_settings(tmp_path / "home", project, {})).validate(paths, strict=strict)


async def test_a_folder_of_templates_is_checked_whole_without_a_home(tmp_path):
    files = {
        "one/_install.yml": manifest("w.yml", "gone.yml"),
        "one/w.yml": workflow("same"),
        "one/unlisted.yml": "workflow: [",
        "two/_install.yml": manifest("w.yml"),
        "two/w.yml": workflow("same", "$.get("),
        "loose.yml": workflow("loose").replace("workflow:", "workflw:"),
        "compose.yml": "services: [",
    }
    problems = await validate(write(tmp_path, files), tmp_path, tmp_path / "nowhere")

    assert problems[0].code == "source-not-found"
    assert [place[1:] for place in places(problems[1:])] == [("loose.yml", 1), ("_install.yml", 5), ("w.yml", 11)]
    assert not (tmp_path / "home").exists()


async def test_a_broken_definition_is_not_also_called_missing(tmp_path):
    write(tmp_path, {"w.yml": workflow("w", task="type: mapping"), "m.yml": "mapping:\n  name: step\n  outputs: ["})

    assert [problem.code for problem in await validate(tmp_path, tmp_path)] == ["yaml-syntax"]


async def test_strict_makes_errors_of_unknown_keys(tmp_path):
    write(tmp_path, {"_install.yml": manifest("w.yml") + "stup: {}\n", "w.yml": workflow("w") + "  colour: red\n"})

    for strict, severity in ((False, "warning"), (True, "error")):
        problems = await validate(tmp_path, tmp_path, strict=strict)
        assert [(problem.code, problem.severity) for problem in problems] == [("unknown-key", severity)] * 2


async def test_one_file_of_a_project_may_use_the_others(tmp_path):
    files = {
        "flows/w.yml": workflow("w", task="type: mapping"),
        "step.yml": "mapping:\n  name: step\n  outputs: {a: 1}\n",
        "tools/c.yml": connector("c", "../scripts/c.py"),
        "scripts/c.py": "def go(request): ...",
    }
    paths = write(tmp_path, files) / "flows/w.yml", tmp_path / "tools/c.yml"

    assert await validate(tmp_path, *paths, project=tmp_path) == []
    assert [p.code for p in await validate(tmp_path, *paths)] == ["undefined-reference", "path-out-of-bounds"]


async def test_the_built_in_library_is_flawless_and_found_by_name(tmp_path):
    files = [(kind, path) for kind in KINDS for path in LIBRARY.glob(f"{kind}s/*.yml")]

    assert [path for kind, path in files if builtin(kind, path.stem) is None] == []
    assert await validate(tmp_path, *(path for _, path in files), *builtin_templates().values(), strict=True) == []
