import asyncio
import json

import pytest
import yaml

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.core.problem import Denied, NotFound
from tests.support.definitions import task, workflow
from tests.support.evals import MODEL, SCORE, an_eval, guess, label_of, variant, write_rows
from tests.support.provider import Say
from tests.support.teams import team_in


def values(run, place=0):
    assert run["result"], run["error"]
    return [each["scores"][place]["value"] for each in run["result"]["variants"]]


async def test_variants_are_scored_and_compared_row_by_row(lab, provider):
    run = await lab.run()
    _, well = run["result"]["variants"]
    gain = well["scores"][0]["difference"]
    assert (run["state"], values(run), run["result"]["differing"]) == ("success", [0.5, 1], 10)
    assert (gain["value"], gain["better"], gain["worse"], gain["beyond_noise"]) == (0.5, 10, 0, True)
    assert sum(each["cost"] for each in run["result"]["variants"]) == pytest.approx(run["usage"][0]["cost"])
    assert well["models"] == ["openai/gpt-4o-mini"]
    page = await lab.evals.rows(run["id"], start=1, limit=2)
    assert ([row["index"] for row in page["rows"]], page["next"]) == ([3, 5], 3)
    assert [answer["output"] for answer in page["rows"][0]["answers"]] == ["even", "odd"]
    assert not any(word in json.dumps(chat.body) for chat in provider.chats for word in ("label", "odd"))


async def test_a_small_gain_on_few_rows_is_noise(lab):
    run = await lab.run(limit=4)
    assert (run["calls"], run["result"]["variants"][1]["scores"][0]["difference"]["beyond_noise"]) == (8, False)


async def test_only_what_is_new_is_paid_for(lab, project):
    assert (await lab.run(limit=5))["calls"] == 10
    first = await lab.run()
    assert first["calls"] == 30
    assert (await lab.run(limit=3))["calls"] == 0
    rescored = await lab.run(score={"same": SCORE, "length": "len($['output'])"})
    assert (rescored["calls"], values(rescored, 1)) == (0, [4, 3.5])
    for key in ("cost", "input_tokens", "median_seconds"):
        assert rescored["result"]["variants"][0][key] == first["result"]["variants"][0][key] > 0
    assert (await lab.run("very well", "badly", variant("well", name="renamed")))["calls"] == 20
    write_rows(project, 22, lambda _: "even")
    relabelled = await lab.run()
    assert (relabelled["calls"], values(relabelled)) == (4, [1, 0.5])
    assert (await lab.run(variant("well", connector=MODEL | {"max_tokens": 50})))["calls"] == 22
    assert (await lab.run(again=True))["calls"] == 44


async def test_an_interrupted_eval_goes_on_and_repeats_only_the_call_in_flight(tmp_path, project, provider):
    async def hang_once(request):
        if len(provider.chats) == 25:
            await asyncio.sleep(30)
        return guess(request)

    provider.reply = hang_once
    async with Flowmill(tmp_path / "home", project, provider.environ, batch_concurrency=1) as mill:
        first = await Operations(mill).evals.start("parity", wait=False)
        while len(provider.chats) < 25:
            await asyncio.sleep(0.01)
    async with Flowmill(tmp_path / "home", project, provider.environ) as mill:
        run = await Operations(mill).evals.start("parity")
    assert (run["id"], values(run), len(provider.chats), run["usage"][0]["calls"]) == (first["id"], [0.5, 1], 41, 40)


async def test_an_interrupted_run_gives_way_to_another_and_leaves_it_its_answers(tmp_path, project, provider):
    provider.script(*[guess] * 5, Say(delay=30))
    async with Flowmill(tmp_path / "home", project, provider.environ, batch_concurrency=1) as mill:
        first = await Operations(mill).evals.start("parity", wait=False)
        while len(provider.chats) < 6:
            await asyncio.sleep(0.01)
    async with Flowmill(tmp_path / "home", project, provider.environ) as mill:
        run = await Operations(mill).evals.start("parity", limit=10)
        assert (run["usage"][0]["calls"], (await mill.runs.get(first["id"])).state) == (15, "cancelled")


async def test_two_runs_at_once_share_their_answers(lab, provider):
    runs = await asyncio.gather(lab.evals.start("parity", limit=20), lab.evals.start("parity"))
    assert ([values(run) for run in runs], len(provider.chats)) == ([[0.5, 1]] * 2, 40)


async def test_failed_rows_count_as_wrong_and_never_help(lab):
    score = {"same": SCORE, "closeness": "-len($['output'])"}
    run = await lab.run("well", "refuse or do well", score=score)
    failing = run["result"]["variants"][1]
    assert (run["state"], values(run), values(run, 1)) == ("warning", [1, 0.9], [-3.5, -3.55])
    assert (failing["failed"], failing["first_error"][:6]) == (2, "row 0:")
    assert (await lab.run("well", "refuse or do well"))["calls"] == 2


async def test_a_paid_reply_that_was_no_good_is_not_asked_for_again(lab, provider):
    provider.reply = lambda request: "no JSON"
    shaped = variant("shaped", prompt={"instruction": "well", "schema": {"type": "object"}})
    for wants_calls in (True, False):
        run = await lab.run(shaped, limit=2)
        found = run["result"]["variants"][0]
        assert (bool(run["calls"]), found["failed"], found["cost"] > 0) == (wants_calls, 2, True)


async def test_latency_is_that_of_the_calls_and_not_of_the_queue(lab, provider):
    provider.reply = lambda request: Say("even", delay=0.5 if request.user.endswith(" 7") else 0.02)
    found = (await lab.run("well", concurrency=1, limit=10))["result"]["variants"][0]
    assert 0.019 < found["median_seconds"] < 0.49 < found["p95_seconds"]


async def test_the_budget_covers_all_variants_and_what_it_bought_is_kept(lab, provider):
    provider.reply = lambda request: Say(guess(request), tokens=(10_000, 1))
    run = await lab.run(budget=0.045, concurrency=1)
    assert (run["error"]["code"], run["result"]) == ("over-budget", None)
    assert "eval's budget" in run["error"]["cause"]
    assert 20 < run["calls"] <= 31
    assert (await lab.run(budget=1))["calls"] == 40 - run["calls"]


async def test_a_workflow_is_asked_again_once_anything_under_it_changes(lab, project):
    ask = task("prompt", "ask", connector=MODEL, inputs={"text": "$.get('text')"}, outputs={"said": "$"})
    call = task(
        "workflow", "call", workflow={"name": "inner"}, inputs={"text": "$['text']"}, outputs={"said": "$['said']"}
    )
    (project / "inner.yml").write_text(yaml.safe_dump(workflow("inner", ask, outputs=["said"])))
    (project / "outer.yml").write_text(yaml.safe_dump(workflow("outer", call, outputs=["said"])))
    for instruction, calls, value in (("badly", 4, 0.5), ("badly", 0, 0.5), ("well", 4, 1)):
        (project / "ask.yml").write_text(f"prompt:\n  name: ask\n  instruction: {instruction}\n")
        run = await lab.run({"workflow": "outer"}, limit=4, score="$['output']['said'] == $['input']['label']")
        found = run["result"]["variants"][0]
        assert (run["calls"], values(run)) == (calls, [value])
        assert found["cost"] > 0
        assert found["median_seconds"] > 0


@pytest.mark.parametrize(
    ("variants", "keys", "code"),
    [
        ((), {"columns": ["body"]}, "missing-column"),
        (("well", {"prompt": "nowhere"}), {}, "unknown-prompt"),
        (("well", variant("other", connector={"name": "openai"}, columns="body")), {}, "missing-column"),
        ((), {"from": []}, "no-rows"),
    ],
)
async def test_a_mistake_in_any_variant_shows_before_anything_is_paid(lab, variants, keys, code):
    run = await lab.run(*variants, **keys)
    assert (run["error"]["code"], run["calls"]) == (code, 0)


@pytest.mark.parametrize("score", ["$['input']['lable'] == $['output']", "$['output']"])
async def test_a_score_that_never_works_is_an_error_and_loses_no_answer(lab, score):
    error = (await lab.run(score=score))["error"]
    assert (error["code"], error["file"], error["line"] > 1) == ("bad-score", "parity.yml", True)
    assert (await lab.run())["calls"] == 0


async def test_an_eval_and_its_results_are_its_owners(lab):
    team = await team_in(lab.mill)
    rows = [{"text": f"number {n}", "label": label_of(n)} for n in range(2)]
    await team.save("owner", {"eval": an_eval(name="private", **{"from": rows})})
    owner, stranger = (await team.ops("owner")).evals, (await team.ops("stranger")).evals
    run = await owner.start("private")
    assert [each["name"] for each in await stranger.list()] == ["parity"]
    assert await stranger.history("private") == []
    for attempt in (stranger.start("private"), stranger.get(run["id"]), stranger.rows(run["id"])):
        with pytest.raises(NotFound):
            await attempt
    await team.save("owner", {"prompt": {"name": "secret", "instruction": "well"}})
    await team.save("stranger", {"eval": an_eval({"prompt": "secret"}, name="prying")})
    with pytest.raises((NotFound, Denied)):
        await stranger.start("prying")
    await team.share("private", delegates=["stranger"])
    assert values(await (await team.ops("stranger")).evals.get(run["id"])) == [0.5, 1]
