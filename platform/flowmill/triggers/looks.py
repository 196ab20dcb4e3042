"""One look at whatever a trigger polls, by the rules of the trigger's format."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from flowmill.core.codec import Values
from flowmill.core.plan import Node, Plan, Sequence, Step
from flowmill.core.run import Run
from flowmill.engine.attempt import Attempt
from flowmill.expressions.python import compile_expression
from flowmill.formats.workflow.jobs import POLL_SECONDS
from flowmill.formats.workflow.memory import Kept
from flowmill.formats.workflow.nodes import Builder
from flowmill.formats.workflow.scope import WorkflowScope
from flowmill.triggers.events import Events
from flowmill.triggers.probe import probe
from flowmill.triggers.schedule import Schedule

LONGEST_LOOK = 3600.0
"""Seconds, for a task with no `timeout` of its own."""
RESULT = "poll result"
SUBSTANCE = {"http": ("body",), "sql": ("rows",), "file": ("rows", "text")}
"""By task type, the keys of its result that say what was found. Others, such as a reply's date, always differ."""


class Found(NamedTuple):
    event: Values | None = None
    """None if there is nothing to run for."""
    news: Any = None
    """If it is set, an equal one is not run twice in a row."""
    files: list[Values] | None = None
    """For a listing. Each is run once, until its `version` changes."""


@dataclass(slots=True)
class Look:
    events: Events
    trigger: Schedule
    run: Run
    """Not stored. It has the id of the run that this look may lead to."""
    plan: Plan

    async def find(self) -> Found:
        raise NotImplementedError

    async def fetch(self, files: list[Values]) -> Values:
        """The event for these of the files that were found."""
        return {"files": [file["url"] for file in files], "details": files}

    async def clear(self, files: list[Values]) -> bool:
        """What comes once their run is committed, and may be done twice. Gives whether it takes them away."""
        return False

    async def _walk(self, node: Node, before: Any, after: Any) -> Values:
        old, timeout = self.plan.root, None if node.timeout else LONGEST_LOOK
        root = Sequence(
            name=old.name, task=old.task, at=old.at, children=(node,), before=before, after=after, timeout=timeout
        )
        return await probe(self.events, self.run, replace(self.plan, root=root), self.trigger.inputs)


class JobLook(Look):
    async def find(self) -> Found:
        assert self.trigger.written
        job = self.trigger.written[1]
        assert job.poll
        task: Any = copy(job.poll)
        task.outputs = task.outputs or {RESULT: compile_expression("$", task.at)}

        async def outputs(attempt: Attempt, scope: WorkflowScope) -> Values:
            return {"found": {key: scope.state.get(key) for key in task.outputs}}

        (node,) = Builder(self.events.services.settings.foreach_concurrency).nodes([task])
        result = (await self._walk(node, self._kept, outputs))["found"]
        result = result.get(RESULT, result)
        if job.lists_files:
            return Found(files=result["details"])
        event = result if isinstance(result, dict) else {"result": result}
        if job.condition:
            return Found(event)
        keys = [key for key in SUBSTANCE.get(task.type, ()) if key in event and not job.poll.outputs]
        news = [event[key] for key in keys or event]
        return Found(event, news) if not all(each in (None, "", b"", [], {}) for each in news) else Found()

    async def _kept(self, attempt: Attempt, scope: WorkflowScope) -> Values:
        services, first = self.events.services, getattr(self.plan.root.task, "keep", None)
        kept = await Kept(services.store, services.secrets.redactor, self.plan.name).read(first) if first else ("", {})
        return {"kept": kept[1], "inputs": {}}


class FlowLook(Look):
    async def find(self) -> Found:
        found = await self._do("look")
        return Found(files=found) if isinstance(found, list) else Found(found)

    async def fetch(self, files: list[Values]) -> Values:
        event: Values = await self._do("fetch_files", files)
        return event

    async def clear(self, files: list[Values]) -> bool:
        return bool(await self._do("clear", files))

    async def _do(self, method: str, *arguments: Any) -> Any:
        from flowmill.formats.flow.late import settled

        assert self.trigger.trigger
        polling = self.trigger.trigger[1]
        results = []

        async def step(attempt: Attempt, scope: Any) -> None:
            scope.attempt = attempt
            results.append(await getattr(await settled(polling, scope), method)(*arguments, attempt, scope))

        async def nothing(attempt: Attempt, scope: Any) -> Values:
            return {}

        await self._walk(Step(name=polling.id, task=polling, at=polling.at, work=step), None, nothing)
        return results[0]


async def look_for(events: Events, trigger: Schedule, event_id: str) -> Look:
    run, plan = await events.draft(trigger, events.run_id(trigger, event_id))
    return (FlowLook if trigger.trigger else JobLook)(events, trigger, run, plan)


def interval_of(trigger: Schedule) -> float:
    declared: Any = trigger.trigger or trigger.written
    return float(declared[1].interval or POLL_SECONDS)
