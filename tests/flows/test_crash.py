"""A flow that is killed at any commit, and resumed, equals an unbroken one."""

import asyncio
import json
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from flowmill.core.problem import FlowmillError
from flowmill.formats.flow.base import FlowTask, Text, flow_task, spec
from flowmill.formats.flow.kv import KeyValues
from flowmill.stores.runs import RunFilter
from tests.support.crash import Trial
from tests.support.flows import execution, journal_of, save
from tests.support.probe import Outside

pytestmark = pytest.mark.one_machine("it cuts off SQLite's commits one by one")

AGAIN = {"type": "constant", "interval": "PT0.001S", "maxAttempt": 2}
HOUR = "PT1H"
ITEM = "{{ taskrun.value }}"
MEANT = {"refused", "timeout", "subflow-failed"}
"""Any other failure is a mistake in a generated flow, which `allowFailure` would hide."""


@flow_task("core.test.Probe")
@spec
class Probe(FlowTask):
    """An outside call. A key with `bad` in it always fails, and one with `flaky` at its first try."""

    key: Text

    async def run(self, attempt, scope):
        key = await scope.text(self.key)

        async def call():
            answer = await Outside.current.call(key, attempt)
            if "bad" in key or ("flaky" in key and attempt.round == 0):
                raise FlowmillError("refused", f"the service refused {key}")
            return answer

        return await attempt.once(key, call)


def task(kind, name, **keys):
    return {"id": name, "type": f"io.kestra.plugin.core.{kind}", **keys}


class Maker(NamedTuple):
    """Makes each kind of task. Every call and every KV key says where in the run it is, so none is shared."""

    name: str
    place: str = "{{ inputs.who }}"
    nested: tuple = ()
    """Shapes to put inside a container."""

    def own(self, kind, **keys):
        return task(kind, self.name, **keys)

    def call(self, part="", text="", **keys):
        name = self.name + part
        return task("test.Probe", name, key=f"{self.place}-{name}{text}", **keys)

    def read(self, part, field="echo", through=""):
        return f"{{{{ {through}(currentEachOutput(outputs.{self.name}{part}).{field}) }}}}"

    def group(self, *tasks, **keys):
        return self.own("flow.Sequential", tasks=list(tasks), **keys)

    def inside(self):
        return [build(shape, f"{self.name}_{index}", self.place) for index, shape in enumerate(self.nested)]

    def counter(self):
        """A task that adds one to a key, and the expression that reads the key."""
        key = f"{self.place}-{self.name}"
        count = "(kv(" + re.sub(r"\{\{(.*?)\}\}", r"' ~ (\1) ~ '", f"'{key}'") + ") ?? 0)"
        return task("kv.Set", f"{self.name}n", key=key, value=f"{{{{ {count} + 1 }}}}", kvType="NUMBER"), count

    def each(self, kind, **keys):
        first = self.call("v", ITEM)
        within = self._replace(place=self.read("v"))
        return self.own(kind, tasks=[first, *within.inside(), within.call("z")], **keys)

    def child(self, kind="flow.Subflow", part="", text="", **keys):
        who = f"{self.place}-{self.name}{text}"
        return task(kind, self.name + part, namespace="acme", flowId="inner", inputs={"who": who}, **keys)

    def vertex(self, part, *needs):
        text = "".join(self.read(need) for need in needs)
        return {"task": self.call(part, text), "dependsOn": [self.name + need for need in needs]}

    def handlers(self):
        return [
            self.call("e"),
            task("debug.Return", f"{self.name}s", format=f"{{{{ tasks.{self.name}x is defined }}}}"),
        ]


LEAVES = {
    "call": lambda m: m.call(),
    "compute": lambda m: m.own("output.OutputValues", values={"place": m.place, "list": [1, "{{ 2 * 3 }}"]}),
    "count": lambda m: m.counter()[0],
    "run-if": lambda m: m.group(
        m.call("a", runIf=f"{{{{ {m.counter()[1]} == 1 }}}}"),
        m.counter()[0] | {"runIf": f"{{{{ {m.counter()[1]} == 0 }}}}"},
        m.call("b", runIf=f"{{{{ {m.counter()[1]} == 1 }}}}"),
    ),
    "tolerated": lambda m: m.call(text="bad", allowFailure=True, retry=AGAIN),
    "retry": lambda m: m.call(text="flaky", retry=AGAIN | {"warningOnRetry": True}),
    "timeout": lambda m: m.own("flow.Sleep", duration=HOUR, timeout="PT0.01S", retry=AGAIN, allowFailure=True),
    "group-timeout": lambda m: m.own(
        "flow.Parallel", tasks=[task("flow.Sleep", f"{m.name}a", duration=HOUR)], timeout="PT0.02S", allowFailure=True
    ),
    "sleep": lambda m: m.own("flow.Sleep", duration="PT0.06S"),
    "wait-for": lambda m: m.own(
        "flow.WaitFor",
        tasks=[m.counter()[0], m.call("a", f"{{{{ {m.counter()[1]} }}}}")],
        condition=f"{{{{ {m.counter()[1]} >= 3 }}}}",
        checkFrequency={"interval": "PT0.001S"},
    ),
    "each-parallel": lambda m: m.own(
        "flow.EachParallel", value=["p", "q"], tasks=[m.call("a", ITEM), m.call("b", ITEM)]
    ),
    "leave-loop": lambda m: m.own(
        "flow.ForEach", values=["p", "bad", "q"], tasks=[m.call("a", ITEM)], allowFailure=True
    ),
    "leave-dag": lambda m: m.own(
        "flow.Dag",
        tasks=[
            {"task": task("flow.Sequential", f"{m.name}f", tasks=[*map(m.call, "ghi"), m.call("j", "bad")])},
            m.vertex("a"),
            {"task": task("flow.Sequential", f"{m.name}s", tasks=[*map(m.call, "bcde")]), "dependsOn": [f"{m.name}a"]},
        ],
        allowFailure=True,
    ),
    "leave-wide-loop": lambda m: m.own(
        "flow.ForEach",
        values=["bad", "p", "q"],
        concurrencyLimit=0,
        tasks=[m.call("a", "{{ taskrun.iteration }}"), m.call("b", ITEM), m.call("c", ITEM)],
        allowFailure=True,
    ),
}
CONTAINERS = {
    "sequential": lambda m: m.group(m.call("a"), *m.inside(), m.call("b", m.read("a")), timeout=HOUR),
    "parallel": lambda m: m.own("flow.Parallel", tasks=[m.call("a"), *m.inside(), m.call("b")], concurrent=2),
    "failing-parallel": lambda m: m.own(
        "flow.Parallel",
        tasks=[m.call("a", "bad"), task("flow.Sequential", f"{m.name}g", tasks=[m.call("b"), *m.inside()])],
        allowFailure=True,
    ),
    "dag": lambda m: m.own(
        "flow.Dag", tasks=[m.vertex("c", "a", "b"), m.vertex("a"), m.vertex("b"), *({"task": t} for t in m.inside())]
    ),
    # Each of these two changes what it decided by.
    "if": lambda m: m.own(
        "flow.If",
        condition=f"{{{{ {m.counter()[1]} == 0 }}}}",
        then=[m.counter()[0], *m.inside(), m.call("a")],
        **{"else": [m.call("b")]},
    ),
    "switch": lambda m: m.own(
        "flow.Switch",
        value=f"at{{{{ {m.counter()[1]} }}}}",
        cases={"at0": [m.counter()[0], *m.inside(), m.call("a")]},
        defaults=[m.call("b")],
    ),
    "for-each": lambda m: m.each("flow.ForEach", values=["p", "q"]),
    "wide-for-each": lambda m: m.each("flow.ForEach", values=["p", "q", "r"], concurrencyLimit=2),
    "allow-failure": lambda m: m.own("flow.AllowFailure", tasks=[*m.inside(), m.call("a", "bad"), m.call("b")]),
    "errors": lambda m: m.group(m.call("x", "bad"), errors=[*m.handlers(), *m.inside()], allowFailure=True),
    # Its `finally` changes what its condition read.
    "finally": lambda m: m.own(
        "flow.WaitFor",
        tasks=[m.call("a"), *m.inside()],
        condition=f"{{{{ {m.counter()[1]} == 0 }}}}",
        checkFrequency={"interval": "PT0.001S", "maxIterations": 2},
        **{"finally": [m.counter()[0], m.call("b", m.read("a"))]},
    ),
    "failing-finally": lambda m: m.group(
        m.call("x", "bad"),
        errors=m.handlers(),
        allowFailure=True,
        **{"finally": [m.call("a", m.read("e")), *m.inside(), m.call("b", "bad")]},
    ),
    "templated": lambda m: m.own(
        "flow.Parallel",
        tasks=[m.counter()[0], m.call("a", "flaky", retry=AGAIN | {"maxAttempt": "{{ 2 }}"}), *m.inside()],
        concurrent=f"{{{{ {m.counter()[1]} + 1 }}}}",
        timeout="PT{{ 1 }}H",
    ),
    "answer": lambda m: m.own(
        "flow.Pause", onResume=[{"id": "word", "type": "STRING"}], tasks=[m.call("a", m.read("", "onResume.word"))]
    ),
    "delay": lambda m: m.own("flow.Pause", delay="PT0.02S", description="late", tasks=[m.call("a"), *m.inside()]),
}
CALLERS = {
    "subflow": lambda m: m.group(m.child(part="a"), m.call("b", m.read("a", "outputs.last"))),
    "failing-subflow": lambda m: m.child(text="bad", retry=AGAIN, allowFailure=True),
    "detached": lambda m: m.child(wait=False),
    "for-each-item": lambda m: m.group(
        task("storage.Write", f"{m.name}f", content="p\nq\nr\n"),
        m.child(
            "flow.ForEachItem", "i", "{{ read(taskrun.items) | first }}", items=m.read("f", "uri"), batch={"rows": 2}
        ),
        task("debug.Return", f"{m.name}r", format=m.read("i_merge", "subflowOutputs", through="read")),
    ),
}
KINDS = LEAVES | CONTAINERS | CALLERS
LAST = Maker("last")
FAILS = LAST.call(text="bad")
ENDINGS = {
    "plain": ([LAST.call()], {}),
    "errors": ([FAILS], {"errors": [*LAST.handlers(), LAST.counter()[0]]}),
    "closing": (
        [LAST.call()],
        {
            "finally": [LAST.counter()[0], LAST.call("f")],
            "listeners": [{"tasks": [LAST.call("l", "bad")]}],
            "afterExecution": [LAST.call("a", "{{ execution.state }}{{ execution.outputs.last }}")],
        },
    ),
    "retry": ([LAST.call(text="flaky")], {"retry": AGAIN}),
    "new-run": ([FAILS | {"retry": AGAIN | {"behavior": "CREATE_NEW_EXECUTION"}}], {"errors": [LAST.counter()[0]]}),
}


def build(shape, name, place="{{ inputs.who }}"):
    """A shape is a kind, and then the shapes inside it."""
    kind, *nested = shape
    return KINDS[kind](Maker(name, place, tuple(nested)))


def flows(outer, inner=(("count",),), ending="plain"):
    def flow(name, shapes, last, keys):
        tasks = [build(shape, f"t{index}") for index, shape in enumerate(shapes)]
        inputs = [{"id": "who", "type": "STRING"}]
        outputs = [{"id": "last", "type": "STRING", "value": "{{ outputs.last.echo }}"}]
        whole = {"id": name, "namespace": "acme", "inputs": inputs, "tasks": tasks + last, "outputs": outputs}
        return json.dumps(whole | keys)

    return [flow("inner", inner, *ENDINGS["plain"]), flow("main", outer, *ENDINGS[ending])]


def shown(found):
    """An execution without its ids, files' places and times. A task run goes by the loop values above it."""
    task_runs = []
    by_id = {each["id"]: each for each in found["taskRunList"]}

    def place(each):
        return (*place(by_id.get(each.get("parentTaskRunId"))), each["taskId"], each.get("value")) if each else ()

    for each in by_id.values():
        task_runs.append(repr((place(each), each["state"]["current"], each.get("outputs"))))
    head = repr((found["flowId"], found["inputs"], found["state"]["current"], found.get("outputs")))
    return [re.sub(r"kestra://[^']*/|\b[0-9a-f]{24}\b", "", line) for line in (head, *sorted(task_runs))]


async def observe(mill):
    runs = await mill.runs.find(RunFilter(children=True), limit=1000)
    kv = KeyValues(mill.store, mill.secrets.redactor)
    return {
        "ends": sorted(str(run.state) for run in runs if run.name == "acme/main"),
        "executions": sorted([shown(await execution(mill, run.id)) for run in runs]),
        "kv": {pair.key: (await kv.get("acme", pair.key)).value for pair in await kv.keys("acme")},
        "errors": {each.error.code for run in runs for each in await journal_of(mill, run.id) if each.error},
    }


def trial(files):
    async def install(mill):
        for text in files:
            await save(mill, text)

    def answer(wait):
        return {"word": "yes"} if wait["reason"] == "answer" and wait["message"] != "late" else None

    return Trial("acme/main", install, answer, observe, Outside)


def shapes(kinds):
    def around(inside):
        return st.builds(
            lambda kind, nested: (kind, *nested), st.sampled_from(list(CONTAINERS)), st.lists(inside, max_size=2)
        )

    return st.recursive(st.tuples(st.sampled_from(list(kinds))), around, max_leaves=3)


@settings(max_examples=30, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    outer=st.lists(shapes(KINDS), min_size=1, max_size=3),
    inner=st.lists(shapes(LEAVES), max_size=1),
    ending=st.sampled_from(list(ENDINGS)),
    crashes=st.lists(st.floats(0, 1), min_size=1, max_size=3),
)
def test_a_flow_killed_at_any_commit_and_resumed_equals_an_unbroken_one(outer, inner, ending, crashes):
    with tempfile.TemporaryDirectory() as folder:
        unbroken = asyncio.run(trial(flows(outer, inner, ending)).at_shares(Path(folder), crashes))
    assert unbroken.seen["errors"] <= MEANT, unbroken.seen


@pytest.mark.parametrize(
    ("kind", "ending"), [*((kind, "plain") for kind in KINDS), *(("count", ending) for ending in list(ENDINGS)[1:])]
)
async def test_every_commit_of_each_kind_of_task_is_a_safe_place_to_die(tmp_path, kind, ending):
    unbroken, _ = await trial(flows([(kind,)], ending=ending)).at_every_commit(tmp_path)
    assert unbroken.seen["errors"] <= MEANT, unbroken.seen
    assert ("failed" in unbroken.seen["ends"]) == (ending in ("errors", "new-run")), unbroken.seen
