"""The flows of MyMagic's manual, changed in nothing but their addresses and placeholders."""

import asyncio
import io
import json
import os
import re
import shutil
import subprocess
import zipfile

import pytest

from flowmill import Flowmill
from flowmill.core.problem import FlowmillError
from flowmill.core.run import State
from flowmill.formats.flow.storage import locate
from flowmill.stores.runs import RunFilter
from tests.support.api import Reply
from tests.support.batches import text_of
from tests.support.definitions import write
from tests.support.gallery import allow_only
from tests.support.needs import missing, shared
from tests.support.provider import Provider
from tests.support.s3 import s3  # noqa: F401
from tests.support.server import served

FOLDER = shared("corpus/flows/manual-examples")
EXAMPLES = {int(each["file"][:2]): each for each in json.loads((FOLDER / "index.json").read_text())}

ONLY_COMPILED = {44: "DuckDB would fetch an extension and a public URL by itself", 45: "runs 44"}
UNSOUND = {
    11: "inputs.file is missing",
    18: "the flow has no `tasks`",
    24: "a tag is never closed",
    62: "outputs.download is missing",
    68: "databricks",
}
END_OTHERWISE = {
    52: "warning",  # `warningOnRetry`
    53: "retried",
    54: "timeout",
    58: "refused",
    59: "failed",  # its subflow is 58
}
TESTED_APART = {1, 10, 13, 22, 31, 37, 38, 43, 55, 56}
INPUTS = {"param": "true", "duration": "PT10M", "name": "Ada", "http_uri": "{url}", "url": "{url}"}
REPLY = {"users": [{"firstName": "Ada", "lastName": "Byron"}]}
LOGGED = {8: '"firstName"', 19: "User student, age 42", 48: '"firstName"', 49: '"firstName"', 66: "Ada"}


async def load(mill, number, url, changes=()):
    """Installs it after those that it needs, with every URL pointed at `url`, and gives its name."""
    example = EXAMPLES[number]
    for file in example.get("needs", ()):
        await load(mill, int(file[:2]), url)
    text = re.sub(r"https://[\w.-]+", url, (FOLDER / example["file"]).read_text())
    for old, new in changes:
        text = text.replace(old, new)
    await mill.install(write(mill.settings.home.parent / "files", text))
    return f"{example['namespace']}/{example['id']}"


def programs(folder, **scripts):
    """A PATH on which these shell scripts come first."""
    (folder := folder / "bin").mkdir()
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(autouse=True)
def allowed(monkeypatch, api):
    """The URLs that this process may connect to."""
    api.on("*", Reply(REPLY))
    refused = allow_only(monkeypatch, urls := [api.url])
    yield urls
    assert refused == []


@pytest.mark.parametrize("number", sorted(EXAMPLES.keys() - {*ONLY_COMPILED, *UNSOUND, *TESTED_APART}))
async def test_a_sound_example_runs(mill, api, number):
    name = await load(mill, number, api.url)
    inputs = {key: INPUTS[key].format(url=api.url) for key in EXAMPLES[number].get("required_inputs", ())}
    wanted = END_OTHERWISE.get(number, "success")
    if wanted == "refused":
        with pytest.raises(FlowmillError, match="disabled"):
            await mill.run(name, inputs)
        return
    run = await mill.run(name, inputs)
    assert wanted in (run.state, run.error and run.error.code), run.error
    if number in LOGGED:
        assert LOGGED[number] in "".join(line.message for line in await mill.store.runs.logs(run.id))


@pytest.mark.parametrize("number", ONLY_COMPILED)
async def test_an_example_that_cannot_be_run_compiles(mill, api, number):
    assert (await mill.catalog.plan("flow", await load(mill, number, api.url))).root.children


@pytest.mark.parametrize("number", UNSOUND)
async def test_an_unsound_example_is_refused_or_fails_with_a_named_cause(mill, api, number):
    await mill.secrets.set("DATABRICKS_API_TOKEN", "a-token")
    inputs = {"host": "x", "clusterId": "x"}
    try:
        problem = (await mill.run(await load(mill, number, api.url), inputs)).error
    except FlowmillError as error:
        problem = error.problem
    assert UNSOUND[number] in problem.cause


async def test_a_download_is_handed_to_the_flow_that_it_triggers(tmp_path, api, allowed):
    async with served(tmp_path) as server:
        mill = server.mill
        listener = await load(mill, 31, api.url)
        await mill.run("company.team/trigger_flow")
        while not (runs := await mill.store.runs.find(RunFilter(name=listener, state=State.SUCCESS), 1)):
            await asyncio.sleep(0.02)
        run = await mill.engine.with_values(runs[0])
        assert json.loads(locate(mill.settings.home, run.inputs["fromParent"]).read_text()) == REPLY


async def test_the_zip_example_uploads_to_minio(tmp_path, api, allowed, request):
    allowed.append(endpoint_of_minio())
    bucket = request.getfixturevalue("s3")
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("global_power_plant_database.csv", "name\nmill\n")
    api.on("*", data.getvalue())
    async with Flowmill(tmp_path / "home", environ=bucket.environ) as mill:
        run = await mill.run(await load(mill, 13, api.url), {"bucket": bucket.name})
    assert run.error is None
    assert [bucket.get(key) for key in bucket.list("powerplant/")] == [b"name\nmill\n"]


def endpoint_of_minio():
    return re.sub(r"//.*@", "//", os.environ.get("FLOWMILL_TEST_S3_URL", ""))


@pytest.mark.timeout(120)
async def test_the_batch_quickstart_runs_against_our_batch_api_and_minio(tmp_path, allowed, request):
    allowed.append(endpoint_of_minio())
    bucket = request.getfixturevalue("s3")
    aws = shutil.which("aws") or missing("the aws command is not installed")
    version = re.search(r"aws-cli/(\d+)\.(\d+)", subprocess.check_output([aws, "--version"], text=True))
    if int(version[2]) < {"1": 29, "2": 13}.get(version[1], 0):
        missing("this aws command is too old to take its endpoint from the environment")
    # Scripts are other processes, out of the socket guard's reach: `aws` is given MinIO's address for every service.
    # The quickstart sleeps 20 s between two looks at its job.
    here = f"AWS_ENDPOINT_URL={bucket.endpoint} AWS_DEFAULT_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true"
    here += f" HOME={tmp_path}"  # it caches a role's keys there
    path = programs(tmp_path, aws=f'{here} PATH="{os.environ["PATH"]}" exec {aws} "$@"', sleep="exec /bin/sleep 0.1")
    with Provider(lambda asked: "fruit" if "apple" in text_of(asked) else "tool") as provider:
        environ = provider.environ | bucket.environ | {"PATH": path}
        async with served(tmp_path, environ, models={"llama2_70b": "openai/gpt-4o-mini"}) as server:
            allowed += [provider.url, server.url]
            token = (await server.http.post("/api/tokens", json={"bucket": bucket.name})).json()["secret"]
            bucket.put(f"{token}/my-session/items.json", '["apple", "hammer"]')
            placeholders = {
                "api_key": token,
                "role_arn": "arn:aws:iam::123456789012:role/batch",
                "region": "us-east-1",
                "input_json_file": "items.json",
                "bucket_name": bucket.name,
                "aws_access_key": bucket.variables["access_key_id"],
                "aws_secret_key": bucket.variables["secret_access_key"],
            }
            run = await server.mill.run(await load(server.mill, 1, server.url), placeholders)
            assert run.state.ok, (run.error, await server.mill.store.runs.logs(run.id))
    (result,) = (tmp_path / "home/runs" / run.id / "storage").rglob("latest_file.json")
    assert [line["output"] for line in json.loads(result.read_text())] == ["fruit", "tool"]
    assert "'category 1', 'category 2', 'category 3'" in provider.chats[0].system
