"""Tasks that wait for a time or for a person. Neither holds a worker."""

from collections.abc import Iterable
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any, ClassVar

from flowmill.core.codec import Values
from flowmill.core.plan import Node, Sequence
from flowmill.core.problem import FlowmillError, Problem
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import Duration, FlowScope, FlowTask, flow_task, spec
from flowmill.formats.flow.dynamic import iso_duration
from flowmill.formats.flow.input_schema import input_schema
from flowmill.formats.flow.inputs import Input, Triggered, admit
from flowmill.formats.flow.tasks.groups import Container
from flowmill.formats.flow.uploads import with_files_stored
from flowmill.tasks.questions import ask

if TYPE_CHECKING:
    from flowmill.formats.flow.compiler import Builder


@flow_task("core.flow.Sleep")
@spec
class Sleep(FlowTask):
    duration: Duration

    async def run(self, attempt: Attempt, scope: FlowScope) -> None:
        seconds = await scope.seconds(self.duration) or 0
        if not attempt.earlier:
            scope.log("INFO", f"Waiting for {iso_duration(seconds)}")
        await attempt.sleep(seconds)


@flow_task("core.flow.Pause")
@spec
class Pause(Container):
    aliases: ClassVar = {"pauseDuration": "delay"}

    delay: Duration | None = None
    on_resume: list[Input] = field(default_factory=list)
    tasks: list[FlowTask] = field(default_factory=list)

    def problems(self) -> Iterable[Problem]:
        """It needs no tasks."""
        return ()

    def node(self, build: "Builder") -> Node:
        # Its timeout is for the wait alone.
        return replace(Sequence(**build.policy(self), before=self._wait, children=build.children(self)), timeout=None)

    def outputs_while_running(self, decision: Any) -> Values | None:
        return {"onResume": decision} if self.on_resume else None

    async def _wait(self, attempt: Attempt, scope: FlowScope) -> Values:
        delay = await scope.seconds(self.delay)
        seconds = min((each for each in (delay, self.timeout) if each is not None), default=None)
        question = {"message": self.description, "task": self.id, "inputs": [each.written for each in self.on_resume]}
        answer = await ask(attempt, scope.services.store, question | {"form": input_schema(self.on_resume)}, seconds)
        if answer is None and seconds != delay:
            raise FlowmillError("timeout", f"nobody resumed it within {seconds:g} s", "raise its `timeout`")
        given = Triggered() if answer is None else answer if isinstance(answer, dict) else {}
        values = admit(self.on_resume, given, scope.services.secrets.redactor.guard)
        return await with_files_stored(self.on_resume, values, scope)
