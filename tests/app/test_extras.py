"""An extra that is missing, or half there, gives its install command."""

import json
import subprocess
import sys
import tomllib

import pytest

from tests.support.needs import ROOT

# In a process of its own, since this one has imported them all. Nothing gets as far as a connection.
PROGRAM = """
import asyncio, builtins, json, sys
from pathlib import Path

HIDDEN = "aio_pika aiokafka paho nats redis pymysql psycopg duckdb pymongo bson temporalio qdrant_client".split()
HIDDEN += ["google.cloud.bigquery", "google.api_core", "opentelemetry.sdk", "opentelemetry.exporter"]

class Hiding:
    def find_spec(self, name, *_):
        if name in HIDDEN:
            raise getattr(builtins, sys.argv[1])(f"no {name}", name=name)

sys.meta_path.insert(0, Hiding())
from flowmill import Flowmill
from flowmill.core.problem import FlowmillError
from flowmill.server.traces import ENDPOINT, Exporter
from tests.support.definitions import install, task, workflow

async def fix_of(step=None, environ={}, **settings):
    try:
        async with Flowmill(Path(sys.argv[2], "home"), None, environ, **settings) as mill:
            await mill.documents.check_index()
            await install(mill, workflow("w", step)) if step else Exporter({ENDPOINT: "http://127.0.0.1:1"})
            return (await mill.run("w")).error.fix
    except FlowmillError as error:
        return error.problem.fix

async def main():
    here, found = "127.0.0.1:1", []
    urls = {"duckdb": "duckdb:a.duckdb", "bigquery": "bigquery://project/data"}
    for name, url in (urls | {name: f"{name}://user@{here}/data" for name in ("postgres", "mysql")}).items():
        for step in (
            task("sql", "ask", config={"url": url, "query": "create table t (a int)"}),
            task("file", "load", config={"action": "write", "from": [{"a": 1}], "to": f"{url}?table=t"}),
        ):
            found.append((name, await fix_of(step)))
    for name in ("amqp", "kafka", "mqtt", "nats", "redis"):
        found.append((name, await fix_of(task("send", "tell", config={"to": f"{name}://{here}/t", "body": "x"}))))
    store, key = f"mongodb://{here}/data", {"FLOWMILL_VAULT_KEY": "k" * 32}
    for settings in ({"store": store}, {"store": store, "temporal": here}, {"vectors": f"http://{here}"}):
        found.append(("cluster", await fix_of(environ=key, **settings)))
    print(json.dumps([*found, ("otel", await fix_of())]))

asyncio.run(main())
"""


@pytest.mark.parametrize("error", ["ModuleNotFoundError", "ImportError"])
def test_every_extra_is_named(tmp_path, error):
    done = subprocess.run([sys.executable, "-c", PROGRAM, error, tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {name for name, _ in found} == extras.keys() - {"dev"}
    assert [(name, fix) for name, fix in found if f"pip install '.[{name}]'" not in fix] == []
