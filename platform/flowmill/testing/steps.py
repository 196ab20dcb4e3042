"""What the engine is given in a test: a watch on each task, and an inbox that has its answers at hand."""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from flowmill.app.mill import Flowmill
from flowmill.core.plan import Node, Scope, Step
from flowmill.engine.attempt import Attempt
from flowmill.engine.history import QUESTION
from flowmill.engine.inbox import CANCEL, Inbox
from flowmill.engine.walk import Work
from flowmill.tasks.schemas import misfit
from flowmill.testing.examples import example_of
from flowmill.testing.outside import Outside
from flowmill.testing.places import HERE, Place, here, trail_of

_CALLING = re.compile(r"^(prompt|batch|connector|http|sql|send|wait)$|\.(http|jdbc|notifications)\.|Pause$")
_CALLING_BROKERS = re.compile(r"\.(Produce|Publish|Consume|Subscribe|ListPush|ListPop)$")
"""With `_CALLING`, the types whose mocks answer their calls. Any other's mock takes the place of all its work."""
_WITHOUT_DOOR = re.compile("bigquery")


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
        caller, kind = HERE.get(), str(getattr(node.task, "type", "") or "workflow")
        if isinstance(node.task, str) and caller:  # a part of the task at work
            return await work(attempt, scope)
        place = Place(trail_of(attempt, caller), kind, node.at, scope.inputs or {}, attempt)
        is_calling = _CALLING.search(kind) or _CALLING_BROKERS.search(kind)
        token = HERE.set(place)
        try:
            if isinstance(node, Step) and not is_calling and (outside.is_mocked() or _WITHOUT_DOOR.search(kind)):
                request = {"task": node.task.written, "inputs": place.inputs}
                return (await outside.call("calls BigQuery", request, {}, lambda: work(attempt, scope))).returns
            return await work(attempt, scope)
        except Answered as answered:
            return answered.result
        finally:
            HERE.reset(token)
            if not place.has_called and kind != "batch":
                outside.note({}, place)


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
