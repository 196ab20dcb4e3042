"""`POST /v1/chat/completions`, as a bare ASGI application."""

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from flowmill.app.chat import Turn, answer_of, plan_of, streamed_turn
from flowmill.app.chat_inputs import chat_inputs
from flowmill.app.operations import Operations
from flowmill.core.codec import Values
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.run import Run
from flowmill.core.usage import total
from flowmill.engine.active import ActiveRun
from flowmill.server.openai.errors import CHANGED, error_body, failure_of
from flowmill.server.openai.request import read_body, read_request
from flowmill.server.protocol import OPERATIONS

STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


class Completions:
    """Nothing here listens for a disconnect, so a run ends whether or not its client stays."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        ops: Operations = scope[OPERATIONS]
        body = read_body(await Request(scope, receive).body())
        name = str(body.get("model"))
        ops.actor.require_run(name)
        request = read_request(body)
        plan = await plan_of(ops, name)
        inputs = chat_inputs(plan, request.messages, request.inputs, request.hints)
        if request.stream:
            async with streamed_turn(ops, name, inputs) as turn:
                await Reply(turn.active, send).stream(turn, request.include_usage)
        else:
            await Reply(await ops.runs.begin(name, inputs, plan=plan), send).whole()


class Reply:
    """Its head waits for the first text, so that a failure before that has a status of its own."""

    def __init__(self, active: ActiveRun, send: Send) -> None:
        self._active = active
        self._run = active.run
        self._send = send
        self._streaming = False

    async def whole(self) -> None:
        try:
            run = await self._active.result()
        except FlowmillError as error:
            await self._fail(503, error.problem)
        else:
            await (self._completion(run) if run.state.ok else self._fail(*failure_of(run)))

    async def stream(self, turn: Turn, include_usage: bool) -> None:
        try:
            async for piece in turn:
                await self._begin_stream()
                await self._events(self._chunk({"content": piece}))
        except FlowmillError as error:
            await self._fail(503, error.problem)
            return
        if not self._run.state.ok:
            await self._fail(*failure_of(self._run))
        elif turn.diverged:
            await self._fail(500, CHANGED)
        else:
            await self._end_stream(self._run, include_usage)

    async def _completion(self, run: Run) -> None:
        message = {"role": "assistant", "content": answer_of(run), "refusal": None}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
        await self._json(200, self._object("chat.completion", choices=[choice], usage=_usage(run), **_thread(run)))

    async def _end_stream(self, run: Run, include_usage: bool) -> None:
        await self._begin_stream()
        usage = [self._object("chat.completion.chunk", choices=[], usage=_usage(run))] if include_usage else []
        await self._events(self._chunk({}, "stop") | _thread(run), *usage, end=b"data: [DONE]\n\n")

    async def _fail(self, status: int, problem: Problem) -> None:
        body = error_body(status, [problem])
        if self._streaming:
            await self._events(body, end=b"")
        else:
            # The run has had its own retries. A second run would pay again, and repeat this one's effects.
            wait = [(b"retry-after", b"5")] if status in (429, 503) else []
            await self._json(status, body, (b"x-should-retry", b"false"), *wait)

    async def _begin_stream(self) -> None:
        if not self._streaming:
            self._streaming = True
            await self._head(200, STREAM_HEADERS)
            await self._events(self._chunk({"role": "assistant", "content": ""}))

    async def _events(self, *events: Values, end: bytes | None = None) -> None:
        data = b"".join(b"data: %b\n\n" % to_json(event) for event in events) + (end or b"")
        await self._send({"type": "http.response.body", "body": data, "more_body": end is None})

    async def _json(self, status: int, body: Values, *headers: tuple[bytes, bytes]) -> None:
        data = to_json(body)
        await self._head(
            status, [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(data)), *headers]
        )
        await self._send({"type": "http.response.body", "body": data})

    async def _head(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        named = [*headers, (b"x-request-id", self._run.id.encode())]
        await self._send({"type": "http.response.start", "status": status, "headers": named})

    def _chunk(self, delta: Values, finish: str | None = None) -> Values:
        return self._object("chat.completion.chunk", choices=[{"index": 0, "delta": delta, "finish_reason": finish}])

    def _object(self, kind: str, **fields: object) -> Values:
        run = self._run
        return {"id": f"chatcmpl-{run.id}", "object": kind, "created": int(run.created), "model": run.name, **fields}


def _usage(run: Run) -> Values:
    _, read, written, *_ = total(run.usage)
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _thread(run: Run) -> Values:
    thread = run.outputs.get("thread_id")
    return {"metadata": {"thread_id": str(thread)}} if thread else {}
