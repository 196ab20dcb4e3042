"""States, graphs and values so large that the engine takes short cuts, which must change no result."""

import random

import pytest

from flowmill import Flowmill, FlowmillError, State
from flowmill.core.problem import Hints
from flowmill.expressions.python import compile_expression
from flowmill.expressions.python.state import Layers, updated
from tests.expressions.conftest import Scope
from tests.support.control import group, ran
from tests.support.definitions import compute, install, workflow
from tests.support.probe import probe

WIDE = {f"k{n}": n for n in range(300)}
ROWS = [str(n).rjust(200) for n in range(500)]


@pytest.mark.parametrize(
    "source",
    [
        *(
            "$",
            "context",
            "$.context",
            "{**$}",
            "list($.items())[-3:]",
            "len(context)",
            "json.dumps($)",
            "$ == context",
        ),
        *("$.get('k1')", "$.get('no', $)", "$['k2']", "$.(k1)", "context.get('new')", "$.context['k1']", "$.get"),
        *("'new' in $", "'no' not in context", "$ in [$]", "$.fill('{k1} {no}')", "isinstance($, dict)", "$ | {}"),
        "$ == context",
        *("[context for context in [{'a': 1}]][0]['a']", "$['nwe']", "context['nwe']", "$.(nwe) + 1", "$[[]]", "$[:1]"),
    ],
)
def test_an_expression_cannot_tell_a_state_in_layers_from_a_dict(source):
    def result(state):
        try:
            value = compile_expression(source)(state, Scope(state))
        except FlowmillError as error:
            return error.problem
        return type(value), repr(value)

    layered = updated(updated(WIDE, {"k1": "changed"}), {"new": None})

    assert type(layered) is Layers
    assert result(layered) == result(WIDE | {"k1": "changed", "new": None})


def test_a_state_keeps_its_values_and_their_order_however_often_it_is_updated():
    pick, states = random.Random(1), [({}, {})]
    for step in range(2000):
        state, plain = states[-pick.randint(1, min(3, len(states)))]
        change = {f"k{pick.randrange(600)}": step for _ in range(pick.randint(1, 5))}
        states.append((updated(state, change, shared=step % 7 == 0), plain | change))

    assert all(list(state.items()) == list(plain.items()) for state, plain in states[::20])


@pytest.mark.parametrize("seed", range(4))
async def test_a_task_of_any_graph_sees_just_what_it_needs_and_the_later_writer_wins(mill, seed):
    pick, tasks, above, wrote, expected = random.Random(seed), [], [], [], dict(WIDE)
    for place in range(40):
        needs = pick.sample(range(place), min(place, pick.randint(0, 3)))
        above.append(set(needs).union(*(above[need] for need in needs)))
        wrote.append(key := f"k{pick.randrange(5)}")
        seen = WIDE | {wrote[each]: f"by {each}" for each in sorted(above[place])}
        expected |= {key: f"by {place}", f"saw{place}": [seen[f"k{n}"] for n in range(5)]}
        outputs = {key: f"'by {place}'", f"saw{place}": "[context[f'k{n}'] for n in range(5)]"}
        tasks.append(compute(f"t{place}", outputs, needs=[f"t{need}" for need in needs]))

    run = await ran(mill, group("g", *tasks, config={"concurrency": 4}), given=WIDE)

    assert run.outputs["state"] == expected


@pytest.mark.parametrize(
    ("given", "wrapped"),
    [
        ({"rows": ROWS}, "{'n': $.(n), 'in': [{'rows': $.(rows)}]}"),
        ({"page": {"rows": ROWS}}, "{'n': $.(n), 'in': [{'rows': $.(page)['rows']}]}"),
        ({"page": {"rows": ROWS}}, "{'n': $.(n), 'in': [$.(page)]}"),
    ],
)
async def test_a_large_list_that_each_item_wraps_is_stored_once_and_read_back_whole(mill, outside, given, wrapped):
    loop = {"name": "n", "value": "range(200)"}
    each = compute("each", {"sizes": "len($.(w)['in'][0]['rows'])"}, inputs={"w": wrapped}, foreach=loop)
    await install(mill, workflow("w", each, probe("p"), outputs=["sizes"]))
    outside.failing = {"p"}

    failing = await mill.start("w", given)
    assert (await failing.result()).state is State.FAILED
    outside.failing = set()
    run = await mill.runs.resume(failing.run.id)

    assert run.outputs["sizes"] == [500] * 200
    assert failing.walk.journal.encoder.blob_bytes < 150_000
    shown, whole = [{t.path: t for t in await mill.runs.tasks(run.id, whole=w)}["each[7]"] for w in (False, True)]
    assert shown.inputs["w"].startswith("<101,")
    assert whole.inputs["w"] == {"n": 7, "in": [{"rows": ROWS}]}


@pytest.mark.parametrize("passed", ["$", "{'all': {**$, 'more': 1}}"])
async def test_a_wide_state_that_each_item_passes_on_does_not_store_its_large_values_again(mill, passed):
    make = compute("make", {"rows": "$.(n) * 200"}, foreach={"name": "n", "value": "['a', 'b'] * 250"})
    each = compute("each", {}, inputs={"w": passed}, foreach={"value": "range(50)"})
    await install(mill, workflow("w", make, each))

    active = await mill.start("w", WIDE | {"page": {"rows": ROWS}})
    run = await active.result()

    assert active.walk.journal.encoder.blob_bytes < 500_000
    stored = {t.path: t for t in await mill.runs.tasks(run.id, whole=True)}["each[7]"].inputs["w"]
    expected = WIDE | {"page": {"rows": ROWS}, "rows": ["a" * 200, "b" * 200] * 250, "item": 7}
    assert expected.items() <= stored.get("all", stored).items()


async def test_a_value_made_of_stored_parts_is_still_held_to_the_limit(mill):
    await install(mill, workflow("w", compute("t", {"many": "[[$.(text)] * 10] * 10"})))

    async with Flowmill(home=mill.settings.home, environ={}, max_result_mb=4) as strict:
        errors = [(await strict.run("w", {"text": "x" * size})).error for size in (41_000, 43_000)]

    assert (errors[0], errors[1].code) == (None, "value-too-large")


async def test_of_many_wrong_names_all_are_reported_and_the_first_get_a_hint(mill):
    tasks = [compute(f"step-{n}", {}, next=f"stpe-{n}") for n in range(50)]

    with pytest.raises(FlowmillError) as refused:
        await install(mill, workflow("w", *tasks))

    fixes = [problem.fix for problem in refused.value.problems]
    assert fixes == [f"write 'step-{n}'" for n in range(Hints.MOST)] + ["check its spelling"] * (50 - Hints.MOST)
