import re
import subprocess
import sys
import tomllib
import zipfile

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.needs import ROOT


def test_the_wheel_holds_the_library_and_finds_it(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    for folder in ("templates", "agents", "workflows", "prompts", "mappings"):
        for file in (ROOT / folder).rglob("*.*"):
            assert (site / "flowmill/library" / file.relative_to(ROOT)).exists()

    # The current folder comes ahead of the installed package.
    code = "from flowmill.gallery.library import builtin_templates; print(builtin_templates()['knowledge-base'])"
    found = subprocess.run([sys.executable, "-c", code], cwd=site, capture_output=True, text=True, check=True)
    assert found.stdout.strip() == str(site / "flowmill/library/templates/knowledge-base")


def test_every_dependency_is_pinned_and_no_pin_is_an_address():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [*project["dependencies"], *(one for extra in project["optional-dependencies"].values() for one in extra)]
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.+!]+( ; [^/]+)?", line)] == []
    pinned = {canonicalize_name(Requirement(line).name) for line in lines} | {"flowmill"}
    assert {canonicalize_name(Requirement(one).name) for one in wanted} - pinned == set(), "run `make constraints`"
