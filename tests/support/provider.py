"""A scripted model provider on loopback. It speaks OpenAI, Gemini, Vertex AI and Anthropic.

    with Provider() as provider:                  # serves on a thread of its own
        provider.script({"name": "Ada"}, Say(status=429, headers={"Retry-After": "1"}))    # replies, in turn
        provider.reply = lambda request: request.user.upper()       # then this, sync or async
        ...                                       # run Flowmill with `provider.environ`
        assert provider.chats[0].system == "Be brief."

A reply is text, a dict or list (sent as JSON), a `Say`, None for the default, or a function of the request that
gives one. By default a prompt gets a full instance of its schema, or else "echo:" and its last message, and
embeddings are bags of words. `script` and `reply` are for prompts, searches and media; `script_embeddings` and
`embed` do the same for embeddings. `Say(calls=[(name, arguments)])` calls tools.
"""

import asyncio
import inspect
import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any

from aiohttp import web

from tests.support import provider_protocols as protocols
from tests.support.keys import private_key
from tests.support.provider_samples import bag_of_words, instance

__all__ = ["Provider", "Request", "Say", "bag_of_words", "instance"]


@dataclass
class Request:
    """One call, in the same form whichever protocol carried it."""

    protocol: str  # openai, gemini, vertex or anthropic
    kind: str  # chat, embedding, search, speech, image or video
    model: str
    messages: list = field(default_factory=list)  # role (system, user or assistant) and content
    schema: dict | None = None
    texts: list = field(default_factory=list)  # to embed
    tools: dict = field(default_factory=dict)  # the schema of each that may be called now, by name
    results: list = field(default_factory=list)  # of all calls so far, as text
    temperature: float | None = None
    max_tokens: int | None = None
    stream: bool = False
    path: str = ""
    headers: dict = field(default_factory=dict)  # names in lower case
    body: Any = None
    at: float = field(default_factory=time.monotonic)
    closed: bool = False  # the client hung up before the reply was whole

    @property
    def system(self):
        return "\n\n".join(message["content"] for message in self.messages if message["role"] == "system")

    @property
    def user(self):
        """The last user message."""
        return next((message["content"] for message in reversed(self.messages) if message["role"] == "user"), "")

    @property
    def key(self):
        """The API key or token that came with it."""
        sent = self.headers.get
        return sent("x-goog-api-key") or sent("x-api-key") or sent("authorization", "").removeprefix("Bearer ")


@dataclass
class Say:
    """A reply in detail."""

    content: Any = None  # text, JSON, or None for the default; with an error status, the message or the whole body
    status: int = 200
    code: str | None = None  # the error's code, such as insufficient_quota
    headers: dict = field(default_factory=dict)
    delay: float = 0  # seconds before the reply starts
    gap: float = 0  # seconds between the pieces of a stream
    finish: str | None = "stop"  # or length (cut off), refused, or None for a stream that just ends
    drop: bool = False  # break the connection: after the text if streaming, else in place of the reply
    calls: list = field(default_factory=list)  # each a tool's name and its arguments
    raw: dict | None = None  # the body to send in place of the protocol's usual one; in a stream, the last event
    vectors: list | None = None
    tokens: tuple | None = None  # input and output; by default a quarter of the characters


class Provider:
    KEY = "test-model-key"
    TOKEN = "test-vertex-token"
    PROJECT = "test-project"

    def __init__(self, reply=None, *, delay=0, dimensions=256):
        self.reply = reply
        self.embed = None
        self.delay = delay  # seconds added to every reply
        self.dimensions = dimensions
        self.requests = []
        self.in_flight = self.peak = self.closed = self.sign_ins = 0
        self._script, self._embedding_script = deque(), deque()

    def script(self, *replies):
        self._script.extend(replies)

    def script_embeddings(self, *replies):
        self._embedding_script.extend(replies)

    @property
    def chats(self):
        return [request for request in self.requests if request.kind == "chat"]

    @property
    def embeddings(self):
        return [request for request in self.requests if request.kind == "embedding"]

    @property
    def service_account(self):
        """The text of a key file whose tokens come from here."""
        return json.dumps(
            {
                "type": "service_account",
                "project_id": self.PROJECT,
                "client_email": "tests@example.com",
                "private_key": private_key(),
                "token_uri": f"{self.url}/token",
            }
        )

    @property
    def environ(self):
        """Points every provider here. `default` then means OpenAI."""
        environ = {"GEMINI_API_KEY": self.KEY, "ANTHROPIC_API_KEY": self.KEY}
        environ |= dict.fromkeys(["GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "ANTHROPIC_BASE_URL"], self.url)
        for name in ("OPENAI", "GROQ", "XAI", "NVIDIA_NIM", "OPENROUTER", "DEEPSEEK", "OLLAMA"):
            environ |= {f"{name}_BASE_URL": f"{self.url}/v1", f"{name}_API_KEY": self.KEY}
        keyed = ("GOOGLE_GENERATIVE_AI", "GOOGLE_GENAI", "GROQ", "SDK_GROQ", "GROK", "OPENAI", "SDK_OPENAI")
        secrets = {f"{name}_API_KEY": self.KEY for name in keyed}
        secrets |= {"VERTEX_AI_CREDENTIAL": self.service_account, "VERTEX_AI_PROJECT_ID": self.PROJECT}
        for prefix in ("TEMP", "MACHINA"):
            environ |= {f"{prefix}_CONTEXT_VARIABLE_{name}": value for name, value in secrets.items()}
        return environ

    def wait_for(self, condition, seconds=20):
        """Block until `condition()` holds. In an async test, await `until`."""
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"still waiting, after {len(self.requests)} requests"
            time.sleep(0.005)

    async def until(self, condition, seconds=20):
        await asyncio.to_thread(self.wait_for, condition, seconds)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="provider", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=2**30)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _handle(self, http):
        if http.path == "/token":
            self.sign_ins += 1
            return web.json_response({"access_token": self.TOKEN, "expires_in": 3600})
        if (response := protocols.side_door(http.path)) is not None:
            return response
        if not (protocol := protocols.find(http.path)):
            return web.json_response({"error": {"message": f"nothing is served at {http.path}"}}, status=404)

        body = await http.json()
        headers = {name.lower(): value for name, value in http.headers.items()}
        request = Request(**protocol.read(http.path, body), path=http.path, headers=headers, body=body)
        self.requests.append(request)
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            return await self._answer(http, protocol, request, await self._decide(request))
        except (asyncio.CancelledError, ConnectionError):
            request.closed = True
            self.closed += 1
            raise
        finally:
            self.in_flight -= 1

    async def _decide(self, request):
        embedding = request.kind == "embedding"
        script, otherwise = (self._embedding_script, self.embed) if embedding else (self._script, self.reply)
        reply = script.popleft() if script else otherwise
        if callable(reply):
            reply = reply(request)
        if inspect.isawaitable(reply):
            reply = await reply
        say = reply if isinstance(reply, Say) else Say(vectors=reply) if embedding else Say(reply)
        if say.status != 200:
            return say

        content, vectors = say.content, say.vectors
        if say.calls:
            content = content or ""
        elif content is None:
            content = f"echo:{request.user}" if request.schema is None else instance(request.schema)
        if vectors is None:
            vectors = [bag_of_words(text, self.dimensions) for text in request.texts]
        text = content if isinstance(content, str) else json.dumps(content)
        read = sum(map(len, [*request.texts, *(message["content"] for message in request.messages)]))
        return replace(say, content=text, vectors=vectors, tokens=say.tokens or (read // 4 + 1, len(text) // 4 + 1))

    async def _answer(self, http, protocol, request, say):
        if delay := say.delay + self.delay:
            await asyncio.sleep(delay)
        if say.status != 200:
            body = say.content if isinstance(say.content, dict) else protocol.error(say)
            return web.json_response(body, status=say.status, headers=say.headers)
        if request.stream:
            response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **say.headers})
            await response.prepare(http)
            for event in protocol.events(request, replace(say, finish=None) if say.drop or say.raw else say):
                await response.write(event.encode())
                await asyncio.sleep(say.gap)
            if say.raw:
                await response.write(f"data: {json.dumps(say.raw)}\n\n".encode())
        else:
            response = web.json_response(say.raw or protocol.whole(request, say), headers=say.headers)
        if say.drop:
            await asyncio.sleep(0.05)
            http.transport.close()
        return response
