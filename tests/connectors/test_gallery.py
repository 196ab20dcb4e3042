"""Every REST call in Machina's gallery, made against a loopback server."""

import re
from base64 import b64encode
from collections import defaultdict

import pytest
import yaml

from flowmill.connectors import check_command, check_connector
from tests.support.connectors import connector
from tests.support.needs import shared

BASIC = f"Basic {b64encode(b'<username>:<password>').decode()}"
# (connector, variable) -> (header or query name, value). None: no scheme has that name, so it is not sent.
AUTH = {
    **{(name, "api_key"): ("api_key", "<api_key>") for name in ("sportradar-nfl", "sportradar-soccer-extended")},
    **{(name, "api_key"): ("x-api-key", "<api_key>") for name in ("sportradar-nba", "sportradar-mlb")},
    **{
        (name, part): ("Authorization", BASIC)
        for name in ("api-mailgun", "oxylabs")
        for part in ("username", "password")
    },
    ("sportradar-soccer", "api_key"): ("api_key", "<api_key>"),
    ("api-football", "api_key"): ("x-apisports-key", "<api_key>"),
    ("grok", "authorization"): ("Authorization", "Bearer <authorization>"),
    ("wordpress", "Authorization"): ("Authorization", "Bearer <Authorization>"),
    ("wordpress", "site_id"): None,
    ("sportradar-soccer", "x-api-key"): None,
    ("sportradar-nfl", "x-api-key"): None,
    ("sportradar-nfl", "sportradar_api_key"): None,
}


@pytest.fixture(scope="module")
def gallery():
    connectors, workflows = defaultdict(list), []
    for path in sorted(shared("corpus/gallery").rglob("*.yml")):
        document = yaml.load(path.read_text(), yaml.CSafeLoader) or {}
        if body := document.get("connector"):
            attachment = (path.parent / body["filename"]).read_text() if "filename" in body else ""
            connectors[body["name"]].append(connector(attachment, **body))
        workflows += [document["workflow"]] if "workflow" in document else []
    return connectors, workflows


def test_only_the_connector_without_a_filetype_has_a_problem(gallery):
    found = {(d.name, p.code) for group in gallery[0].values() for d in group for p in check_connector(d)}
    assert found == {("news-api", "unknown-filetype")}


async def test_every_command_becomes_a_request_with_its_credentials(gallery, harness, api):
    connectors, workflows = gallery
    mill, unknown = harness(servers=dict.fromkeys(connectors, api.url)), []
    for workflow, task in [(w, t) for w in workflows for t in w["tasks"] if t["type"] == "connector"]:
        name, command = task["connector"]["name"], task["connector"]["command"]
        known = [d for d in connectors.get(name, ()) if d.body.get("filetype") == "restapi"]
        definition = next((d for d in known if not check_command(d, command)), None)
        if not definition:
            unknown += [name] if known else []
            continue
        declared = definition.body.get("context-variables") or workflow.get("context-variables", {}).get(name) or {}
        inputs = {key: {"a": "b"} if key == "body" else "v" for key in task.get("inputs") or {} if key != "api_key"}
        attributes = dict.fromkeys(task["connector"].get("command_attribute") or {}, "v")
        await mill.call(definition, command, inputs, attributes, {key: f"<{key}>" for key in declared})

        request = api.requests[-1]
        assert f"{request.method.lower()}-{request.path[1:]}" == re.sub(r"\{.*?\}", "v", command)
        for key in declared:
            usual = ("Authorization", "Bearer <basicAuth>") if key == "basicAuth" else (key, f"<{key}>")
            if expected := AUTH.get((name, key), usual):
                sent = request.query if expected[0] == "api_key" else request.headers
                assert sent.get(expected[0]) == expected[1], (name, key)
            else:
                assert f"<{key}>" not in f"{request.query}{request.headers}"
    assert unknown == ["mlb-statsapi"] * 5
    assert len(api.requests) > 100
