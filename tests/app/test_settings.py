import re
from dataclasses import fields

import pytest

from flowmill.app.settings import find_project, load_settings
from flowmill.core.problem import Invalid
from flowmill.core.settings import Settings
from tests.support.folders import places, write
from tests.support.needs import ROOT


def problems(**arguments):
    with pytest.raises(Invalid) as caught:
        load_settings(**{"environ": {}} | arguments)
    return caught.value.problems


def test_arguments_win_over_the_environment_over_dotenv_over_the_file(tmp_path):
    file = "model: file\nembedding-model: file\nmodel-attempts: 1\nmodel_reasks: 1\n"
    dotenv = "FLOWMILL_MODEL=dotenv\nFLOWMILL_EMBEDDING_MODEL=dotenv\nFLOWMILL_MODEL_ATTEMPTS=2\n"
    write(tmp_path, {"flowmill.yml": file, ".env": dotenv})
    environ = {"FLOWMILL_MODEL": "process", "FLOWMILL_EMBEDDING_MODEL": "process"}

    settings = load_settings(project=tmp_path, environ=environ, model="argument", model_attempts=None)

    assert (settings.model, settings.embedding_model) == ("argument", "process")
    assert (settings.model_attempts, settings.model_reasks, settings.model_timeout) == (2, 1, 600)


def test_variables_take_the_settings_types(tmp_path):
    environ = {"FLOWMILL_CACHE_REPLIES": "on", "FLOWMILL_MODEL_TIMEOUT": "1.5", "FLOWMILL_MODELS": '{"old": "new"}'}
    settings = load_settings(tmp_path, environ=environ | {"FLOWMILL_MODEL_ATTEMPTS": ""})

    assert (settings.cache_replies, settings.model_timeout, settings.models) == (True, 1.5, {"old": "new"})
    assert settings.model_attempts == 6


def test_every_bad_setting_is_reported_with_its_line(tmp_path):
    file = "modle: x\nmodel-timeout: 30s\nmodels: [a]\nmodel-attempts: -1\nmodel: a\nmodel: b\n"
    write(tmp_path, {"flowmill.yml": file, ".env": "A=1\n\nFLOWMILL_CACHE_REPLIES=maybe\n"})

    found = problems(project=tmp_path)

    assert places(found) == [
        ("repeated-key", "flowmill.yml", 6),
        ("unknown-setting", "flowmill.yml", 1),
        *(("bad-setting", "flowmill.yml", line) for line in (2, 3, 4)),
        ("bad-setting", ".env", 3),
    ]
    assert found[1].fix == "write 'model'"


def test_a_mistyped_argument_is_refused(tmp_path):
    assert problems(home=tmp_path, cache_reply=True)[0].fix == "write 'cache_replies'"


def test_dotenv_supplies_credentials_as_people_write_them(tmp_path):
    text = "\ufeffA=1\r\nexport B = \"two words\" # note\r\nC=${A}-${OUTER}\r\nD='pa${ss}'\r\nOUTER=dotenv\r\n"
    settings = load_settings(project=write(tmp_path, {".env": text}), environ={"OUTER": "process"})

    assert settings.environ == {"A": "1", "B": "two words", "C": "1-process", "D": "pa${ss}", "OUTER": "process"}


def test_a_broken_dotenv_line_is_placed_but_not_shown(tmp_path):
    found = problems(project=write(tmp_path, {".env": "A=1\nKEY='hunter2\n"}))

    assert places(found) == [("bad-env-file", ".env", 2)]
    assert "hunter2" not in str(found[0])


@pytest.mark.parametrize("line", ["KEY:hunter2", "$env:KEY=hunter2", "KEY=\u201chunter2\u201d", "K\0E\0Y\0=\0hunter2"])
def test_a_dotenv_line_that_would_be_misread_is_refused(tmp_path, line):
    found = problems(project=write(tmp_path, {".env": f"PASSED_ON\nQUOTE='\u201ca\u201d'\n{line}\n"}))

    assert (places(found), "hunter2" in str(found[0])) == ([("bad-env-file", ".env", 3)], False)


@pytest.mark.parametrize("name", ["FLOWMILL_DAILY_BUGDET", "flowmill_daily_budget", "FLOWMILL_DAILY-BUDGET"])
def test_a_mistyped_variable_is_refused(tmp_path, name):
    in_file = problems(project=write(tmp_path, {".env": f"{name}=5"}))

    assert places(in_file) == [("unknown-setting", ".env", 1)]
    assert in_file[0].fix == problems(home=tmp_path, environ={name: "5"})[0].fix == "write 'FLOWMILL_DAILY_BUDGET'"


def test_other_variables_with_our_prefix_are_left_alone(tmp_path):
    names = "PORT SERVICE_HOST STORE_PORT TEMPORAL_PORT WORKER_PORT SECRET_MODEL API_KEY INPUTS RESULT VERSION"
    environ = {f"FLOWMILL_{name}": "1" for name in names.split()}

    assert load_settings(tmp_path, environ=environ).environ == environ


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("max-runs: 0", "max-runs cannot be '0'"),
        ("prices: {a: {input: $1}}", "prices['a']['input'] cannot be '$1'"),
        ("models: {a: }", "models['a'] cannot be empty"),
        ("smtp-url: [smtp://ann:hunter2@host]", "smtp-url cannot be that"),
    ],
)
def test_a_bad_setting_names_the_very_value_unless_it_is_secret(tmp_path, line, said):
    assert problems(project=write(tmp_path, {"flowmill.yml": line}))[0].cause == said


def test_home_is_the_argument_else_the_variable_else_in_the_project(tmp_path):
    environ = {"FLOWMILL_HOME": str(tmp_path / "variable")}

    assert load_settings(tmp_path / "argument", tmp_path, environ).home == tmp_path / "argument"
    assert load_settings(None, tmp_path, environ).home == tmp_path / "variable"
    assert load_settings(None, tmp_path, {}).home == tmp_path / ".flowmill"
    assert list(tmp_path.iterdir()) == []


def test_with_only_a_home_there_is_no_project(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"flowmill.yml": "model: here"}))

    assert load_settings(tmp_path / "home", environ={}).project is None
    assert load_settings(environ={}).model == "here"


@pytest.mark.parametrize("mark", ["flowmill.yml", ".flowmill/flowmill.db"])
def test_the_project_is_the_nearest_marked_folder(tmp_path, mark):
    write(tmp_path, {f"p/{mark}": "", "p/a/b/x": "", "other/x": ""})

    assert find_project(tmp_path / "p/a/b") == tmp_path / "p"
    assert find_project(tmp_path / "other") == tmp_path / "other"


def test_a_run_in_the_users_home_does_not_claim_the_folders_in_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write(tmp_path, {".flowmill/flowmill.db": "", "work/x": ""})))

    assert find_project(tmp_path / "work") == tmp_path / "work"


def test_the_manual_lists_every_setting():
    listed = set(re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE))

    assert listed == {field.name.replace("_", "-") for field in fields(Settings)} - {"home", "project", "environ"}
