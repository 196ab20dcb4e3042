import subprocess
import sys

import pytest

from flowmill.connectors import check_command, check_connector
from tests.support.connectors import connector, rest, script

YAML = """
servers: [{url: "https://api.test"}]
paths:
  /on:
    get: {parameters: [{name: no, in: Header}], requestBody: ~}
"""


def document(text):
    return connector(text, filetype="restapi", filename="demo.api")


@pytest.mark.parametrize(
    ("definition", "code", "severity", "at"),
    [
        (connector(), "unknown-filetype", "warning", "demo.yml:1"),
        (connector(filetype="restapi"), "bad-openapi", "error", "demo.yml:1"),
        (document('{\n"paths": }'), "bad-openapi", "error", "demo.api:2:10"),
        (document("paths:\n\t/a: 1"), "bad-openapi", "error", "demo.api:2:1"),
        (document('{"a":' * 50_000), "bad-openapi", "error", "demo.api"),
        (document("- a"), "bad-openapi", "error", "demo.api"),
        (document("swagger: '2.0'\npaths: {}"), "bad-openapi", "error", "demo.api"),
        (document(YAML.replace("Header", "heder")), "bad-openapi", "warning", "demo.api"),
        (document(YAML + "securitySchemes: {k: {type: apiKey, in: heder}}"), "bad-openapi", "error", "demo.api"),
        (rest("/v1", {"/a": {"get": {}}}), "no-server", "warning", "demo.json"),
        (rest("", {"/a": {"get": {"parameters": [{"$ref": "#/no"}]}}}), "bad-openapi", "warning", "demo.json"),
        (rest("", {"/a": {"get": {"$ref": "#/paths/~1a/get"}}}), "bad-openapi", "warning", "demo.json"),
        (rest("", {"/a": {"$ref": "other.json"}}), "bad-openapi", "warning", "demo.json"),
        (script("a = 1\ndef f(:"), "script-syntax", "error", "demo.py:2:7"),
        (connector(filetype="pyscript"), "no-script", "error", "demo.yml:1"),
        (script("", packages=["--index-url=https://a.test"]), "bad-packages", "error", "demo.yml:1"),
        (script("", packages="requests"), "bad-packages", "error", "demo.yml:1"),
        (script("# /// script\n# dependencies = [\n# ///"), "bad-packages", "error", "demo.yml:1"),
    ],
)
def test_a_fault_is_reported_at_its_place(definition, code, severity, at):
    [problem] = check_connector(definition)
    assert (problem.code, problem.severity, str(problem.at)) == (code, severity, f"connectors/{at}")
    assert problem.fix


def test_files_saved_on_windows_are_sound_and_no_code_runs():
    assert check_connector(document("\ufeff" + YAML.replace("\n", "\r\n"))) == []
    assert check_connector(document("\ufeff" + rest("https://api.test", {}).attachment)) == []
    assert check_connector(script("\ufeffa = '\\d'\r\nraise SystemExit\r\n")) == []


async def test_names_in_a_yaml_document_stay_text(harness, api):
    await harness(servers={"demo": api.url}).call(document(YAML), "get-on", {"no": "1"})
    assert api.requests[0].headers["no"] == "1"


def test_an_unknown_command_gets_the_nearest_one():
    definition = rest("https://api.test", {"/teams/{id}": {"get": {}}, "/players": {"get": {}}})
    assert check_command(definition, "get-teams/{id}") is None
    assert check_command(definition, "get-team/{id}").fix == "write 'get-teams/{id}'"
    assert check_command(script(""), "anything") is None


def test_importing_loads_nothing_heavy():
    code = "import sys, flowmill.connectors.restapi, flowmill.connectors.pyscript; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"aiohttp", "yarl", "yaml", "packaging"} & set(loaded)
