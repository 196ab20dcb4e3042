"""What the engine is given in a test: a watch on each task, and an inbox that has its answers at hand."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from flowmill.app.mill import Flowmill
from flowmill.core.plan import Node, Scope, Step
from flowmill.engine.attempt import Attempt
from flowmill.engine.history import QUESTION
from flowmill.engine.inbox import CANCEL, Inbox
from flowmill.engine.ports import Work
from flowmill.tasks.schemas import misfit
from flowmill.testing.examples import example_of
from flowmill.testing.mocks import as_text
from flowmill.testing.outside import Outside
from flowmill.testing.places import APPROVE, HERE, Place, here, trail_of

_CALLING = re.compile(
    r"^(prompt|batch|connector|http|sql|send|wait)$"
    r"|\.(http|jdbc|notifications)\.|\.(Pause|Produce|Publish|Consume|Subscribe|ListPush|ListPop)$"
)
"""The types whose mocks answer their calls. Any other's mock takes the place of all its work."""
_TOOL_PART = re.compile(r"(call|approve)-[\d.]+-(.+)")


class Answered(BaseException):
    """Ends the task at work, with this as its result."""

    def __init__(self, result: Any) -> None:
        self.result = result


class Steps:
    def __init__(self, outside: Outside, check_time: Callable[[], None]) -> None:
        self._outside, self._check_time = outside, check_time

    async def perform(self, node: Node, work: Work, attempt: Attempt, scope: Scope) -> Any:
        outside = self._outside
        self._check_time()
        if outside.failure:
            await asyncio.Future()  # until the test's end cancels it
        caller = HERE.get()
        if (place := _place_of(node, attempt, scope, caller)) is None:
            return await work(attempt, scope)
        if caller and caller.name == place.name:  # they count as one
            caller.has_called = True
        token = HERE.set(place)
        try:
            return await self._result(node, work, attempt, scope)
        except Answered as answered:
            return answered.result
        finally:
            HERE.reset(token)
            if not place.has_called and place.type != "batch":
                outside.note({}, place)

    async def _result(self, node: Node, work: Work, attempt: Attempt, scope: Scope) -> Any:
        outside, place, task = self._outside, here(), node.task
        if isinstance(node, Step) and not _CALLING.search(place.type) and outside.is_mocked():
            result = (await outside.call("runs", {}, {}, None)).returns
            return {"result": as_text(result)} if place.type == "tool" else result
        if "bigquery" in place.type:  # its client goes through no service of ours
            request = {"task": task.written, "inputs": place.inputs}
            return (await outside.call("calls BigQuery", request, {}, lambda: work(attempt, scope))).returns
        if place.type == "batch" and task.config.written.get("mode") not in (None, "direct", "auto"):
            work = replace(task, config=replace(task.config, mode=None)).run
        return await work(attempt, scope)


def _place_of(node: Node, attempt: Attempt, scope: Scope, caller: Place | None) -> Place | None:
    """None for a workflow's own steps and a task's parts, except the calls of tools and their approvals."""
    inputs = scope.inputs or {}
    if hasattr(node.task, "type"):
        return Place(trail_of(attempt, caller), str(node.task.type or "workflow"), node.at, inputs, attempt)
    if not (caller and (part := _TOOL_PART.fullmatch(node.name))):
        return None
    name, kind = (part[2], "tool") if part[1] == "call" else (APPROVE + part[2], "wait")
    return Place((*caller.trail, name), kind, caller.at, inputs["arguments"], attempt)


class Answers(Inbox):
    def __init__(self, outside: Outside, mill: Flowmill) -> None:
        super().__init__(mill.store.runs, mill.secrets.redactor)
        self._outside, self._engine = outside, mill.engine

    async def receive(self, run_id: str, key: str) -> Any:
        attempt = here().attempt
        assert attempt
        question = attempt.decided[QUESTION]
        schema = question.get("schema")
        request = {name: question[name] for name in ("message", "approvers") if question.get(name)}
        example = example_of(schema or question.get("form") or {})
        mock = await self._outside.call("waits for an answer", request, example, None)
        answer = {} if mock.returns is None else mock.returns
        if schema and (wrong := misfit(schema, answer)):
            self._outside.refuse("bad-answer", f"this answer would be refused: {wrong}", "make it fit", mock.at)
        return answer

    async def post(self, run_id: str, key: str, value: Any = None) -> bool:
        if key == CANCEL and (active := self._engine.active.get(run_id)):
            active.cancel()
        return await super().post(run_id, key, value)

    async def watch(self, has_runs: Callable[[], bool], cancel: Callable[[str], None]) -> None:
        """No other process writes here, and to look five times a simulated second would take real hours."""
