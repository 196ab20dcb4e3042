"""Rounds, calls, limits and approvals."""

import asyncio

import pytest

from flowmill.app.operations import Operations
from flowmill.formats.workflow import read_definitions
from tests.support.agents import ORDER, asked, calling, helper, results
from tests.support.definitions import ask, compute, install, task, workflow, write
from tests.support.provider import Say

MINE = {"workflow": "order", "inputs": {"customer_id": "'ada'"}}


async def test_the_model_calls_a_workflow_and_never_sees_its_fixed_inputs(mill, provider):
    provider.script(calling("order", number=7), "It has shipped.")
    run = await asked(mill, ORDER, helper(MINE))
    assert (run.state, run.outputs["answer"]) == ("success", "It has shipped.")
    assert list(provider.chats[0].tools["order"]["properties"]) == ["number"]
    assert results(provider) == [{"status": "order 7 of ada has shipped"}]


async def test_every_bad_call_goes_back_to_the_model(mill, provider):
    broken = workflow("broken", task("fail", "stop", config={"message": "the shop is shut"}))
    loose = MINE | {"name": "loose", "schema": {"additionalProperties": True}}
    calls = [
        ("../order", {}),
        ("order", {"number": "seven"}),
        ("order", '{"number": '),
        ("order", {"number": 1, "x": 1}),
    ]
    calls += [("loose", {"number": 1, key: "bob"}) for key in ("customer_id", "Customer-ID", "email")]
    provider.script(Say(calls=[*calls, ("broken", {})]), "Sorry.")
    run = await asked(mill, ORDER, broken, helper(MINE, loose, {"workflow": "broken"}))
    said = [
        "the tools are order, loose, broken",
        "number: ",
        "not a JSON object",
        "'x'",
        *["cannot be given"] * 3,
        "is shut",
    ]
    assert run.state == "success"
    for result, words in zip(results(provider), said, strict=True):
        assert result.startswith("Error: ") and words in result


async def test_calls_of_a_round_go_at_once(mill, provider):
    async def reply(request):
        if not request.tools:
            await provider.until(lambda: provider.peak == 3)
            return "thought"
        return "done" if request.results else Say(calls=[("think", {})] * 3)

    provider.reply = reply
    think = workflow("think", ask("it", {"q": "'?'"}), outputs=["it"])
    await asked(mill, think, helper({"workflow": "think"}))
    assert results(provider) == [{"it": "thought"}] * 3


async def test_at_the_limit_the_model_must_answer_and_a_resume_keeps_the_calls(mill, provider):
    provider.reply = calling("order", number=1)
    run = await asked(mill, ORDER, helper(MINE, max_rounds=2))
    assert (run.error.code, [bool(chat.tools) for chat in provider.chats]) == ("too-many-rounds", [True, True, False])
    provider.reply = "Enough."
    assert (await mill.runs.resume(run.id)).outputs["answer"] == "Enough."
    assert len(provider.chats) == 4


async def test_the_budget_counts_tools_and_earlier_attempts(mill, provider):
    dollar = (1, 1_666_667)
    provider.reply = lambda request: Say(calls=[("think", {})] if request.tools else [], tokens=dollar)
    think = workflow("think", ask("it", {"q": "'?'"}))
    run = await asked(mill, think, helper({"workflow": "think"}, budget=2.5))
    assert (run.error.code, len(provider.chats)) == ("over-task-budget", 2)
    assert ((await mill.runs.resume(run.id)).error.code, len(provider.chats)) == ("over-task-budget", 2)


async def test_a_long_result_is_cut_and_the_journal_grows_with_the_rounds_alone(mill, provider):
    long = workflow("long", compute("make", {"text": "'x' * 40000"}), outputs=["text"])
    sizes = []
    for rounds in (4, 16):
        provider.script(*[calling("long")] * rounds, "done")
        run = await asked(mill, long, helper({"workflow": "long"}, max_rounds=20))
        sizes.append(len(repr(await mill.store.runs.entries(run.id))))
    assert results(provider)[0].endswith("(cut after 32,000 of 40,011 characters)")
    assert sizes[1] < 4.5 * sizes[0]


@pytest.mark.parametrize("approved", [True, False])
async def test_a_call_waits_in_the_inbox_for_its_approval(mill, provider, approved):
    provider.script(calling("order", number=7), "ok")
    await install(mill, ORDER, helper(MINE | {"approve": ["grace"]}))
    active, ops = await mill.start("help", {"question": "?"}), Operations(mill)
    while not (questions := (await ops.runs.questions())["questions"]):
        await asyncio.sleep(0.01)
    assert '"number": 7' in questions[0]["message"] and questions[0]["approvers"] == ["grace"]
    await ops.runs.answer(active.run.id, {"approved": approved, "reason": "not today"})
    assert (await active.result()).state == "success"
    shipped = {"status": "order 7 of ada has shipped"}
    assert results(provider) == [shipped if approved else "Error: a person refused this call: not today"]


async def test_a_replay_does_not_repeat_a_call_on_its_old_approval(mill, provider):
    provider.script(calling("order", number=7), "ok", "ok")
    await install(mill, ORDER, helper(MINE | {"approve": True}))
    ops = Operations(mill)

    async def answered(active, approved):
        while not (questions := (await ops.runs.questions())["questions"]) and not active.run.state.finished:
            await asyncio.sleep(0.01)
        assert questions
        await ops.runs.answer(active.run.id, {"approved": approved})
        return await active.result()

    run = await answered(await mill.start("help", {"question": "?"}), True)
    await answered(await mill.engine.replay(run.id, "talk/call-1.1-order"), False)
    assert (results(provider), len(provider.chats)) == (["Error: a person refused this call"], 3)


@pytest.mark.parametrize("source", ["$.(who)", "context.get('who')", "$.fill('{who}')", "f'$.(who)'"])
async def test_a_fixed_input_cannot_be_given_through_what_it_is_computed_from(mill, provider, source):
    schema = {"inputs": {"properties": {"who": {}, "title": {}}}}
    order = workflow("order", compute("find", {"a": "1"}), inputs={"customer_id": f"({source}).title()"}, schema=schema)
    provider.script(calling("order", who="bob"), "ok")
    await asked(mill, order, helper(MINE))
    assert list(provider.chats[0].tools["order"]["properties"]) == ["title"]
    assert "'who' cannot be given" in results(provider)[0]


async def test_a_misspelt_fixed_input_does_not_leave_the_real_one_to_the_model(mill, provider):
    run = await asked(mill, ORDER, helper({"workflow": "order", "inputs": {"customer": "'ada'"}}))
    assert (run.error.code, provider.chats) == ("bad-tool", []) and "customer_id" in run.error.fix
    undeclared = workflow("order", compute("find", {"a": "$.get(\"customer\") or 'x'"}))
    assert (await asked(mill, undeclared)).state == "success"


@pytest.mark.parametrize("stream", [False, True])
async def test_a_call_that_gemini_cannot_parse_goes_back_to_it_within_the_limit(mill, provider, stream):
    malformed, gemini = (
        Say("", finish="MALFORMED_FUNCTION_CALL"),
        {"model": "gemini/gemini-3.5-flash", "stream": stream},
    )
    provider.script(malformed, calling("order", number=7), "It has shipped.")
    run = await asked(mill, ORDER, helper(MINE, task={"connector": gemini}, max_rounds=2))
    assert run.outputs["answer"] == "It has shipped." and "the call was malformed" in results(provider)[0]
    provider.script(*[malformed] * 3)
    assert ((await asked(mill)).error.code, len(provider.chats)) == ("too-many-rounds", 6)


async def test_a_stream_holds_the_answer_and_no_remark_before_a_call(mill, provider):
    from flowmill.app.chat import streamed_turn

    provider.script(Say("Let me look.", calls=[("order", {"number": 7})]), answer := "It has shipped. " * 30)
    await install(mill, ORDER, helper(MINE))
    async with streamed_turn(Operations(mill), "help", {"question": "?"}) as turn:
        pieces = [piece async for piece in turn]
    assert "".join(pieces).strip() == answer.strip() and len(pieces) > 10


async def test_entries_that_only_describe_a_tool_are_ignored(mill, provider):
    run = await asked(mill, helper({"name": "search", "parameters": {}}, "other"))
    assert run.state == "success" and "tools" not in provider.chats[0].body


def test_a_mistyped_key_of_a_tool_is_an_error(tmp_path):
    text = write(tmp_path, helper(MINE | {"aprove": True})).read_text()
    assert [(each.code, each.severity) for each in read_definitions(text, "help.yml")[1]] == [("unknown-key", "error")]


async def test_a_workflow_that_is_not_shared_is_not_even_described(mill, provider, tmp_path):
    for user, definition in (("ada", ORDER), ("bob", helper(MINE))):
        await mill.users.save(user, "editor")
        ops = Operations(mill, await mill.users.authenticate((await mill.users.issue(user))[1]))
        await ops.definitions.save(write(tmp_path, definition).read_text())
    run = await (await ops.runs.begin("help", {"question": "?"})).result()
    assert (run.error.code, provider.chats) == ("unknown-workflow", [])
