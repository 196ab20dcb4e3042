import asyncio
import inspect
import re
import subprocess
import sys
from ast import parse, unparse
from functools import cached_property
from textwrap import dedent

import pytest

from flowmill import Client
from flowmill.app.operations import Operations
from flowmill.client.calls import endpoint, streaming
from tests.support.needs import ROOT
from tests.support.server import ADMIN_KEY

SUBJECTS = [name for name, member in vars(Operations).items() if isinstance(member, cached_property)]
FOR_DOORS = {
    "batches": {"begin"},
    "runs": {"begin", "check_room", "locate", "visible"},
    "files": {"copy_in", "locate", "prune"},
}
OTHER_FORMS = {"upload_template", "delete_document"}
"""Routes that suit `curl`, and do what `templates.install` and `documents.delete` do."""


def endpoints(subject):
    kind = type(subject)
    return {name for name in dir(kind) if isinstance(getattr(kind, name), endpoint | streaming)}


def written(method):
    """Parameters and result, with types as the source spells them."""
    function = parse(dedent(inspect.getsource(method)).replace("builtins.", "")).body[0]
    result = re.sub(r"^(?:Calls|Stream|AsyncIterator)\[(.*)\]$", r"\1", unparse(function.returns))
    return unparse(function.args), result


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_subject_has_the_methods_of_its_operations(name):
    ours, theirs = getattr(Client(), name), getattr(Operations(None), name)
    assert endpoints(ours) == {each for each in dir(theirs) if each[0] != "_"} - FOR_DOORS.get(name, set())
    for each in endpoints(ours):
        assert written(getattr(ours, each)) == written(getattr(theirs, each))


async def test_every_route_and_field_of_the_api_is_used(server):
    spec, client, used = (await server.http.get("/api/openapi.json")).json(), Client(), {}
    calls = []
    for subject in (client, *(getattr(client, name) for name in SUBJECTS)):
        for name in endpoints(subject):
            method = getattr(subject, name)
            wanted = [p for p in inspect.signature(method).parameters.values() if p.default is p.empty]
            made = method.__wrapped__(subject, **{p.name: b"x" if p.name == "data" else "x" for p in wanted})
            calls.append(made.call if name == "follow" else next(made))
    for route, operations in spec["paths"].items():
        for method, operation in operations.items():
            fits = re.compile(re.sub(r"\{\w+\}", "x", route)).fullmatch
            if call := next((each for each in calls if each.method == method.upper() and fits(each.path)), None):
                assert set(call.query) == {p["name"] for p in operation.get("parameters", ()) if p["in"] == "query"}
                if isinstance(call.body, dict):
                    schema = re.search(r"schemas/(\w+)", str(operation["requestBody"]))[1]
                    assert set(call.body) == set(spec["components"]["schemas"][schema]["properties"]) - {"archive"}
            used[operation["operationId"]] = bool(call)
    assert {name for name in used if not used[name]} == OTHER_FORMS


def test_importing_it_loads_no_server_and_no_engine():
    code = "import sys; from flowmill import Client; Client(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {name.split(".")[1] for name in loaded if name.startswith("flowmill.")} == {"client", "core"}
    assert not {"fastapi", "pydantic", "aiohttp"} & set(loaded)


async def test_the_manuals_example_runs(server, monkeypatch):
    monkeypatch.setenv("FLOWMILL_URL", server.url)
    monkeypatch.setenv("FLOWMILL_API_KEY", ADMIN_KEY)
    names = {}
    await asyncio.to_thread(
        exec, re.search(r"```python\n(.*?)```", (ROOT / "docs/client.md").read_text(), re.S)[1], names
    )
    assert names["run"]["outputs"]["greeting"] == "Hello, Ada"
