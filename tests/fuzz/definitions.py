"""Whole files through `validate`: our own, spoilt, and ones made up from the specs of every type."""

import asyncio
from contextlib import suppress
from copy import deepcopy
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from flowmill import Flowmill
from flowmill.app.outline import outline_of
from flowmill.core.problem import Conflict, FlowmillError
from flowmill.formats.flow.base import FlowTask
from flowmill.formats.flow.files import flow_of
from flowmill.formats.flow.input_schema import input_schema
from flowmill.formats.flow.specs import Flow
from flowmill.formats.workflow import ROOT_KEYS, read_definitions, spec_of
from flowmill.formats.workflow.checks import check_class
from flowmill.formats.workflow.files import spec_class
from flowmill.formats.yaml import load_yaml, read_text
from flowmill.formats.yaml_writer import dump_yaml
from tests.fuzz.grammar import AT_THE_END, AWKWARD, mutate
from tests.fuzz.inventing import ANYTHING, SHAPES, TEXTS, Inventor, written
from tests.support.flows import journal_of

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ["templates", "agents", "mappings", "prompts", "workflows", "benchmarks/flows", "benchmarks/workflows"]
FILES = [path.read_text() for name in FOLDERS for path in sorted((ROOT / name).rglob("[!_]*.yml"))]

PIECES = [
    *":-[]{},&*!|>?%@`~ \n",
    "&a ",
    "*a",
    "<<: *a\n",
    "<<: ",
    "!!int ",
    "---\n",
    "...\n",
    "\n  ",
    "\n- ",
    "? ",
    "%YAML 9.9\n",
    '"\\ud800"',
]


@cache
def _product():
    folder = Path(AT_THE_END.enter_context(TemporaryDirectory()))
    runner, mill = AT_THE_END.enter_context(asyncio.Runner()), Flowmill(home=folder / "home", environ={})
    runner.run(mill.__aenter__())
    AT_THE_END.callback(lambda: runner.run(mill.__aexit__(None, None, None)))
    return runner, mill, folder / "fuzz.yml"


def validated(text):
    runner, mill, path = _product()
    path.write_bytes(text.encode(errors="surrogatepass"))
    problems = runner.run(mill.validate([path]))
    for problem in (each for each in problems if each.code != "nothing-found"):  # that one is about the call
        assert problem.at and problem.at.file.endswith(path.name), f"no file: {problem}"
        assert 1 <= problem.at.line <= len(text.splitlines()) + 2, f"no line: {problem}"
    if any(problem.severity == "error" for problem in problems):
        return "refused"
    # What is called sound must also make a plan and a form, and go into the store.
    definitions = read_definitions(read_text(path), str(path))[0]
    mill.store.definitions.saving(definitions)
    for definition in definitions:
        outline_of(definition, mill)
        if definition.kind == "flow":
            input_schema(flow_of(definition).inputs)
        elif definition.kind == "workflow":
            spec_of(definition).input_schema()
    return "value"


def _tree(pick):
    if pick.random() < 0.5:
        return Inventor(pick, is_flow=True).made(Flow) | {"namespace": "acme"}
    key = pick.choice(["workflow"] * 12 + [*ROOT_KEYS, "tests"])
    return {key: Inventor(pick, is_flow=False).made(check_class(key) if key == "tests" else spec_class(ROOT_KEYS[key]))}


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def invented(pick):
    return written(_tree(pick)), validated


def spoilt(pick):
    tree = deepcopy(_tree(pick) if pick.random() < 0.6 else load_yaml(pick.choice(FILES), "").value)
    places = list(_places(tree))
    for _ in range(pick.choice([1, 1, 2, 3])):
        (container, key), (other, other_key) = pick.choice(places), pick.choice(places)
        if isinstance(container, dict) and pick.random() < 0.3:
            container[other_key] = container.pop(key, None)
        elif isinstance(other, dict) and pick.random() < 0.2:
            container[key] = other.get(other_key)  # perhaps what it lies within
        else:
            container[key] = pick.choice(pick.choice([ANYTHING, SHAPES]))
    return written(tree), validated


def damaged(pick):
    return mutate(pick, pick.choice([written(_tree(pick)), pick.choice(FILES)]), PIECES), validated


HARMLESS = ("log", "fail", "expression", "group", "core.log.", "core.debug.", "core.output.", "core.kv.", "core.state.")
HARMLESS += ("core.execution.", "core.storage.", "core.templating.", "serdes.", "compress.", "core.flow.")
"""Types that reach nothing outside the home."""
ROWS = ['{"a": 1}\n{"b": [2]}', "{a:2030-01-31T09:00Z,b:2030-01-31T}", "a,b\n1,2\n", "<a><b>1</b></a>", "[1]\n2", ""]
WAITING = frozenset(
    {"retry", "jobs", "notify", "triggers", "listeners", "until", "next", "connector", "queue", "worker_group"}
)


def running(pick):
    """A run may fail for any reason that we can name."""

    async def run(mill, path):
        [definition] = read_definitions(read_text(path), str(path))[0]
        await mill.store.commit(mill.store.definitions.saving([definition]))
        try:
            active = await mill.engine.start(definition.kind, definition.name, {"a": "b"})
        except FlowmillError:
            return
        for _ in range(50):
            if active.run.state != "paused":
                await asyncio.wait([active.task], timeout=0.02)
        with suppress(Conflict):  # it has ended
            await mill.runs.cancel(active.run.id)
        await active.result()
        for record in await journal_of(mill, active.run.id):
            assert not record.error or record.error.code != "internal-error", record.error.cause

    def check(text):
        if (outcome := validated(text)) == "value":
            runner, mill, path = _product()
            runner.run(run(mill, path))
        return outcome

    inventor = Inventor(pick, pick.random() < 0.7, HARMLESS, WAITING)
    if inventor.is_flow:
        # Neither a failure nor a missing input keeps the next task from its turn.
        flow = inventor.made(Flow, 2) | {"namespace": "acme", "disabled": False}
        flow["tasks"] = [{"id": "file", "type": "io.kestra.plugin.core.storage.Write", "content": pick.choice(ROWS)}]
        for task in (inventor.made(FlowTask, 2) for _ in range(2)):
            files = {key: "{{ outputs.file.uri }}" for key in ("from", "items") if key in task}
            flow["tasks"].append(task | files | {"allowFailure": True})
        flow["inputs"] = [each | {"required": False} for each in flow.get("inputs", [])]
        return written(flow), check
    return written({"workflow": inventor.made(spec_class("workflow"), 3)}), check


def round_trip(pick):
    words = [
        *TEXTS,
        *PIECES,
        *AWKWARD,
        "no",
        "null",
        "08",
        "0o7",
        "0x1F",
        ".5",
        "1.",
        "-.inf",
        ".NaN",
        "<<",
        "=",
        "True",
    ]
    words.remove("\ud800")

    def text():
        return "".join(pick.choices(words, k=pick.choice([1, 1, 2, 5])))

    def check(value):
        found = load_yaml(dump_yaml(value), "fuzz.yml").value
        assert repr(found) == repr(value), f"it reads back as {found!r}"
        return "value"

    return {text(): [text(), pick.choice(ANYTHING), {text(): text()}]}, check


WAYS = [invented, spoilt, damaged, running, round_trip]
