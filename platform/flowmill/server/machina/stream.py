"""A chat turn as lines of JSON."""

import json
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from flowmill.app.chat import Turn, answer_of, streamed_turn
from flowmill.app.chat_source import Source
from flowmill.app.feed import feed
from flowmill.app.operations import Operations
from flowmill.app.views import run_view
from flowmill.core.codec import Values
from flowmill.core.definition import Kind
from flowmill.core.jsontext import jsonable
from flowmill.core.plan import Plan
from flowmill.core.problem import FlowmillError
from flowmill.core.run import ROOT, Event, Run, State
from flowmill.server.machina.executions import agent_inputs, unwrapped
from flowmill.server.machina.names import ID, name_of
from flowmill.server.machina.records import problem_of
from flowmill.server.machina.wire import Body
from flowmill.server.protocol import Ops

log = logging.getLogger("flowmill")
router = APIRouter()

ENDINGS = {State.SKIPPED: "Skipped", State.FAILED: "Failed", State.CANCELLED: "Cancelled"}


@router.post("/agent/stream/{name:path}")
async def stream_agent(name: str, body: Body, ops: Ops) -> Response:
    return Chat(ops, "agent", name, body)


@router.post("/workflow/stream/{name:path}")
async def stream_workflow(name: str, body: Body, ops: Ops) -> Response:
    return Chat(ops, "workflow", name, unwrapped(body, "context-workflow"))


class Chat(Response):
    """Starts the run before it sends a header, so that a refusal is an ordinary failure with its status."""

    def __init__(self, ops: Operations, kind: Kind, name: str, body: Values) -> None:
        super().__init__()
        self._ops, self._kind, self._name = ops, kind, name
        self._inputs, self._with_steps = agent_inputs(body), bool(body.get("stream_workflows"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        name = await name_of(self._ops.mill, self._kind, self._name)
        async with _turn(self._ops, self._kind, name, self._inputs) as turn:
            run = await turn.active.saved()
            headers = {"X-Task-ID": run.id, "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
            response = StreamingResponse(self._lines(turn), headers=headers, media_type="application/x-ndjson")
            await response(scope, receive, send)

    async def _lines(self, turn: Turn) -> AsyncIterator[str]:
        # Clients invent a UUID for a new thread, which is not the id that the thread will get.
        thread = self._inputs.get("thread_id")
        known = {"thread_id": thread} if isinstance(thread, str) and ID.fullmatch(thread) else {}
        yield _line("start", agent_name=turn.active.run.name, **known)
        steps = Steps(turn.active.walk.plan, announced=self._with_steps)
        try:
            async for news in turn:
                if isinstance(news, str):
                    yield _line("content", news, partial=True)
                elif lines := "".join(steps.lines(news)):
                    yield lines
            yield _ending(await turn.active.result(), turn.diverged)
        except FlowmillError as error:
            yield _line("error", str(error), code=error.code)
        except Exception:
            log.exception("A chat stream failed")
            yield _line("error", "the server met an error of its own; its log has the traceback", code="internal-error")


class Steps:
    """News of an agent's workflows. A workflow that runs alone is its own only step."""

    def __init__(self, plan: Plan, *, announced: bool) -> None:
        self._announced = announced
        names = {ROOT: plan.name} if plan.kind == "workflow" else {n.name: n.task.name for n in plan.root.children}
        self._places = {
            path: {"workflow_name": name, "workflow_index": index, "total_workflows": len(names)}
            for index, (path, name) in enumerate(names.items())
        }

    def lines(self, event: Event) -> Iterator[str]:
        place = self._places.get(event.path) if self._announced else None
        if event.kind == "start":
            if place:
                yield _line("workflow_start", f"Running {place['workflow_name']}", **place)
            return
        state, outputs = event.data.state, event.data.outputs or {}
        if event.path != ROOT:  # the run's own outputs repeat those of its steps
            if message := outputs.get("stream_status_message"):
                yield _line("status_update", str(message))
            if objects := outputs.get("objects"):
                yield _line("workflow_objects", objects=objects)
        if place:
            kind = "workflow_skipped" if state is State.SKIPPED else "workflow_complete"
            yield _line(kind, f"{ENDINGS.get(state, 'Finished')} {place['workflow_name']}", **place)


@asynccontextmanager
async def _turn(ops: Operations, kind: Kind, name: str, inputs: Values) -> AsyncIterator[Turn]:
    async with streamed_turn(ops, name, inputs, kind=kind, also=_is_own_step) as turn:
        if turn.active.walk.family.streamed:
            yield turn
            return
        # No one prompt is sure to give the answer. This protocol can take text back, so it shows all that prompts
        # with `stream: true` write.
        with feed(turn.active, lambda event: event.kind == "text" or _is_own_step(event)) as events:
            yield Turn(turn.active, Source((name, ROOT), ()), events)


def _is_own_step(event: Event) -> bool:
    return event.run.parent is None and event.kind in ("start", "end")


def _ending(run: Run, diverged: bool) -> str:
    if problem := problem_of(run_view(run)):
        return _line("error", str(problem), code=problem.code)
    answer, state = answer_of(run), run.outputs
    done = _line(
        "done",
        suggestions=state.get("suggestions") or [],
        objects=state.get("objects") or [],
        thread_id=_thread_of(run),
        state=state,
        content=answer,
    )
    return _line("content", answer, partial=False, final=True) + done if diverged else done


def _thread_of(run: Run) -> Any:
    return run.outputs.get("thread_id") or run.outputs.get("document_id") or run.inputs.get("thread_id") or None


def _line(kind: str, text: str = "", /, **metadata: Any) -> str:
    """In ASCII, since one client decodes each chunk of bytes by itself."""
    return json.dumps({"type": kind, "content": text, "metadata": jsonable(metadata)}, separators=(",", ":")) + "\n"
