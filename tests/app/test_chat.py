"""What is streamed is the answer, and nothing else."""

import pytest
import yaml

from flowmill import Flowmill
from flowmill.app.chat import answer_of, plan_of, streamed_turn
from flowmill.app.chat_inputs import chat_inputs
from flowmill.app.operations import Operations
from flowmill.core.problem import FlowmillError
from tests.support.provider import Provider

TEXT = " one two three "
SCHEMA = {"type": "object", "properties": {"why": {"type": "string"}, "say": {"type": "string"}}, "required": ["say"]}
SHAPED = {"prompt": {"name": "shaped", "instruction": "Answer.", "schema": SCHEMA}}


def prompt(name="p", more=None, **outputs):
    connector = {"name": "openai", "model": "m", "stream": name == "draft"}
    return {
        "type": "prompt",
        "name": name,
        "connector": connector,
        "inputs": {"q": f"'{name}'"},
        "outputs": outputs,
        **(more or {}),
    }


def compute(more=None, **outputs):
    return {"type": "expression", "name": "compute", "outputs": outputs, **(more or {})}


def call(name, **outputs):
    return {"type": "workflow", "name": name, "outputs": outputs}


def workflow(*tasks, name="w", inputs=None, **outputs):
    outputs = outputs or {"message": "$.get('message')"}
    return {"workflow": {"name": name, "inputs": inputs or {}, "outputs": outputs, "tasks": list(tasks)}}


def agent(*steps):
    return {"agent": {"name": "w", "context-agent": {"message": "$.get('message')"}, "workflows": list(steps)}}


CHILD = workflow(prompt(message="$"), name="child")
STREAMED = {
    "envelope": [workflow(prompt(message="$.get('choices')[0].get('message').get('content')"))],
    "after a draft that has stream: true": [workflow(prompt("draft", message="$"), prompt(message="$"))],
    "before another prompt": [workflow(prompt(message="$"), prompt("draft", title="$"))],
    "stripped": [workflow(prompt(message="$.strip()"))],
    "sole text": [workflow(prompt(poem="$"), poem="$.get('poem', '')")],
    "with a fallback": [workflow(prompt(a="$"), message="$.get('a') or 'Sorry'")],
    "field": [SHAPED, workflow(prompt("shaped", message="$.get('say')"))],
    "field of the whole": [SHAPED, workflow(prompt("shaped", all="$"), content="$.get('all', {}).get('say')")],
    "field with no schema": [workflow(prompt("shaped", message="$.get('say')"))],
    "child": [CHILD, workflow(call("child", got="$.get('message')"), compute(message="$.get('got')"))],
    "agent": [CHILD, agent({"name": "child", "outputs": {"result": "$.get('message')"}})],
    "under one condition": [
        workflow(
            prompt("p", {"condition": "$.get('messages')"}, a="$"),
            compute({"condition": "$.get('messages')"}, message="$.get('a')"),
        )
    ],
}
WHOLE = {
    "changed": [workflow(prompt(message="$.upper()"))],
    "cut": [workflow(prompt(message="$[:2000]"))],
    "censored": [workflow(prompt(message="$.replace('two', '2')"))],
    "chosen by its text": [workflow(prompt(message="$ if 'two' in $ else 'no'"))],
    "judged": [
        workflow(
            prompt(a="$"), prompt("shaped", ok="$.get('say') is None"), message="$.get('a') if $.get('ok') else 'no'"
        )
    ],
    "released by a later task": [
        workflow(prompt(a="$"), compute({"condition": "len($.get('messages')) > 1"}, message="$.get('a')"))
    ],
    "perhaps replaced": [workflow(prompt(message="$"), compute({"condition": "$.get('messages')"}, message="'no'"))],
    "outranked": [workflow(prompt(a="$"), message="$.get('a')", content="$.get('messages')[0]")],
    "raw JSON": [SHAPED, workflow(prompt("shaped", message="$"))],
    "loop": [workflow(prompt("p", {"foreach": {"value": "[1, 2]"}}, message="$"))],
    "child called twice": [CHILD, workflow(call("child"), call("child", message="$.get('message')"))],
}


@pytest.fixture
def provider():
    with Provider(lambda request: {"why": "no", "say": TEXT} if "shaped" in request.user else TEXT) as provider:
        yield provider


@pytest.fixture
async def ops(tmp_path, provider):
    (tmp_path / "project").mkdir()
    async with Flowmill(tmp_path / "home", tmp_path / "project", provider.environ) as mill:
        yield Operations(mill)


def write(ops, definitions):
    for number, definition in enumerate(definitions):
        (ops.mill.settings.project / f"{number}.yml").write_text(yaml.safe_dump(definition, sort_keys=False))


async def pieces_of(ops):
    async with streamed_turn(ops, "w", {"messages": ["hi"], "message": "the user's own"}) as turn:
        pieces = [piece async for piece in turn]
    assert turn.active.run.state == "success", turn.active.run.error
    assert not turn.diverged
    assert "".join(pieces) == answer_of(turn.active.run)
    return pieces


@pytest.mark.parametrize("case", STREAMED)
async def test_the_answer_is_streamed(ops, case):
    write(ops, STREAMED[case])
    pieces = await pieces_of(ops)
    assert len(pieces) >= 3
    assert "".join(pieces) == (TEXT.strip() if case == "stripped" else TEXT)


@pytest.mark.parametrize("case", WHOLE)
async def test_a_reply_that_may_not_be_the_answer_is_held_back(ops, provider, case):
    write(ops, WHOLE[case])
    assert len(await pieces_of(ops)) == 1
    assert not any(request.stream for request in provider.chats)


async def test_an_edit_is_looked_at_anew(ops):
    write(ops, STREAMED["envelope"])
    assert len(await pieces_of(ops)) > 1
    write(ops, WHOLE["changed"])
    assert await pieces_of(ops) == [TEXT.upper()]


@pytest.mark.parametrize(
    ("outputs", "answer"),
    [
        ({"result": "'b'", "content": "'a'", "response_text": "''"}, "a"),
        ({"poem": "'a'", "lines": "1", "thread_id": "'t'", "workflow-status": "'executed'"}, "a"),
        ({"a": "'x'", "b": "'y'", "workflow-status": "'executed'"}, '{"a":"x","b":"y"}'),
        ({"result": "0"}, "0"),
        ({"new": "[{'role': 'assistant', 'content': 'a'}]", "status": "'idle'"}, "a"),
        ({"message": "{'role': 'assistant', 'content': 'a'}"}, "a"),
        ({"history": "[{'role': 'assistant', 'content': 'old'}] * 2", "poem": "'a'"}, "a"),
    ],
)
async def test_which_output_is_the_answer(ops, outputs, answer):
    write(ops, [workflow(compute(), **outputs)])
    assert answer_of(await ops.mill.run("w")) == answer


async def inputs_for(ops, declared, given):
    write(ops, [workflow(compute(), inputs=declared)])
    messages = [{"role": role, "content": text} for role, text in [("user", "old"), ("user", "new"), ("assistant", "")]]
    inputs = chat_inputs(await plan_of(ops, "w"), messages, given, {"temperature": 1})
    assert inputs.pop("messages") == messages
    return inputs


@pytest.mark.parametrize(
    ("declared", "given", "inputs"),
    [
        ({"history": "$.get('messages', [])", "topic": "$.get('topic')"}, {}, {}),
        ({"messages": "$.get('messages')", "said": "$.get('input_message', '')"}, {}, {"input_message": "new"}),
        ({"city": "str($['town'])", "thread_id": "$.get('thread_id')"}, {}, {"town": "new"}),
        ({"city": {"type": "string"}, "days": {"type": "integer"}}, {}, {"city": "new"}),
        ({"city": "$.get('city')", "lang": "$.get('lang', 'en')"}, {}, {"city": "new"}),
        ({"a": "$.get('a')", "query": "$.get('query')"}, {}, {"query": "new"}),
        ({"a": "$.get('a')", "query": "$.get('query', '')"}, {}, {"query": "new"}),
        ({"a": "$.get('a')", "b": "$.get('b')"}, {"a": 1}, {"a": 1, "b": "new"}),
        ({"query": "$.get('query')", "lang": "$.get('lang', 'en')"}, {"query": "q"}, {"query": "q"}),
        ({"limit": "$.get('limit', 3)", "heat": "$.get('temperature')"}, {}, {"temperature": 1}),
    ],
)
async def test_the_last_user_message_goes_to_the_input_meant_for_it(ops, declared, given, inputs):
    assert await inputs_for(ops, declared, given) == inputs


async def test_a_message_that_could_be_for_several_inputs_is_refused(ops):
    with pytest.raises(FlowmillError, match="home, away"):
        await inputs_for(ops, {"home": "$.get('home')", "away": "$.get('away')"}, {})
