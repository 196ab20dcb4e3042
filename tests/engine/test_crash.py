"""A run that is killed at any commit, and resumed, equals an unbroken one."""

import asyncio
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from flowmill.core.codec import decode
from flowmill.core.problem import FlowmillError
from flowmill.stores.runs import RunFilter
from tests.support.control import group, wait
from tests.support.crash import Trial
from tests.support.definitions import agent, compute, install, task, workflow
from tests.support.probe import Outside, probe

pytestmark = pytest.mark.one_machine("it cuts off SQLite's commits one by one")

KINDS = ["compute", "call", "save", "count", "skip", "tolerated", "fail", "loop", "wide", "child", "children"]
STEERING = ["group", "graph", "group-loop", "leave-loop", "go-to", "until", "retry", "group-retry", "timeout"]
STEERING += ["graph-timeout", "errors", "finally", "sleep", "answer", "detached"]
AT_ONCE = {"attempts": 2, "delay": 0}
ROOTS = {
    "plain": {},
    "keep": {"keep": {"trail": []}},
    "retry": {"retry": AT_ONCE, "errors": [probe("sorry")], "timeout": "1h", "finally": [probe("tidy")]},
    "reschedule": {"retry": {"reschedule": 0, "max-runs": 2}, "keep": {"trail": []}},
}
ITEMS = "[f'{$.(who)}-NAME-{n}' for n in range(4)]"
# Types that JSON would lose, so that a value read from the journal must equal one that never left memory.
TYPED = "{1: (2**70, b'x'), 'day': datetime(2027, 1, 2), 'seen': len($.get('trail', []))}"


def build(kind, name, child):
    key = f"f'{{$.(who)}}-{name}'"
    trail = {"trail": f"[*$.context.get('trail', []), ({name!r}, $.get('echo'))]"}
    loop = {"name": "item", "value": ITEMS.replace("NAME", name)}
    call = {"workflow": {"name": child}, "outputs": {name: "$.get('trail')"}}
    stamp = {"documents": {"stamp": f"{{'by': {key}}}"}, "outputs": {name: "len($.get('documents'))"}}
    match kind if child or kind not in ("child", "children", "detached") else "call":
        case "compute":
            return compute(name, {name: TYPED})
        case "call":
            return probe(name, key, trail)
        case "save":
            return task("document", name, config={"action": "save"}, **stamp)
        case "count":
            found = {"filters": {"name": "'stamp'", "value.by": "{'$regex': '^' + $.(who) + '-t[0-9]$'}"}}
            return task("document", name, config={"action": "search"}, outputs=stamp["outputs"], **found)
        case "skip":
            return probe(name, key, trail, condition="$.get('key') is None")
        case "tolerated":
            return probe(name, f"'bad-' + {key}", trail, continue_on_error=True)
        case "fail":
            return probe(name, f"'bad-' + {key}", trail)
        case "loop":
            return probe(name, "$.get('item')", foreach=loop)
        case "wide":
            key = "('bad-' if $.get('item').endswith('2') else '') + $.get('item')"
            return probe(name, key, foreach=loop | {"concurrent": 3}, continue_on_error=True)
        case "child":
            return task("workflow", name, inputs={"who": key}, **call)
        case "children":
            return task("workflow", name, inputs={"who": "$.get('item')"}, foreach=loop | {"concurrent": 2}, **call)
        case "detached":
            start = call | {"inputs": {"who": key}, "config": {"wait": False}, "outputs": {"id": "$['run-id']"}}
            gather = wait("gather", {"runs": "$.get('id')"}, outputs={name: "$['runs'][0]['outputs']['trail']"})
            return group(name, task("workflow", "start", **start), gather)
    return steered(kind, name, key, trail, loop)


def steered(kind, name, key, trail, loop):
    def call(part, prefix="", outputs=trail, **keys):
        return probe(part, f"{prefix!r} + {key} + '-{part}'", outputs, **keys)

    count = {name: f"$.context.get({name!r}, 0) + 1"}
    errors = {name: "sorted($.run['errors'])"}
    match kind:
        case "group":
            return group(name, call("a"), call("b"), outputs={name: "len($['trail'])"})
        case "graph":
            a, b = (call(part, outputs={part: "$['echo']"}) for part in "ab")
            last = probe("c", "$.get('a') + $.get('b')", trail, needs=["a", "b"])
            return group(name, last, a, b, call("d", "bad-", continue_on_error=True), config={"concurrency": 3})
        case "group-loop":
            body = probe("a", "$.get('item')"), probe("b", "$.get('a') + '!'", condition="$.run['index'] != 1")
            return group(name, *body, foreach=loop | {"concurrent": 2}, outputs={name: "$.get('b')"})
        case "leave-loop":
            key = "('bad-' if $.run['index'] == 2 else '') + $.get('item')"
            return probe(name, key, foreach=loop | {"stop_on_error": True}, continue_on_error=True)
        case "go-to":
            return group(name, call("a"), compute("b", count, next=f"'a' if $.get({name!r}) < 3 else 'end'"), call("c"))
        case "until":
            return call(name, outputs=trail | count, until=f"$.get({name!r}) >= 3", interval=0)
        case "retry":
            return call(name, "flaky-", retry=AT_ONCE)
        case "group-retry":
            return group(name, call("a"), call("b", "flaky-"), retry=AT_ONCE)
        case "timeout":
            late = wait("late", {"for": "1h"}, timeout=0.01, retry=AT_ONCE, continue_on_error=True)
            return group(name, late, compute("seen", errors))
        case "graph-timeout":
            slow = wait("slow", {"for": "1h"}, foreach=loop, outputs={"trail": "1"}, continue_on_error=True)
            sides = compute("quick", count), slow
            return group(name, *sides, config={"concurrency": 2}, timeout=0.02, continue_on_error=True)
        case "errors":
            return call(name, "bad-", errors=[call("a"), compute("seen", errors)], continue_on_error=True)
        case "finally":
            tidy = {"finally": [call("a"), compute("seen", errors | count)], "continue_on_error": True}
            return group(name, call("good", **tidy), call("x", "bad-", retry=AT_ONCE, **tidy), **tidy)
        case "sleep":
            return wait(name, {"for": 0.06})
        case "answer":
            return wait(name, {"resume": {}}, outputs={name: "$['for']"})


def definitions(outer, inner, as_agent, root="plain"):
    def flow(name, kinds, child):
        tasks = [build(kind, f"t{index}", child) for index, kind in enumerate(kinds)]
        keys = ROOTS[root] if child else {}
        return workflow(name, *tasks, outputs=["trail", *(each["name"] for each in tasks)], **keys)

    step = {"name": "outer", "outputs": {"results": "[*$.context.get('results', []), $]"}}
    steps = [step | {"inputs": {"who": repr(who)}} for who in "ab"]
    top = [agent("main", *steps)] if as_agent else []
    return [flow("inner", inner, None), flow("outer" if as_agent else "main", outer, "inner"), *top]


class Failing:
    def __contains__(self, key):
        return key.startswith("bad-")


class Flaky(Outside):
    """Goes by the try and not by a count of calls, which a crash would change."""

    def __init__(self):
        super().__init__()
        self.failing = Failing()

    async def call(self, key, caller):
        answer = await super().call(key, caller)
        if key.startswith("flaky-") and caller.round == 0 and "~" not in caller.path:
            raise FlowmillError("refused", "not at the first try")
        return answer


async def observe(mill):
    run, *_ = await mill.runs.find(RunFilter("main"))
    run = await mill.runs.get(run.id, whole=True)
    kept = {name: decode(data)[1] for name, data in (await mill.store.shelf("keep").items()).items()}
    states = sorted((each.name, each.state) for each in await mill.runs.find(RunFilter(children=True), limit=1000))
    await install(mill, STAMPS)
    stamps = (await mill.run("stamps")).outputs["all"]
    return run.state, repr(run.outputs), run.error and run.error.cause, run.usage, states, stamps, kept


def trial(files):
    return Trial("main", lambda mill: install(mill, *files), lambda wait: {"for": wait["task"]}, observe, Flaky)


STAMPS = workflow(
    "stamps",
    task(
        "document",
        "all",
        config={"action": "search", "search-limit": 1000},
        filters={"name": "'stamp'"},
        outputs={"all": "sorted(d['value']['by'] for d in $.get('documents'))"},
    ),
    outputs=["all"],
)


@settings(max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    outer=st.lists(st.sampled_from(KINDS + STEERING), min_size=1, max_size=5),
    inner=st.lists(st.sampled_from([kind for kind in KINDS + STEERING if kind != "fail"]), min_size=1, max_size=3),
    as_agent=st.booleans(),
    root=st.sampled_from(list(ROOTS)),
    crashes=st.lists(st.floats(0, 1), min_size=1, max_size=3),
)
def test_a_run_killed_at_any_commit_and_resumed_equals_an_unbroken_one(outer, inner, as_agent, root, crashes):
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(trial(definitions(outer, inner, as_agent, root)).at_shares(Path(folder), crashes))


async def test_every_commit_of_a_run_with_every_kind_of_task_is_a_safe_place_to_die(tmp_path):
    files = definitions([kind for kind in KINDS if kind != "children"][::-1][:6:2] + KINDS[:4], ["call", "save"], False)
    _, broken = await trial(files).at_every_commit(tmp_path)
    assert len(broken) > 10
    assert max(each.at_risk.total() for each in broken) <= 3


@pytest.mark.parametrize(
    ("kinds", "root", "state"),
    [
        *(([kind, "call"], "keep", "ok") for kind in STEERING),
        (["call", "retry", "fail"], "retry", "failed"),
        (["save", "fail"], "reschedule", "failed"),
    ],
)
async def test_every_commit_of_each_way_of_steering_is_a_safe_place_to_die(tmp_path, kinds, root, state):
    unbroken, _ = await trial(definitions(kinds, ["call"], False, root)).at_every_commit(tmp_path)
    assert ("ok" if unbroken.seen[0].ok else unbroken.seen[0]) == state, unbroken.seen
