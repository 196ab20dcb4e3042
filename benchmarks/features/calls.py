"""HTTP, connectors, messages and scripts. The bare form is aiohttp or a child process, and records nothing."""

import asyncio
import subprocess
import sys
from functools import cache
from typing import Any

import orjson

from benchmarks.features import data
from benchmarks.features.jobs import Job, Values, feature, flow, workflow
from benchmarks.features.plans import gathered, over_items
from benchmarks.features.site import Site, each, program

LOOP = {"foreach": {"value": "$.get('items')", "concurrent": True}}
TOTAL = "sum(line['count'] for order in orders for line in order['lines'])"
COUNTING = f"def total(request):\n    orders = request['orders']\n    return {{'status': True, 'data': {TOTAL}}}\n"
SERVING = "\nimport json, sys\nfor line in sys.stdin:\n    print(total(json.loads(line))['data'], flush=True)"


def echoed(site: Site, bodies: list[Any]) -> Any:
    return each(lambda body: site.post("/echo", body), bodies)


def posting(site: Site, body: str) -> Values:
    config = {"url": f"{site.address}/echo", "body": body}
    return {"type": "http", "name": "post", "config": config, "outputs": {"result": "$['body']"}}


@feature(100, "calls")
async def http(site: Site, n: int) -> Job:
    items = data.orders(n)
    return await workflow(site, [posting(site, "$.get('item')") | LOOP], {"items": items}, lambda: echoed(site, items))


@feature(100, "calls")
async def http_flow(site: Site, n: int) -> Job:
    request = {"uri": f"{site.address}/echo", "method": "POST", "body": "{{ taskrun.value | toJson }}"}
    items, tasks = data.texts(n), over_items({"id": "post", "type": "core.http.Request", **request}, at_once=16)
    result = gathered("{{ outputs.post[item].body }}")
    return await flow(site, tasks, result, {"items": items}, lambda: echoed(site, items))


@feature(1000, "orders")
async def http_large_body(site: Site, n: int) -> Job:
    orders = data.orders(n)
    return await workflow(
        site, [posting(site, "$.get('orders')")], {"orders": orders}, lambda: site.post("/echo", orders)
    )


@feature(100, "calls, of 300 operations")
async def rest_connector(site: Site, n: int) -> Job:
    body = {"content": {"application/json": {"schema": {"type": "object"}}}}
    operation = {"parameters": [{"name": "id", "in": "path", "required": True}], "requestBody": body}
    paths = {f"/echo/{number}/{{id}}": {"post": operation} for number in range(300)}
    document = {"openapi": "3.0.0", "servers": [{"url": site.address}], "paths": paths}
    await site.define({"connector": {"name": "shop", "filetype": "restapi", "apiSpec": document}})
    use = {"name": "shop", "command": "post-echo/250/{id}", "command_attribute": {"id": "$.get('item')['id']"}}
    task = {"type": "connector", "name": "post", "connector": use, "inputs": {"body": "$.get('item')"}}
    items = data.orders(n)
    return await workflow(
        site, [task | LOOP | {"outputs": {"result": "$"}}], {"items": items}, lambda: echoed(site, items), warm=True
    )


@feature(30, "calls")
async def python_connector(site: Site, n: int) -> Job:
    await site.define({"connector": {"name": "sums", "filetype": "pyscript", "filename": "sums.py"}}, COUNTING)
    task = {"type": "connector", "name": "total", "connector": {"name": "sums", "command": "total"}}
    task |= {
        "foreach": {"value": "$.get('items')"},
        "inputs": {"orders": "[$.get('item')]"},
        "outputs": {"result": "$"},
    }
    items = data.orders(n)

    def bare() -> list[int]:
        with subprocess.Popen([sys.executable, "-c", COUNTING + SERVING], 0, stdin=-1, stdout=-1) as child:
            assert child.stdin and child.stdout
            lines = (orjson.dumps({"orders": [item]}) + b"\n" for item in items)
            return [child.stdin.write(line) and int(child.stdout.readline()) for line in lines]

    return await workflow(site, [task], {"items": items}, bare)


@feature(50, "webhooks")
async def send(site: Site, n: int) -> Job:
    config = {"to": f"{site.address}/echo", "body": "$.get('item')"}
    tasks = [{"type": "send", "name": "tell", "config": config, "outputs": {"result": "$['body']"}} | LOOP]
    items = data.orders(n)
    return await workflow(site, tasks, {"items": items}, lambda: echoed(site, items))


@feature(50, "messages")
async def slack_flow(site: Site, n: int) -> Job:
    """A hook's answer is not passed on, so what is checked is that each task succeeded."""
    tell = {"id": "tell", "type": "slack.SlackIncomingWebhook", "url": f"{site.address}/echo"}
    items, tasks = data.texts(n), over_items(tell | {"messageText": "{{ taskrun.value }}"}, at_once=16)

    async def bare() -> Any:
        return ["SUCCESS" for _ in await echoed(site, [{"text": item} for item in items])]

    return await flow(site, tasks, gathered("{{ tasks.tell[item].state | toJson }}"), {"items": items}, bare)


@feature(1000, "orders")
async def python_script(site: Site, n: int) -> Job:
    config = {"language": "python", "source": f"return {TOTAL}"}
    task = {"type": "script", "name": "total", "config": config, "inputs": {"orders": "$.get('orders')"}}
    orders, source = data.orders(n), f"import json, sys\norders = json.load(sys.stdin)\nprint({TOTAL})"

    def bare() -> Any:
        return int(program(sys.executable, "-c", source, given=orjson.dumps(orders)))

    return await workflow(site, [task | {"outputs": {"result": "$"}}], {"orders": orders}, bare)


@feature(3, "scripts")
async def shell_scripts(site: Site, n: int) -> Job:
    config = {"language": "shell", "source": 'printf %s "$text"'}
    task = {"type": "script", "name": "say", "config": config, "inputs": {"text": "$.get('item')"}}
    items = data.texts(n)

    def bare() -> Any:
        return [program("sh", "-c", 'printf %s "$0"', item).decode() for item in items]

    return await workflow(
        site, [task | {"foreach": {"value": "$.get('items')"}, "outputs": {"result": "$"}}], {"items": items}, bare
    )


@feature(2000, "printed lines")
async def script_output_flow(site: Site, n: int) -> Job:
    commands = [f"seq -f 'line %g of the output' {n}", f"""echo '::{{"outputs": {{"lines": {n}}}}}::'"""]
    script = {"id": "print", "type": "scripts.shell.Commands", "commands": commands}
    tasks = [{"id": "folder", "type": "core.flow.WorkingDirectory", "tasks": [script]}]

    def bare() -> Any:
        return len(program("sh", "-c", "\n".join(commands)).decode().splitlines()) - 1

    return await flow(site, tasks, "{{ outputs.print.vars.lines }}", {}, bare)


@feature(5, "jobs")
async def bigquery(site: Site, n: int) -> Job:
    config = {"action": "export", "url": "bigquery://acme/shop", "from": "orders", "to": "$.get('item')"}
    task = {"type": "bigquery", "name": "export", "config": config, "outputs": {"result": "$['files']"}}
    items = [f"gs://exports/{number}.csv" for number in range(n)]

    def export(url: str) -> Any:
        return _bigquery(site.address).extract_table("acme.shop.orders", url).result().destination_uris[0]

    keys = {"context-variables": {"bigquery://acme": {"endpoint": site.address}}}

    def bare() -> Any:
        return each(lambda url: asyncio.to_thread(export, url), items)

    return await workflow(site, [task | LOOP], {"items": items}, bare, keys=keys)


@cache
def _bigquery(address: str) -> Any:
    from google.auth.credentials import AnonymousCredentials
    from google.cloud.bigquery import Client

    return Client("acme", AnonymousCredentials(), client_options={"api_endpoint": address})
