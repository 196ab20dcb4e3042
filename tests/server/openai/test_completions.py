"""The unmodified OpenAI SDK, against a real server."""

import asyncio
import json
from contextlib import asynccontextmanager

import openai
import pytest

from tests.support.needs import shared
from tests.support.provider import Provider, Say, instance
from tests.support.server import ADMIN_KEY, served

HELLO = [{"role": "user", "content": "Hello"}]
DEFINITIONS = {
    "prompts.yml": """
prompts:
  - {name: think, instruction: Think.}
  - {name: reply, instruction: Reply.}
  - name: shaped
    instruction: Reply.
    schema: {type: object, properties: {say: {type: string}, n: {type: integer}}, required: [say, n]}
""",
    "two-steps.yml": """
workflow:
  name: two-steps
  inputs: {question: "$.get('question')", lang: "$.get('lang', 'en')"}
  outputs: {answer: "$.get('answer')"}
  tasks:
    - {type: prompt, name: think, connector: {model: default}, inputs: {question: "$.get('question')"}}
    - {type: prompt, name: reply, connector: {model: default}, inputs: {lang: "$.get('lang')"}, outputs: {answer: $}}
""",
    "shaped.yml": """
workflow:
  name: shaped
  outputs: {message: "$.get('message')"}
  tasks:
    - {type: prompt, name: shaped, connector: {model: default}, outputs: {message: "$.get('say')"}}
""",
}


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@asynccontextmanager
async def chatting(folder, provider, **settings):
    (folder / "project").mkdir()
    for name, text in DEFINITIONS.items():
        (folder / "project" / name).write_text(text)
    async with (
        served(folder, provider.environ, folder / "project", model_attempts=1, **settings) as server,
        openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key=ADMIN_KEY) as server.sdk,
    ):
        yield server


@pytest.fixture
async def server(tmp_path, provider):
    async with chatting(tmp_path, provider) as server:
        yield server


def ask(server, model="two-steps", messages=HELLO, *, key=ADMIN_KEY, **more):
    return server.sdk.with_options(api_key=key).chat.completions.create(model=model, messages=messages, **more)


def texts(chunks):
    return [chunk.choices[0].delta.content for chunk in chunks if chunk.choices and chunk.choices[0].delta.content]


async def test_a_plain_call_has_the_answer_the_whole_usage_and_the_run(server, provider):
    provider.script(Say("hmm", tokens=(10, 1)), Say("Olá", tokens=(20, 2)))
    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]

    reply = await ask(server, messages=[{"role": "user", "content": parts}], metadata={"lang": "pt"}, temperature=1)

    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("Olá", "stop")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens, reply.usage.total_tokens) == (30, 3, 33)
    assert [request.user for request in provider.chats] == ["question:\none\ntwo", "lang:\npt"]
    assert (reply.id, reply.model) == (f"chatcmpl-{reply._request_id}", "two-steps")
    assert (await server.mill.runs.get(reply._request_id)).state == "success"


async def test_a_stream_has_only_the_answer_and_then_the_usage(server, provider):
    provider.script(Say("never shown", tokens=(10, 1)), Say("one two three", tokens=(20, 2)))

    stream = await ask(server, stream=True, stream_options={"include_usage": True}, extra_body={"lang": "pt"})
    chunks = [chunk async for chunk in stream]

    assert texts(chunks) == ["one ", "two ", "three"]
    assert (chunks[0].choices[0].delta.role, chunks[-2].choices[0].finish_reason) == ("assistant", "stop")
    assert (chunks[-1].choices, chunks[-1].usage.total_tokens) == ([], 33)
    assert provider.chats[1].user == "lang:\npt"


async def test_the_first_token_comes_while_the_provider_is_still_writing(server, provider):
    provider.script("hmm", Say("first second", gap=60))
    async with await ask(server, stream=True) as stream:
        assert texts([await anext(stream), await anext(stream)]) == ["first "]
        assert provider.in_flight == 1


async def test_a_stream_that_just_ends_is_an_error_and_a_failed_run(server, provider):
    provider.script("hmm", Say("half an", finish=None))
    stream, chunks = await ask(server, stream=True), []

    with pytest.raises(openai.APIError, match="stopped part of the way") as caught:
        async for chunk in stream:
            chunks.append(chunk)

    assert (caught.value.code, texts(chunks)) == ("stream_broken", ["half ", "an"])
    assert not any(chunk.choices[0].finish_reason for chunk in chunks)
    run_id = chunks[0].id.removeprefix("chatcmpl-")
    assert (await server.mill.runs.get(run_id)).state == "failed"
    [task] = [task for task in await server.mill.runs.tasks(run_id) if task.path == "reply"]
    assert task.details["reply"] == "half an"


async def test_a_correction_that_changes_the_answer_is_an_error(server, provider):
    provider.script({"say": "first try"}, {"say": "second try", "n": 1})
    with pytest.raises(openai.APIError) as caught:
        [chunk async for chunk in await ask(server, "shaped", stream=True)]
    assert caught.value.code == "answer_changed"


async def test_a_correction_that_continues_the_answer_is_sent(server, provider):
    provider.script({"say": "first"}, {"say": "first and more", "n": 1})
    assert texts([chunk async for chunk in await ask(server, "shaped", stream=True)]) == ["first", " and more"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("theirs", "ours"), [(500, 502), (401, 502), (404, 502), (429, 429), (400, 400)])
async def test_a_failed_run_has_a_status_and_is_not_paid_for_again(server, provider, stream, theirs, ours):
    provider.script("hmm", Say(status=theirs))
    with pytest.raises(openai.APIStatusError, match="task 'reply' failed") as caught:
        await ask(server, stream=stream)
    assert (caught.value.status_code, len(provider.chats)) == (ours, 2)
    assert (await server.mill.runs.get(caught.value.request_id)).state == "failed"


async def test_a_client_that_leaves_does_not_lose_the_turn(server, provider):
    provider.script("hmm", Say("one two three four", gap=0.05))
    async with await ask(server, stream=True) as stream:
        active = server.mill.engine.active[(await anext(stream)).id.removeprefix("chatcmpl-")]
    assert (await active.result()).outputs == {"answer": "one two three four"}


@pytest.mark.parametrize("stream", [False, True])
async def test_an_unknown_model_is_not_found(server, stream):
    with pytest.raises(openai.NotFoundError, match="write 'two-steps'") as caught:
        await ask(server, "two-step", stream=stream)
    assert caught.value.code == "model_not_found"


async def test_a_token_sees_and_runs_only_what_it_may(server):
    async def listed(key):
        return [model.id async for model in server.sdk.with_options(api_key=key).models.list()]

    limited, viewer = await server.token("runner", workflows=["shaped"]), await server.token("viewer")

    assert [await listed(key) for key in (ADMIN_KEY, limited, viewer)] == [["shaped", "two-steps"], ["shaped"], []]
    assert (await server.sdk.models.retrieve("shaped")).id == "shaped"
    assert (await ask(server, "shaped", key=limited)).choices
    for key in (limited, viewer):
        with pytest.raises(openai.PermissionDeniedError):
            await ask(server, key=key)
    with pytest.raises(openai.AuthenticationError) as caught:
        await ask(server, key="wrong")
    assert caught.value.code == "invalid_api_key"


async def test_a_full_server_says_when_to_come_back(tmp_path, provider):
    provider.script(Say(delay=60))
    async with chatting(tmp_path, provider, max_runs=1, max_queued=0) as server:
        first = asyncio.create_task(ask(server))
        await provider.until(lambda: provider.chats)
        refused = await server.http.post("/v1/chat/completions", json={"model": "shaped", "messages": HELLO})
        first.cancel()
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    assert refused.json()["error"]["code"] == "rate_limit_exceeded"
    assert "x-should-retry" not in refused.headers


async def test_bad_requests_name_the_field_and_run_nothing(server, provider):
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    cases = [
        ("model", {"model": None}),
        ("messages", {"messages": []}),
        ("messages[0].role", {"messages": ["hi"]}),
        ("messages[0].content", {"messages": [{"role": "user", "content": 1}]}),
        ("messages[0].content[0]", {"messages": [{"role": "user", "content": [image]}]}),
        ("n", {"n": 2}),
        ("tools", {"tools": [{"type": "function", "function": {"name": "f"}}]}),
        ("response_format", {"response_format": {"type": "json_object"}}),
        ("stream", {"stream": "yes"}),
        ("metadata", {"metadata": []}),
    ]
    bodies = [(field, json.dumps({"model": "shaped", "messages": HELLO} | change)) for field, change in cases]
    for field, body in [*bodies, (None, "{"), (None, "[]")]:
        response = await server.http.post("/v1/chat/completions", content=body)
        error = response.json()["error"]
        assert (response.status_code, error["type"], error["param"]) == (400, "invalid_request_error", field)
    assert provider.requests == []


async def test_the_gallerys_chat_completions_is_a_model(server, provider):
    await server.mill.install(shared("corpus/gallery/agent-templates/chat-completion"))
    provider.reply = {"choices": [{"message": {"role": "assistant", "content": "Rome it is"}}]}

    assert (await ask(server, "chat-completions")).choices[0].message.content == "Rome it is"
    chunks = [chunk async for chunk in await ask(server, "chat-completions", stream=True)]
    assert texts(chunks) == ["Rome ", "it ", "is"]


async def test_the_built_in_chat_template_streams(server, provider):
    await server.mill.install("chat-completions")
    provider.reply = "Rome it is"
    assert texts([chunk async for chunk in await ask(server, "chat-completions", stream=True)]) == [
        "Rome ",
        "it ",
        "is",
    ]


async def test_the_gallerys_assistant_is_a_model_that_keeps_a_thread(server, provider):
    await server.mill.install(shared("corpus/gallery/agent-templates/machina-assistant"))
    provider.reply = lambda request: (
        instance(request.schema) | {"response": 'Use a "workflow"'}
        if "response" in request.schema["properties"]
        else None
    )

    first = await ask(server, "machina-assistant-executor")
    chunks = [chunk async for chunk in await ask(server, first.model, stream=True, metadata=first.metadata)]

    assert first.choices[0].message.content == 'Use a "workflow"'
    assert texts(chunks) == ["Use ", "a ", '"workflow"']
    assert chunks[-1].metadata == first.metadata
    [thread] = await server.mill.documents.search({"name": "thread"})
    assert [message["role"] for message in thread["value"]["messages"]] == ["user", "assistant"] * 2
