from pathlib import Path
from textwrap import dedent

import pytest

from flowmill.testing.runner import run_tests


class Project:
    def __init__(self, folder: Path):
        self.folder = folder
        self.write("flowmill.yml", "")

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text))

    def workflow(self, tasks, name="main", outputs="{}", more=""):
        head = f"workflow:\n  name: {name}\n  title: T\n  outputs: {outputs}\n  {more}\n  tasks:\n"
        self.write(f"{name}.yml", head + "".join(f"  {line}\n" for line in dedent(tasks).splitlines()))

    def failures(self, test, **options):
        """Of one test of `main`, as text."""
        lines = dedent(test).strip("\n").splitlines()
        start = "" if any(line.startswith("workflow:") for line in lines) else "  workflow: main\n"
        self.write("tests/main.yml", f"tests:\n- name: it works\n{start}" + "".join(f"  {line}\n" for line in lines))
        (result,) = run_tests(**options)
        return "\n".join(map(str, result.failures))


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FLOWMILL_HOME", raising=False)
    return Project(tmp_path)
