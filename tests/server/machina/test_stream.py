"""Chat as lines of JSON."""

import asyncio
import json

import pytest

from tests.support.definitions import agent, ask, compute, install, workflow
from tests.support.needs import shared
from tests.support.provider import Say, instance

ASSISTANT = "/agent/stream/machina-assistant-executor"
ANSWER = "Olá! Save the quiz as a “document”, then search for it."


def asking(question, thread_id="", **more):
    return {"messages": [{"role": "user", "content": question}], "context-agent": {"thread_id": thread_id}, **more}


async def chat(server, path, body, **options):
    response = await server.http.post(path, json=body, **options)
    assert (response.status_code, response.headers["content-type"]) == (200, "application/x-ndjson"), response.text
    assert response.content.isascii()
    assert response.text.endswith("\n")
    lines = [json.loads(line) for line in response.text.splitlines()]
    assert all(list(line) == ["type", "content", "metadata"] for line in lines)
    assert [line for line in lines if line["type"] in ("done", "error")] == lines[-1:]
    return response.headers["X-Task-ID"], lines


def text(lines):
    return "".join(line["content"] for line in lines if line["type"] == "content")


async def history(server, thread_id):
    return (await server.http.get(f"/document/{thread_id}")).json()["data"]["value"]["messages"]


@pytest.fixture
async def assistant(server, provider):
    await server.mill.install(shared("corpus/gallery/agent-templates/machina-assistant"))
    provider.reply = lambda request: instance(request.schema) | {"response": ANSWER, "suggestions": ["More", "Less"]}
    return server


async def test_the_gallery_assistant_streams_its_steps_and_its_answer(assistant):
    run_id, lines = await chat(assistant, ASSISTANT, asking("How do I store a quiz?", stream_workflows=True))

    start, done = lines[0], lines[-1]
    assert start == {"type": "start", "content": "", "metadata": {"agent_name": "machina-assistant-executor"}}
    steps = [(line["type"], *line["metadata"].values()) for line in lines if line["type"].startswith("workflow_")]
    assert steps == [
        (event, f"machina-assistant-{name}", index, 3)
        for index, name in enumerate(["reasoning", "response", "update"])
        for event in ("workflow_start", "workflow_complete")
    ]
    assert (done["type"], done["content"], done["metadata"]["suggestions"]) == ("done", "", ["More", "Less"])
    assert text(lines) == done["metadata"]["content"] == done["metadata"]["state"]["response_text"] == ANSWER
    assert sum(line["type"] == "content" for line in lines) > 1
    assert [turn["role"] for turn in await history(assistant, done["metadata"]["thread_id"])] == ["user", "assistant"]
    assert (await assistant.mill.runs.get(run_id)).state == "success"


async def test_a_front_end_chats_by_id_from_an_unknown_thread_and_finds_the_history(assistant):
    agent_id = (await assistant.http.get("/agent/machina-assistant-executor")).json()["data"]["_id"]
    first = asking("Hi", "0b9c7b0e-5f0c-4b7e-9a55-3f6f1c0d2e11", stream=True, skip_delay=True)

    _, lines = await chat(assistant, f"/agent/stream/{agent_id}", first)
    thread_id = lines[-1]["metadata"]["thread_id"]
    inside = {"context-agent": {"thread_id": thread_id, "messages": [{"role": "user", "content": "More"}]}}
    _, lines = await chat(assistant, f"/agent/stream/{agent_id}", inside)

    assert {line["type"] for line in lines} == {"start", "content", "done"}
    assert lines[0]["metadata"]["thread_id"] == thread_id
    search = {"filters": {"name": "thread", "document_id": thread_id}, "sort": "-updated"}
    [thread] = (await assistant.http.post("/document/search", json=search)).json()["data"]
    assert len(thread["value"]["messages"]) == 4


async def test_twenty_turns_at_once_on_one_thread_lose_no_message(assistant):
    thread_id = (await chat(assistant, ASSISTANT, asking("First")))[1][-1]["metadata"]["thread_id"]
    questions = [f"Question {number}" for number in range(20)]

    turns = await asyncio.gather(*(chat(assistant, ASSISTANT, asking(each, thread_id)) for each in questions))

    assert {(text(lines), lines[-1]["metadata"]["thread_id"]) for _, lines in turns} == {(ANSWER, thread_id)}
    messages = await history(assistant, thread_id)
    assert [message["role"] for message in messages] == ["user", "assistant"] * 21
    assert sorted(message["content"][0]["content"] for message in messages[2::2]) == sorted(questions)


async def test_a_client_that_hangs_up_does_not_lose_the_turn(assistant, provider):
    provider.script(None, lambda request: Say(provider.reply(request), gap=0.02))

    async with assistant.http.stream("POST", ASSISTANT, json=asking("Hi")) as response:
        async for line in response.aiter_lines():
            if json.loads(line)["type"] == "content":
                break
    run = await assistant.mill.engine.active[response.headers["X-Task-ID"]].result()

    assert (await history(assistant, run.outputs["thread_id"]))[-1]["content"] == ANSWER


@pytest.mark.parametrize("cut", [Say("Half of an ans", finish=None), Say("Half of an ans", drop=True)])
async def test_a_provider_stream_that_just_ends_is_an_error_and_a_failed_run(server, provider, cut):
    provider.script(cut)

    run_id, lines = await chat(server, "/workflow/stream/reply", asking("Hi"))

    assert (text(lines), lines[-1]["type"]) == ("Half of an ans", "error")
    assert "response_text" in lines[-1]["content"]
    assert (await server.mill.runs.get(run_id)).state == "failed"
    [task] = await server.mill.runs.tasks(run_id)
    assert "Half of an ans" in task.details.values()


async def test_an_agent_whose_json_reply_breaks_off_ends_in_an_error(assistant, provider):
    provider.script(None, Say('{"response": "Half of an ans', finish=None))

    run_id, lines = await chat(assistant, ASSISTANT, asking("Hi"))

    assert (text(lines), lines[-1]["type"]) == ("Half of an ans", "error")
    assert (await assistant.http.get(f"/execution/agent-run/{run_id}")).json()["data"]["status"] == "failed"


async def test_steps_report_being_skipped_their_status_and_their_objects(server):
    found = {"stream_status_message": "'Found one'", "objects": "[{'id': 1}]", "message": "'Here'"}
    steps = [{"name": "broken", "condition": "False"}, {"name": "nothing", "outputs": found}]
    await install(server.mill, workflow("nothing", compute("idle", {})), agent("finder", *steps))

    _, lines = await chat(server, "/agent/stream/finder", {"stream_workflows": True})

    by_type = {line["type"]: line for line in lines}
    skipped = {"workflow_name": "broken", "workflow_index": 0, "total_workflows": 2}
    assert by_type["workflow_skipped"]["metadata"] == skipped
    assert by_type["status_update"]["content"] == "Found one"
    assert by_type["workflow_objects"]["metadata"]["objects"] == by_type["done"]["metadata"]["objects"] == [{"id": 1}]
    assert by_type["done"]["metadata"]["content"] == "Here"


async def test_a_limited_token_chats_with_its_agent_and_no_other(assistant):
    headers = {"X-Api-Token": await assistant.token("runner", workflows=["machina-assistant-executor"])}

    _, lines = await chat(assistant, ASSISTANT, asking("Hi", stream_workflows=True), headers=headers)

    assert text(lines) == lines[-1]["metadata"]["content"] == ANSWER
    assert (await assistant.http.post("/agent/stream/quadruple", headers=headers)).status_code == 403


async def test_a_streamed_prompt_is_shown_and_then_replaced_if_the_answer_differs(server, provider):
    draft = ask("draft", {"question": "$.get('messages')"}, connector={"stream": True})
    await install(server.mill, workflow("shout", draft, outputs={"message": "$.get('draft').upper()"}))
    provider.script("Quiet words here")

    _, lines = await chat(server, "/workflow/stream/shout", asking("Hi"))

    assert text(lines[:-2]) == "Quiet words here"
    assert (lines[-2]["content"], lines[-2]["metadata"]["final"]) == ("QUIET WORDS HERE", True)
    assert lines[-1]["metadata"]["content"] == "QUIET WORDS HERE"
