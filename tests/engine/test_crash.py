"""A run that is killed at any commit, and resumed, equals an unbroken one."""

import asyncio
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from flowmill import Flowmill
from flowmill.stores.runs import RunFilter
from tests.support.crash import Crash
from tests.support.definitions import agent, compute, install, task, workflow
from tests.support.probe import Outside, probe

KINDS = ["compute", "call", "save", "count", "skip", "tolerated", "fail", "loop", "wide", "child", "children"]
ITEMS = "[f'{$.(who)}-NAME-{n}' for n in range(4)]"
# Types that JSON would lose, so that a value read from the journal must equal one that never left memory.
TYPED = "{1: (2**70, b'x'), 'day': datetime(2027, 1, 2), 'seen': len($.get('trail', []))}"


def build(kind, name, child):
    key = f"f'{{$.(who)}}-{name}'"
    trail = {"trail": f"[*$.context.get('trail', []), ({name!r}, $.get('echo'))]"}
    loop = {"name": "item", "value": ITEMS.replace("NAME", name)}
    call = {"workflow": {"name": child}, "outputs": {name: "$.get('trail')"}}
    stamp = {"documents": {"stamp": f"{{'by': {key}}}"}, "outputs": {name: "len($.get('documents'))"}}
    match kind if child or kind not in ("child", "children") else "call":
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


def definitions(outer, inner, as_agent):
    def flow(name, kinds, child):
        tasks = [build(kind, f"t{index}", child) for index, kind in enumerate(kinds)]
        return workflow(name, *tasks, outputs=["trail", *(each["name"] for each in tasks)])

    step = {"name": "outer", "outputs": {"results": "[*$.context.get('results', []), $]"}}
    steps = [step | {"inputs": {"who": repr(who)}} for who in "ab"]
    top = [agent("main", *steps)] if as_agent else []
    return [flow("inner", inner, None), flow("outer" if as_agent else "main", outer, "inner"), *top]


class Failing:
    def __contains__(self, key):
        return key.startswith("bad-")


async def carry_out(folder, files, crash_at):
    """Returns all that an observer could see at the end, the calls made, and the calls lost to crashes."""
    outside = Outside()
    outside.failing = Failing()
    at_risk, commits = Counter(), 0
    async with Flowmill(home=folder / "home", environ={}) as mill:
        await install(mill, *files)
    for after in [*crash_at, None]:
        async with Flowmill(home=folder / "home", environ={}) as mill:
            found = await mill.runs.find()
            if found and found[0].state.finished:
                break
            crash = Crash(mill, after, outside)
            await crash.during(mill.runs.resume(found[0].id) if found else mill.run("main", {"who": "w"}))
            at_risk += crash.calls_at_risk
            commits = crash.commits
    async with Flowmill(home=folder / "home", environ={}) as mill:
        (run,) = await mill.runs.find()
        run = await mill.runs.get(run.id, whole=True)
        runs = await mill.runs.find(RunFilter(children=True), limit=1000)
        await install(mill, STAMPS)
        stamps = (await mill.run("stamps")).outputs["all"]
    states = sorted((each.name, each.state) for each in runs)
    return (
        (run.state, repr(run.outputs), run.error and run.error.cause, run.usage, states, stamps),
        outside,
        at_risk,
        commits,
    )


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
    outer=st.lists(st.sampled_from(KINDS), min_size=1, max_size=5),
    inner=st.lists(st.sampled_from([kind for kind in KINDS if kind != "fail"]), min_size=1, max_size=3),
    as_agent=st.booleans(),
    crashes=st.lists(st.floats(0, 1), min_size=1, max_size=3),
)
def test_a_run_killed_at_any_commit_and_resumed_equals_an_unbroken_one(outer, inner, as_agent, crashes):
    files = definitions(outer, inner, as_agent)
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        expected, clean, _, commits = asyncio.run(carry_out(Path(one), files, []))
        crash_at = [int(share * commits / len(crashes)) for share in crashes]
        seen, outside, at_risk, _ = asyncio.run(carry_out(Path(other), files, crash_at))
    assert seen == expected
    assert outside.calls.keys() == clean.calls.keys()
    assert outside.calls - clean.calls <= at_risk


async def test_every_commit_of_a_run_with_every_kind_of_task_is_a_safe_place_to_die(tmp_path):
    files = definitions([kind for kind in KINDS if kind != "children"][::-1][:6:2] + KINDS[:4], ["call", "save"], False)
    expected, clean, _, commits = await carry_out(tmp_path / "clean", files, [])
    assert commits > 10
    for after in range(commits):
        seen, outside, at_risk, _ = await carry_out(tmp_path / str(after), files, [after])
        assert seen == expected
        assert outside.calls - clean.calls <= at_risk
        assert at_risk.total() <= 3
