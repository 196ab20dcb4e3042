"""No request, however wrong, is the server's own error. `FLOWMILL_TEST_BAD_REQUESTS=100` sends more to each route."""

import json
import os
import re
from random import Random
from urllib.parse import quote

import pytest
from fastapi.routing import iter_route_contexts

from flowmill.app.operations import Operations
from flowmill.server.app import protocols
from tests.support.definitions import agent, compute, install, task, workflow
from tests.support.evals import an_eval
from tests.support.provider import Provider
from tests.support.server import served

ROUNDS = int(os.environ.get("FLOWMILL_TEST_BAD_REQUESTS", "6"))
NOW = "2026-01-31T12:00:00Z"
TEXTS = [
    *["a\0b", "a\udfff", "9" * 19] * 10,  # these find the most
    *["", " ", "\0", "a\0b", "\ud800", "a\udfff", "é😀", "\n", "a" * 5000, ".", "..", "../..", "/", "a/b/c"],
    *["a:b:c", "~a/", "*", "%", "%s", "\\", "'", '"', "(", "[", "{", "{{", "$", "$.", "$x", "=", "a=\0", "a:\0", "-"],
    *[":desc", "null"],
    *["0", "-1", "1.5", "nan", "inf", "1e999", "²", "٣", "9" * 19, "9" * 5000, "f" * 24, "P" + "9" * 30 + "D", "PT0S"],
    *["0001-01-01", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "1900-01-01", "2026-02-30"],
]
NUMBERS = [0, -1, 0.5, 2**31, 2**53 - 1, 2**63, -(2**63) - 1, 10**400, 1e308, float("nan"), float("inf")]
KEYS = ["name", "_id", "created", "status", "value.a", "$and", "$in", "$gt", "$regex", "$size", "type", "$ref"]
BODIES = [b"", b"{", b"null", b"[]", b"7", b"\xff\xfe", b"\xef\xbb\xbf{}", b"[" * 100_000, b"a: &a [*a]", b"9" * 5000]
TYPES = ["text/plain", "multipart/form-data", "multipart/form-data; boundary=x", "application/x-www-form-urlencoded"]
FLOW = {
    "id": "f",
    "namespace": "shop",
    "inputs": [{"id": "a", "type": "INT", "required": False}],
    "tasks": [{"id": "one", "type": "io.kestra.plugin.core.log.Log", "message": "{{ inputs.a }}"}],
    "triggers": [{"id": "hook", "type": "io.kestra.plugin.core.trigger.Webhook", "key": "k"}],
}
JOBS = [{"name": "yearly", "cron": "0 3 1 1 *"}, {"name": "hook", "webhook": "k", "inputs": {"a": "$['body']"}}]
WORKFLOW = workflow(
    "w", compute("one", {"b": "$.get('a')"}), inputs={"a": "$.get('a')"}, outputs=["b"], jobs=JOBS, keep={"w": 0}
)
AGENT, PROMPT = agent("w", {"name": "w"}), {"name": "w", "title": "Say", "instruction": "Say something."}
SEARCH = {"filters": {"name": "w", "created": {"$gt": NOW}}, "sorters": ["created", -1], "page": 1, "page_size": 2}
JOB = {"model": "m", "question": "Why?", "list_inputs": ["a"], "max_tokens": 5, "structured_output": {"type": "object"}}
CHAT = {"model": "w", "messages": [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}], "stream": False}
# Sound bodies for the routes that OpenAPI does not describe. The first pattern that fits the path counts.
SOUND = {
    r"/flows": FLOW,
    r"search$": SEARCH,
    r"^/document$": {"name": "w", "value": {"a": 1}, "metadata": {"a": 1}},
    r"^/(workflow|agent)/(exec|sched|stream)": {"a": 1, "context-agent": {}, "agent-config": {"delay": False}, **CHAT},
    r"^/workflow": WORKFLOW["workflow"],
    r"^/agent": AGENT["agent"] | {"status": "active", "context": {}},
    r"^/(prompt|mapping|connector)": PROMPT | {"filecontent": "{}", "connector": {"name": "openai"}},
    r"^/templates/git": [{"repo_url": "none", "branch": "main"}],
    r"^/templates/dir": {"repo_url": "none", "template": "t"},
    r"^/v1/(completions|embeddings)": JOB,
    r"^/v1/chat": CHAT,
    r"^/mcp": {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "w", "arguments": {"a": 1}}},
}


def odd_value(random, depth=0):
    match random.randrange(9 if depth < 3 else 6):
        case 0 | 1 | 2:
            return random.choice(TEXTS)
        case 3 | 4:
            return random.choice(NUMBERS)
        case 5:
            return random.choice([None, True, [], {}, *(json.loads("[" * n + "]" * n) for n in (95, 600))])
        case 6:
            return [odd_value(random, depth + 1) for _ in range(2)]
    return {random.choice(random.choice([KEYS, KEYS, TEXTS])): odd_value(random, depth + 1)}


def spoiled(value, random):
    """With one part wrong, so that the rest takes the request past the first checks."""
    if isinstance(value, dict) and value and random.random() < 0.9:
        key = random.choice([*value])
        return value | {key: spoiled(value[key], random)}
    if isinstance(value, list) and value and random.random() < 0.7:
        return [*value[:-1], spoiled(value[-1], random)]
    alike = {str: TEXTS, int: NUMBERS, float: NUMBERS}.get(type(value))
    return random.choice(alike) if alike and random.random() < 0.7 else odd_value(random)


class Requests:
    def __init__(self, document, known):
        self._document, self._known = document, known
        """`known` has a sound value for the names of some fields."""

    def odd(self, method, route, random):
        path = route.path_format
        described = self._document["paths"].get(path, {}).get(method.lower(), {})
        known = self._known | ({"run_id": self._known["execution"]} if path.startswith("/api/v1") else {})
        known |= next((values for start, values in self._known["under"].items() if path.startswith(start)), {})
        parts = {"path": {name: known.get(name, "w") for name in re.findall(r"{(\w+)}", path)}, "query": {}}
        for each in described.get("parameters", ()):
            if each["in"] == "query" and (each["required"] or random.random() < 0.3):
                parts["query"][each["name"]] = self._sound(each["schema"], each["name"], known, random)
        if not described and (fields := _query_of(getattr(route, "dependant", None))):
            parts["query"] = {name: known.get(name, "1") for name in random.sample(fields, min(2, len(fields)))}
        if schema := described.get("requestBody", {}).get("content", {}).get("application/json"):
            parts["body"] = self._sound(schema["schema"], "", known, random)
        elif method in ("POST", "PUT"):
            parts["body"] = next((body for pattern, body in SOUND.items() if re.search(pattern, path)), {"a": 1})
        if wrong := random.choice([name for name, part in parts.items() if part] or [None]):
            name = wrong != "body" and random.choice([*parts[wrong]])
            parts[wrong] = parts[wrong] | {name: random.choice(TEXTS)} if name else spoiled(parts[wrong], random)
        url = path.format_map({name: _quoted(value) for name, value in parts["path"].items()})
        url += "?" + "&".join(f"{name}={_quoted(value)}" for name, value in parts["query"].items())
        headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
        content = json.dumps(parts["body"]).encode() if "body" in parts else None
        if random.random() < 0.15:
            content, headers["content-type"] = random.choice(BODIES), random.choice(TYPES)
        if random.random() < 0.1:
            headers[random.choice(["idempotency-key", "ttl", "range"])] = random.choice([b"\xff", b"P9999999Y", b"-1"])
        return {"method": method, "url": url, "headers": headers, "content": content}

    def _sound(self, schema, name, known, random):
        if "$ref" in schema:
            return self._sound(
                self._document["components"]["schemas"][schema["$ref"].split("/")[-1]], name, known, random
            )
        if "anyOf" in schema:
            return self._sound(schema["anyOf"][0], name, known, random)
        if "properties" in schema:
            given = [key for key in schema["properties"] if key in schema.get("required", ()) or random.random() < 0.3]
            return {key: self._sound(schema["properties"][key], key, known, random) for key in given}
        if name in known:
            return known[name]
        if "enum" in schema:
            return random.choice(schema["enum"])
        if schema.get("type") == "array":
            return [self._sound(schema["items"], name, known, random)]
        plain = {"string": NOW if schema.get("format") == "date-time" else "w", "integer": 1, "number": 1}
        return (plain | {"boolean": True}).get(schema.get("type"), {"a": 1})


def _query_of(dependant):
    own = [each.alias for each in dependant.query_params] if dependant else []
    return own + [name for each in (dependant.dependencies if dependant else ()) for name in _query_of(each)]


def _quoted(value):
    text = value[0] if isinstance(value, list) else value
    return quote(str(text), safe="", errors="surrogatepass").replace(".", "%2E")


async def things_to_name(mill):
    rows = [{"text": "1", "label": "odd"}]
    batch = task("batch", "rows", config={"from": rows, "prompt": "w"})
    await install(mill, WORKFLOW, AGENT, {"prompts": [PROMPT]}, workflow("rows", batch), FLOW)
    await install(mill, {"evals": [an_eval(**{"from": rows})]})
    fields = {"properties": {"a": {"type": "integer"}}, "required": ["never"]}
    await install(mill, workflow("asks", task("wait", "one", config={"resume": fields})))
    await install(mill, workflow("fails", compute("one", {"b": "1 / 0"})))
    pause = {"type": "io.kestra.plugin.core.flow.Pause", "onResume": [*FLOW["inputs"], {"id": "never", "type": "INT"}]}
    for name, step in (("asks", pause), ("fails", {"type": "io.kestra.plugin.core.execution.Fail"})):
        await install(mill, {"id": name, "namespace": "shop", "tasks": [{"id": "one", **step}]})
    ops = Operations(mill)
    await mill.users.save("w", "admin")
    await ops.kv.set("shop", "k", 1)
    run, document = (await ops.runs.start("w"))["id"], await ops.documents.save("w", "text", embed=True)
    failed, paused = (await ops.runs.start("fails"))["id"], await ops.runs.start("asks", wait=False)
    failed_flow = await ops.executions.result((await ops.executions.start("shop/fails", {}))["id"])
    paused_flow = await ops.executions.start("shop/asks", {})
    under = {
        "/api/runs/{run_id}/answer": {"run_id": paused["id"], "task": "one"},
        "/api/runs/{run_id}/resume": {"run_id": failed},
        "/api/runs/{run_id}/labels": {"labels": {"a": "b"}},
        "/api/v1/executions/{run_id}/resume": {"run_id": paused_flow["id"]},
        "/api/v1/executions/{run_id}/re": {"run_id": failed_flow["id"]},
        "/api/batches": {"run_id": (await ops.runs.start("rows"))["id"], "from": rows, "prompt": "w", "format": "json"},
        "/api/eval": {"run_id": (await ops.evals.start("parity"))["id"], "name": "parity"},
        "/api/schedules": {"name": "w/yearly", "start": "2025-01-01", "end": NOW},
        "/api/definitions": {"source": json.dumps(WORKFLOW)},
    }
    execution = (await ops.executions.start("shop/f", {}))["id"]
    ids = {"run_id": run, "run": run, "parent": run, "execution": execution, "document_id": document["_id"]}
    names = {"namespace": "shop", "flow": "f", "key": "k", "kind": "workflow", "task": "one", "path": "one"}
    return ids | names | {"under": under, "label": "a=b", "labels": "a:b", "ttl": "P1D", "type": "JSON"}


@pytest.mark.timeout(50 * ROUNDS)
@pytest.mark.one_machine("it tests the routes, and sends thousands of requests")
async def test_no_request_is_the_servers_own_error(tmp_path, caplog):
    routes = [route for protocol in protocols() for route in iter_route_contexts(protocol.router.routes)]
    calls = [(method, route) for route in routes for method in sorted(route.methods - {"HEAD"})]
    # What deletes goes last, so that the others find something to work on.
    calls.sort(key=lambda call: (call[0] == "DELETE" or call[1].path.endswith(("prune", "delete")), call[0] != "GET"))
    models = {"FLOWMILL_MODEL": "openai/gpt-4o-mini", "FLOWMILL_EMBEDDING_MODEL": "openai/text-embedding-3-small"}
    faults, statuses = {}, set()
    with Provider() as provider:
        async with served(tmp_path, provider.environ | models, rerank_model="openai/gpt-4o-mini") as server:
            requests = Requests((await server.http.get("/api/openapi.json")).json(), await things_to_name(server.mill))
            for method, route in calls:
                random = Random(f"{method} {route.path}")
                for _ in range(1 if "{tenant}" in route.path else ROUNDS):
                    caplog.clear()
                    reply = await server.http.request(**(sent := requests.odd(method, route, random)))
                    statuses.add(reply.status_code)
                    raised = [each.exc_info[1] for each in caplog.records if each.exc_info]
                    # In Machina's protocol a run that fails is a 500, which then has the run's `data`.
                    if raised or (reply.status_code == 500 and "data" not in reply.json()):
                        faults[f"{method} {route.path}: {raised!r:.100}"] = f"{sent!r:.600}"
    assert faults == {}
    assert {200, 400, 404, 422} <= statuses
