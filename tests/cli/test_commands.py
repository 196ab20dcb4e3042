import shlex

import pytest

from flowmill.cli import COMMANDS
from flowmill.gallery.library import builtin_templates
from tests.support.folders import workflow
from tests.support.needs import ROOT, missing


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_is_in_the_manual(flowmill, command):
    assert flowmill(command, "--help").stdout.startswith(f"usage: flowmill {command}")
    assert f"flowmill {command}" in (ROOT / "docs/cli.md").read_text()


def test_looking_leaves_nothing_behind(flowmill, echo):
    for command in ("runs", "definitions", "documents", "secrets", "templates", "users", "doctor", "validate"):
        flowmill(command)
    assert list(flowmill.folder.iterdir()) == [echo]


def test_validate_lists_every_problem_and_strict_refuses_more(flowmill, echo):
    echo.write_text(echo.read_text() + "  titel: Echo\n")
    assert "echo.yml:9:3: warning" in flowmill("validate", "echo.yml").stdout
    flowmill.write("bad.yml", "mapping: {name: bad, outputs: {a: \"$.get('a'\"}}")
    problems = flowmill.json("validate", "echo.yml", "--strict", "bad.yml", "--json", status=2)
    assert [(p["file"], p["line"], p["severity"]) for p in problems] == [
        ("echo.yml", 9, "error"),
        ("bad.yml", 1, "error"),
    ]


def test_a_secret_is_asked_for_then_used_and_never_shown(flowmill, anywhere):
    flowmill.write("../key.yml", workflow("key", answer="$TOKEN"))
    assert "flowmill secrets set TOKEN" in flowmill("install", "../key.yml").stderr
    assert "FLOWMILL_URL" in flowmill.environ or "no value for TOKEN (in key)" in flowmill("doctor").stdout

    said = [
        flowmill("secrets", "set", "TOKEN", "hunter2-hunter2", status=2),
        flowmill("secrets", "set", "TOKEN=hunter2-hunter2", status=2),
        flowmill("secrets", "set", "TOKEN", stdin="hunter2-hunter2\r\n"),
        flowmill("doctor"),
    ]
    assert not any("hunter2" in each.stdout + each.stderr for each in said)
    assert flowmill.json("run", "key")["answer"] == "hunter2-hunter2"
    assert {"name": "TOKEN", "source": "vault"} in flowmill.json("secrets", "list", "--json")
    flowmill("secrets", "delete", "TOKEN")
    assert "vault" not in flowmill("secrets", "list").stdout


def test_doctor_names_the_default_model_without_calling_it(flowmill, provider):
    report = flowmill("doctor").stdout
    assert "`default` means openai/" in report and "OPENAI_API_KEY" in report
    assert provider.KEY not in report and provider.requests == []


def test_doctor_finds_a_damaged_store(flowmill, echo):
    flowmill("run", "echo")
    with (flowmill.folder / ".flowmill/flowmill.db").open("r+b") as store:
        store.seek(-4096, 2)
        store.write(b"\xff" * 4096)
    assert "is damaged" in flowmill("doctor", status=1).stdout


def test_documents_are_searched_reindexed_and_deleted(flowmill, provider, anywhere):
    flowmill("install", "knowledge-base")
    flowmill("run", "load-text", "source=pets", "text=cats purr\n\ndogs bark\n\nfish swim")
    search = ("documents", "search", "knowledge-passage", "--json", "--limit", 1)
    assert flowmill.json(*search, "--sort", "metadata.position:desc")[0]["value"]["text"] == "fish swim"

    flowmill("documents", "reindex", "knowledge-passage", "--model", "openai/text-embedding-3-large")
    assert flowmill.json("documents", "list", "--json")[0]["model"] == "openai/text-embedding-3-large"
    [found] = flowmill.json(*search, "--query", "dogs")
    assert flowmill.json("documents", "show", found["_id"])["value"]["text"] == "dogs bark"

    flowmill("documents", "delete", found["_id"])
    by_filter = ("documents", "delete", "--filter", '{"metadata.source": "pets"}')
    assert "would delete 2 documents" in flowmill(*by_filter, status=2).stderr
    flowmill("documents", "delete", "--filter", "{}", "--yes", status=2)
    assert "Deleted 2 documents" in flowmill(*by_filter, "--yes").stderr


@pytest.mark.parametrize("template", builtin_templates())
def test_a_new_project_runs_at_once(flowmill, provider, template):
    *_, change_folder, example = map(shlex.split, flowmill("init", template).stderr.splitlines())
    flowmill.folder /= change_folder[1]
    assert flowmill.json(*example[1:])["workflow-status"] == "executed"
    assert flowmill.json("validate", "--strict", "--json") == []


def test_init_overwrites_nothing(flowmill):
    readme, mine = flowmill.write("README.md", "mine"), flowmill.write("workflows/ask.yml", "mine")
    assert "workflows/ask.yml" in flowmill("init", "knowledge-base", ".", status=2).stderr
    assert mine.read_text() == "mine" and not (flowmill.folder / "flowmill.yml").exists()
    mine.unlink()
    flowmill("init", "knowledge-base", ".")
    assert readme.read_text() == "mine" and "name: ask" in mine.read_text()


def test_the_demo_answers_with_local_models_and_leaves_no_trace(flowmill, provider):
    process = flowmill.start("demo")
    stdout, stderr = process.communicate()
    if "[download-failed]" in stderr or "[model-not-found]" in stderr:
        missing("the local models cannot be downloaded")
    assert process.returncode == 0, stderr
    assert "12 euros" in stdout.partition("Answer:")[2] and "Saturday" in stdout.partition("Reply:")[2]
    assert provider.requests == [] and list(flowmill.folder.iterdir()) == []
