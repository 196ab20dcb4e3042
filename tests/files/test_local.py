import pytest

from flowmill.core.caller import Caller
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings
from flowmill.files.local import readable_path


@pytest.fixture
def read(tmp_path):
    project = tmp_path / "project"
    files = ["data/a.txt", ".env", ".git/config", "state/key", "state/runs/1/made.txt", "state/runs/2/theirs.txt"]
    for name in [*files, "../outside.txt", "../project-two/a.txt"]:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(name)
    for name, target in {"out": "../outside.txt", "env": ".env", "in": "data/a.txt", "loop": "loop"}.items():
        (project / name).symlink_to(target)
    caller = Caller()
    caller.folder = lambda: project / "state/runs/1"
    settings = Settings(home=project / "state", project=project)
    return lambda path: readable_path(path.format(project=project), settings, caller).read_text()


@pytest.mark.parametrize("path", ["data/a.txt", "./data/../data/a.txt", "{project}/data/a.txt", "in"])
def test_project_files_are_readable(read, path):
    assert read(path) == "data/a.txt"


@pytest.mark.parametrize("path", ["made.txt", "{project}/state/runs/1/made.txt"])
def test_the_runs_own_files_are_readable(read, path):
    assert read(path) == "state/runs/1/made.txt"


@pytest.mark.parametrize(
    "path",
    [
        *(".env", "env", ".git/config", "state/key", "../2/theirs.txt", "../outside.txt", "out"),
        *("{project}-two/a.txt", "loop", "data", "", "missing.txt", "a\0b", pytest.param("x" * 5000, id="long")),
    ],
)
def test_nothing_else_is(read, path):
    with pytest.raises(FlowmillError, match="file-not-readable"):
        read(path)


def test_without_a_project_or_a_run_nothing_is_readable(tmp_path):
    with pytest.raises(FlowmillError, match="file-not-readable"):
        readable_path(__file__, Settings(home=tmp_path), Caller())
