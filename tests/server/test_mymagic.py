import asyncio
import json
import os
import re

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.batches import text_of
from tests.support.definitions import compute, install, workflow
from tests.support.needs import missing
from tests.support.provider import Provider, Say
from tests.support.s3 import s3  # noqa: F401
from tests.support.server import ADMIN_KEY, bearer, served

ROUTES = {"llama3_70b": "openai/gpt-4o-mini", "mixtral8x7": "openai/gpt-4o-mini", "vec": "text-embedding-3-small"}
NULLS = dict.fromkeys(["list_inputs", "storage_provider", "role_arn", "system_prompt", "region", "structured_output"])
ASK = {**NULLS, "input_json_file": "", "model": "llama3_70b", "question": "Shout it."}
SCHEMA = {"type": "object", "properties": {"mood": {"type": "string"}}, "required": ["mood"]}
LLAMA_INDEX = """
import asyncio, json, sys

def only_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise SystemExit(f"it would have called {arguments[0]}")

sys.addaudithook(only_loopback)
from llama_index.llms.mymagic import MyMagicAI

url, token, bucket = sys.argv[1:]
here = {"api_key": token, "completion_url": f"{url}/v1/completions", "status_url": f"{url}/get_result"}
folder = MyMagicAI(storage_provider="s3", bucket_name=bucket, session="one", region="us-east-1", **here)
listed = MyMagicAI(list_inputs=["c"], return_output=True, **here)
assert {llm.completion_url for llm in (folder, listed)} == {here["completion_url"]}
assert {llm.status_url for llm in (folder, listed)} == {here["status_url"]}
done = folder.complete(question="Shout it.", poll_interval=0.05)
print(json.dumps([done.additional_kwargs, asyncio.run(listed.acomplete(question="Shout it.", max_tokens=100))]))
"""


@pytest.fixture
def provider():
    with Provider(lambda request: text_of(request).splitlines()[0].upper()) as provider:
        yield provider


@pytest.fixture
def environ(request):
    return request.getfixturevalue("s3").environ if "s3" in request.fixturenames else {}


@pytest.fixture
async def server(tmp_path, provider, environ):
    async with served(tmp_path, provider.environ | environ, models=ROUTES, model_attempts=1) as server:
        yield server


async def token_for(server, bucket):
    return (await server.http.post("/api/tokens", json={"bucket": bucket})).json()["secret"]


async def send(server, token=ADMIN_KEY, route="completions", **fields):
    return await server.http.post(f"/v1/{route}", json=ASK | fields, headers=bearer(token))


async def polled(server, sent):
    """As the quickstart's script does it."""
    while True:
        answer = await server.http.get(f"/get_result/{sent.json()['task_id']}", headers={"Authorization": ""})
        (status,) = re.findall(r'"status":"([^"]*)"', answer.text)
        if status != "PENDING":
            return status, answer.text
        await asyncio.sleep(0.01)


async def status_of(server, sent, token=ADMIN_KEY):
    return await server.http.get(f"/v1/job_status/{sent.json()['job_id']}", headers=bearer(token))


async def test_one_reply_serves_both_generations(server, provider):
    provider.delay = 0.2
    sent = await send(server, list_inputs=["a", "b"])
    assert sent.json()["status"] == "Submitted"
    assert (await status_of(server, sent)).json()["status"] in ("Queued", "Processing")
    assert (await polled(server, sent))[0] == "SUCCESS"
    done = (await status_of(server, sent)).json()
    assert (done["status"], [line["output"] for line in done["result"]["output"]]) == ("Completed", ["A", "B"])
    assert (provider.chats[0].system.endswith("\n\nShout it."), provider.chats[0].max_tokens) == (True, 10)


@pytest.mark.parametrize("schema", [SCHEMA, json.dumps(SCHEMA)])
async def test_a_schema_is_text_or_an_object(server, provider, schema):
    provider.reply = {"mood": "calm"}
    sent = await send(server, list_inputs=["a"], structured_output=schema, return_output=True)
    assert sent.json()["result"]["output"] == [{"index": 0, "input": "a", "output": {"mood": "calm"}, "error": None}]


async def test_an_unrouted_model_gets_the_line_to_write(server, provider):
    sent = await send(server, list_inputs=["a"], model="mistral_7b")
    assert (sent.status_code, "models: {mistral_7b: " in sent.json()["detail"], provider.requests) == (400, True, [])


async def test_the_open_route_tells_only_of_its_own_jobs_and_gives_no_data(server, provider):
    provider.reply = Say("cannot take private words", status=400)
    sent = await send(server, list_inputs=["private words"])
    status, text = await polled(server, sent)
    assert (status, "private" in text) == ("FAILED", False)
    assert "private words" in (await status_of(server, sent)).json()["error"]
    assert (await status_of(server, sent, await token_for(server, "other"))).status_code == 404

    await install(server.mill, workflow("w", compute("it", {"n": "1"})))
    other = await server.http.post("/api/batches", json={"batch": {"from": ["a"], "workflow": "w"}})
    for job_id in (other.json()["id"], sent.json()["task_id"][:20]):
        answer = await server.http.get(f"/get_result/{job_id}")
        assert (answer.status_code, answer.json()["status"]) == (404, "FAILED")


async def test_a_bucket_job_takes_only_that_buckets_token(server):
    mine, folder = await token_for(server, "mine"), {"bucket_name": "mine", "session": "one"}
    refused = [
        await send(server, ADMIN_KEY, **folder),
        await send(server, await token_for(server, "other"), **folder),
        await send(server, mine, **folder, storage_provider="gcs"),
        await send(server, mine, bucket_name="mine/../other", session="one"),
    ]
    assert [answer.status_code for answer in refused] == [403] * 4
    editor = bearer(await server.token("editor"))
    assert (await server.http.post("/api/tokens", json={"bucket": "mine"}, headers=editor)).status_code == 403


async def test_a_bucket_token_is_good_for_nothing_else(server):
    token = await token_for(server, "mine")
    run = (await send(server, token, list_inputs=["a"], return_output=True)).json()["job_id"]
    ask = lambda method, path, **body: server.http.request(method, path, json=body, headers=bearer(token))  # noqa: E731
    assert (await ask("GET", "/api/runs")).json()["runs"] == []
    assert (await ask("GET", f"/api/runs/{run}")).status_code == 404
    assert (await ask("POST", "/api/runs", name="flowmill-batch")).status_code == 403
    assert (await ask("POST", "/api/batches", batch={"from": ["a"], "embed": True})).status_code == 403
    assert (await ask("POST", "/api/tokens")).status_code == 403
    assert (await ask("POST", "/api/files?name=a")).status_code == 403


@pytest.mark.parametrize(
    "fields",
    [
        *({"session": name} for name in ("..", "a/../..", "/a", "*", "%2e%2e", "a\\b", None)),
        *({"input_json_file": name} for name in ("../two/a.json", "/a.json", "a//b", "**")),
        {"role_arn": "$TEMP_CONTEXT_VARIABLE_OPENAI_API_KEY"},
        {"region": "example.com/"},
        {"structured_output": "{"},
    ],
)
async def test_a_name_cannot_leave_the_sessions_folder(server, fields):
    sent = await send(server, await token_for(server, "mine"), **{"bucket_name": "mine", "session": "one", **fields})
    assert (sent.status_code in (400, 422), next(iter(fields)) in sent.json()["message"]) == (True, True)
    assert await server.mill.runs.find() == []


async def test_results_land_in_the_session_as_one_array_and_are_not_read_back(server, provider, s3):  # noqa: F811
    token = await token_for(server, s3.name)
    s3.put_all({f"{token}/one/a.json": '["a", "b"]', f"{token}/one/c.txt": "c", f"{token}/one-more/d.txt": "d"})
    folder = {"bucket_name": s3.name, "session": "one", "region": "us-east-1"}
    for _ in range(2):
        sent = await send(server, token, **folder)
        assert (await polled(server, sent))[0] == "SUCCESS"
        file = (await status_of(server, sent, token)).json()["result"]["file"]
        assert [line["output"] for line in json.loads(s3.get(file))] == ["A", "B", "C"]
    assert len(s3.list(f"{token}/one/")) == 4

    one = await send(server, token, **folder, input_json_file="a.json", return_output=True)
    assert [line["output"] for line in one.json()["result"]["output"]] == ["A", "B"]
    vectors = await send(server, token, "embeddings", **folder, model="vec", question=None, return_output=True)
    assert [len(line["output"]) for line in vectors.json()["result"]["output"]] == [256] * 3
    assert (await polled(server, await send(server, token, **folder | {"session": "empty"})))[0] == "FAILED"

    assert token not in repr(provider.requests)
    run = sent.json()["job_id"]
    for path in (f"runs/{run}?whole=true", f"runs/{run}/tasks", f"runs/{run}/logs", f"batches/{run}"):
        assert token not in (await server.http.get(f"/api/{path}")).text


async def test_the_role_and_region_are_those_of_the_request(server, s3):  # noqa: F811
    token, role, forms = await token_for(server, s3.name), "arn:aws:iam::123456789012:role/reader", []

    async def refuse(request):
        forms.append((dict(await request.post()), request.headers["Authorization"]))
        return web.Response(status=403, text="<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")

    async with RawTestServer(refuse) as sts:
        server.mill.settings.environ["AWS_ENDPOINT_URL_STS"] = str(sts.make_url("/"))
        sent = await send(server, token, bucket_name=s3.name, session="one", role_arn=role, return_output=True)
    assert "role-refused" in sent.json()["error"]
    assert (forms[0][0]["RoleArn"], "/eu-west-2/sts/" in forms[0][1]) == (role, True)


async def test_llamaindexs_own_client_completes_a_job(server, s3, tmp_path):  # noqa: F811
    python = os.environ.get("FLOWMILL_TEST_MYMAGIC") or missing("FLOWMILL_TEST_MYMAGIC is not set: see .ci/mymagic")
    token = await token_for(server, s3.name)
    s3.put(f"{token}/one/rows.json", '["a", "b"]')
    for wanted in ("corpora/stopwords", "tokenizers/punkt/PY3"):  # or importing it would download them
        (tmp_path / wanted).mkdir(parents=True)
    environ = {"NLTK_DATA": str(tmp_path), "HOME": str(tmp_path)}
    process = await asyncio.create_subprocess_exec(
        python, "-c", LLAMA_INDEX, server.url, token, s3.name, env=environ, stdout=asyncio.subprocess.PIPE
    )
    polling, at_once = json.loads((await process.communicate())[0])
    assert (polling, at_once["result"]["output"][0]["output"]) == ({"status": "SUCCESS"}, "C")
    (results,) = s3.list(f"{token}/one/results-")
    assert [line["output"] for line in json.loads(s3.get(results))] == ["A", "B"]
