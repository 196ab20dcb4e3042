"""All but running: checking and installing files, looking at runs, and starting up."""

import sqlite3
import sys
import zipfile
from collections.abc import Callable
from typing import Any

import orjson
import yaml

from benchmarks.features import data
from benchmarks.features.jobs import Job, Values, as_flow, as_workflow, define_workflow, feature, operation, turns
from benchmarks.features.plans import adding, adding_flow, last_sum
from benchmarks.features.site import Site, as_yaml, program
from flowmill import Flowmill

SAYING = """
- {type: log, name: say, foreach: {value: "$.get('lines')"}, config: {message: "$.get('item')"}}
"""
ONE_FILE = """
import asyncio, sqlite3, sys, yaml
print(sum(range(len(yaml.load(open(sys.argv[1]), yaml.CSafeLoader)["workflow"]["tasks"]))))
"""


def parsed(source: str | bytes) -> Any:
    return yaml.load(source, yaml.CSafeLoader)


def _validation(name: str, definition: Callable[[int], Values]) -> None:
    @feature(100, "tasks", name)
    async def make(site: Site, n: int) -> Job:
        """The bare form only parses. Each call gets new expressions, or it would find them compiled."""
        source = as_yaml(definition(n))

        def fresh() -> Any:
            return source.replace(" + ", f" + {next(turns)} + ")

        (file := site.path("definition.yml")).write_text(source)

        def bare() -> Any:
            return parsed(fresh()) and []

        return operation(site, lambda door: door.definitions.validate(fresh()), ["validate", file], bare)


_validation("validate", lambda n: as_workflow("checked", adding(n)))
_validation("validate-flow", lambda n: as_flow("checked", adding_flow(n), last_sum(n), {}))


@feature(10, "workflows of 10 tasks")
async def install(site: Site, n: int) -> Job:
    """The bare form only unzips and parses."""

    def template() -> Any:
        name = f"kit{next(turns)}"
        datasets = [{"type": "workflow", "path": f"{at}.yml"} for at in range(n)]
        with zipfile.ZipFile(path := site.path(f"{name}.zip"), "w") as archive:
            archive.writestr("_install.yml", as_yaml({"setup": {"title": name, "value": name}, "datasets": datasets}))
            for at in range(n):
                archive.writestr(f"{at}.yml", source.replace("NAME", f"{name}-{at}"))
        return path

    def bare() -> Any:
        with zipfile.ZipFile(template()) as archive:
            return {"definitions": [parsed(archive.read(name)) for name in archive.namelist()][1:]}

    source = as_yaml(as_workflow("NAME", adding(10)))
    job = operation(site, lambda door: door.templates.install(template().read_bytes()), [], bare)
    job.doors["CLI"] = lambda: orjson.loads(site.command("install", template(), "--json"))
    job.seen = lambda installed: len(installed["definitions"])
    return job


@feature(1000, "lines, 50 found")
async def search_logs(site: Site, n: int) -> Job:
    """The bare form is SQLite's full-text index. The words are in one line in a hundred."""
    word = f"mark{next(turns)}x"
    lines = [text if at % 100 else f"{text} {word} failed" for at, text in enumerate(data.texts(n, 10))]
    await site.mill.run(await define_workflow(site, SAYING), {"lines": lines})
    database = sqlite3.connect(":memory:")
    database.execute("CREATE VIRTUAL TABLE logs USING fts5 (message)")
    database.executemany("INSERT INTO logs VALUES (?)", zip(lines))
    query = f"SELECT message FROM logs('{word} failed') ORDER BY rowid DESC LIMIT 50"

    def bare() -> Any:
        return [{"message": message} for (message,) in database.execute(query)]

    def seen(found: Any) -> Any:
        return [line["message"] for line in (found["lines"] if isinstance(found, dict) else found)]

    def call(door: Any) -> Any:
        return door.runs.search_logs(f"{word} failed", limit=50)

    return operation(site, call, ["runs", "logs", "--search", f"{word} failed"], bare, seen=seen)


@feature(300, "tasks")
async def show_run(site: Site, n: int) -> Job:
    run = await site.mill.run(await define_workflow(site, SAYING), {"lines": (lines := data.texts(n))})
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE steps (step)")
    steps = [{"path": f"say[{at}]", "state": "success", "inputs": line} for at, line in enumerate(lines)]
    database.executemany("INSERT INTO steps VALUES (?)", zip(map(orjson.dumps, steps)))

    def bare() -> Any:
        return [orjson.loads(step) for (step,) in database.execute("SELECT step FROM steps")]

    def seen(shown: Any) -> list[str]:
        return [task["path"] for task in (shown["tasks"] if isinstance(shown, dict) else shown) if "[" in task["path"]]

    return operation(site, lambda door: door.runs.tasks(run.id), ["runs", "show", run.id], bare, seen=seen)


@feature(30, "files in the project")
async def start_up(site: Site, n: int) -> Job:
    """A project that has run before, to its first result. The bare form is a new Python that parses one file."""
    project = site.path(".project/flowmill.yml").parent
    (project / "flowmill.yml").touch()
    for at in range(n):
        (project / f"{at}.yml").write_text(as_yaml(as_workflow(f"sums-{at}", adding(10))))

    async def api() -> Any:
        async with Flowmill(project=project, environ={}) as mill:
            return (await mill.run("sums-0")).outputs["result"]

    def bare() -> Any:
        return int(program(sys.executable, "-c", ONE_FILE, str(project / "0.yml")))

    def cli() -> Any:
        return orjson.loads(site.command("run", "sums-0", folder=project))["result"]

    return Job({"API": api, "CLI": cli}, bare, warm=True)
