"""The files that deploy Flowmill fit their schemas, and the product."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import kubernetes_validate
import yaml

from flowmill.app.settings import load_settings

ROOT = Path(__file__).parents[2]
KUSTOMIZATION = yaml.safe_load((ROOT / "deploy/kubernetes/kustomization.yml").read_text())
MANIFESTS = [
    manifest
    for name in KUSTOMIZATION["resources"]
    for manifest in yaml.safe_load_all((ROOT / "deploy/kubernetes" / name).read_text())
]


def test_manifests_fit_the_schema_of_kubernetes():
    for manifest in MANIFESTS:
        kubernetes_validate.validate(manifest, "1.32", strict=True)


def test_every_variable_is_a_setting_and_processes_have_time_to_drain(tmp_path):
    worker = yaml.safe_load((ROOT / "deploy/compose.yml").read_text())["services"]["worker"]
    literals = dict(literal.split("=") for literal in KUSTOMIZATION["configMapGenerator"][0]["literals"])
    pods = [each["spec"]["template"]["spec"] for each in MANIFESTS if each["kind"] == "Deployment"]
    for environ, grace in [
        (worker["environment"], int(worker["stop_grace_period"].removesuffix("s"))),
        (literals, min(pod["terminationGracePeriodSeconds"] for pod in pods)),
    ]:
        settings = load_settings(tmp_path, None, environ)
        names = {name.removeprefix("FLOWMILL_").lower() for name in environ if name.startswith("FLOWMILL_")}
        assert all(getattr(settings, name) for name in names - {"vault_key"})
        assert grace >= settings.drain_seconds + 20


def test_the_image_is_given_all_that_the_wheel_holds_and_runs_as_the_pods_user():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["only-include"]
    assert {f"!{path}" for path in needed} <= set((ROOT / ".dockerignore").read_text().split())
    (user,) = re.findall(r"^USER (\d+)$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    pods = [each["spec"]["template"]["spec"] for each in MANIFESTS if each["kind"] == "Deployment"]
    assert {pod["securityContext"]["runAsUser"] for pod in pods} == {int(user)} != {0}


def test_the_compose_file_fits_its_schema():
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec"]
    subprocess.run([*command, ROOT / "deploy/compose.yml"], check=True)
