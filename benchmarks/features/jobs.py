"""A feature is a function from a size to a `Job`: the same work through each door, and on the bare library."""

import itertools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import yaml

from benchmarks.features.site import Site
from benchmarks.harness import Failed
from flowmill.app.operations import Operations

Call = Callable[[], Any]
Values = dict[str, Any]
Tasks = str | list[Values]

PLUGIN = "io.kestra.plugin."
INPUT_TYPES = {str: "STRING", int: "INT", list: "JSON", dict: "JSON"}
turns = itertools.count()


@dataclass
class Job:
    """All may be async. What `seen` makes of a door's result must equal what it makes of the bare library's."""

    doors: dict[str, Call]
    bare: Call
    seen: Callable[[Any], Any] = lambda result: result
    warm: bool = False
    """Whether a first call, which compiles a plan or builds an index, is left out."""


Make = Callable[[Site, int], Awaitable[Job]]


class Feature(NamedTuple):
    name: str
    usual: int
    unit: str
    make: Make


REGISTERED: list[Feature] = []


def feature(usual: int, unit: str, name: str = "") -> Callable[[Make], Make]:
    def register(make: Make) -> Make:
        REGISTERED.append(Feature(name or make.__name__.replace("_", "-"), usual, unit, make))
        return make

    return register


async def workflow(site: Site, tasks: Tasks, inputs: Values, bare: Call, keys: Any = (), **options: Any) -> Job:
    """Tasks that leave a `result` in the state. The input `turn` is new in each run."""
    return _running(site, await define_workflow(site, tasks, **dict(keys)), inputs, bare, **options)


async def define_workflow(site: Site, tasks: Tasks, **keys: Any) -> str:
    name = f"feature-{next(turns)}"
    await site.define(as_workflow(name, tasks, **keys))
    return name


def as_workflow(name: str, tasks: Tasks, **keys: Any) -> Values:
    outputs = {"result": "$.get('result')", "workflow-status": "'executed'"}
    return {"workflow": {"name": name, "title": name, "outputs": outputs, "tasks": _listed(tasks), **keys}}


async def flow(site: Site, tasks: Tasks, result: str, inputs: Values, bare: Call, **options: Any) -> Job:
    """Tasks whose types lack the vendor's prefix, and a template that gives JSON. A `Path` is a FILE input."""
    name = f"feature-{next(turns)}"
    await site.define(as_flow(name, tasks, result, inputs))
    given = {
        key: str(each.relative_to(site.folder)) if isinstance(each, Path) else each for key, each in inputs.items()
    }
    return _running(site, f"bench/{name}", given, bare, **options)


def as_flow(name: str, tasks: Tasks, result: str, inputs: Values) -> Values:
    return {
        "id": name,
        "namespace": "bench",
        "inputs": [{"id": key, "type": INPUT_TYPES.get(type(value), "FILE")} for key, value in inputs.items()],
        "tasks": _prefixed(_listed(tasks)),
        "outputs": [{"id": "result", "type": "JSON", "value": result}],
    }


def operation(site: Site, call: Callable[[Any], Any], words: list[Any], bare: Call, **options: Any) -> Job:
    """`call` takes the operations or the HTTP client, which have the same methods. `words` are the command's."""
    doors = {
        "API": lambda: call(Operations(site.mill)),
        "HTTP": lambda: call(site.client),
        "CLI": lambda: orjson.loads(site.command(*words, "--json")),
    }
    return Job(doors, bare, **options)


def _running(site: Site, name: str, inputs: Values, bare: Call, **options: Any) -> Job:
    (file := site.path("inputs.json")).write_bytes(orjson.dumps(inputs))

    async def api() -> Any:
        run = await site.mill.run(name, inputs | {"turn": next(turns)})
        return _result(run.state.ok, run.error, run.outputs)

    async def http() -> Any:
        run = await site.client.run(name, inputs | {"turn": next(turns)})
        return _result(run["state"] in ("success", "warning"), run["error"], run["outputs"])

    def cli() -> Any:
        return orjson.loads(site.command("run", name, "--input", f"@{file}", f"turn={next(turns)}"))["result"]

    return Job({"API": api, "HTTP": http, "CLI": cli}, bare, **options)


def _result(ok: bool, error: object, outputs: Any) -> Any:
    if not ok:
        raise Failed(f"the run failed: {error}")
    return outputs["result"]


def _listed(tasks: Tasks) -> Any:
    return yaml.safe_load(tasks) if isinstance(tasks, str) else tasks


def _prefixed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: PLUGIN + each if key == "type" else _prefixed(each) for key, each in value.items()}
    return [*map(_prefixed, value)] if isinstance(value, list) else value
