"""The `batch` task's keys."""

from collections.abc import Iterable
from dataclasses import field
from typing import Any, ClassVar

from flowmill.core.definition import Kind
from flowmill.core.problem import Problem
from flowmill.engine.attempt import Attempt
from flowmill.tasks.base import ConnectorUse, Task, TaskScope, task
from flowmill.tasks.spec import Expressions, Reference, Spec, Text, spec


@spec
class BatchConfig(Spec):
    """`batch/options.py` describes each key."""

    aliases: ClassVar = {"from": "source"}

    source: Text
    to: Text | None = None
    prompt: Text | None = None
    workflow: Text | None = None
    columns: Text | None = None
    embed: Text | None = None
    model: Text | None = None
    max_tokens: Text | None = None
    only_new: Text | None = None
    mode: Text | None = None
    budget: Text | None = None
    concurrency: Text | None = None
    limit: Text | None = None
    estimate: Text | None = None
    format: Text | None = None
    delimiter: Text | None = None
    header: Text | None = None

    def problems(self) -> Iterable[Problem]:
        from flowmill.batch.options import literal_problems

        return literal_problems(self.written, self.at)


@task("batch")
@spec
class BatchTask(Task):
    """Send each row of a list or of some files through a prompt or a workflow, and write the results to one file.

    Example:
        type: batch
        name: classify
        connector: {name: openai, model: gpt-5-mini}
        config: {from: "s3://media/mentions/", to: "s3://media/labels/", prompt: label-mention, only-new: true}
        outputs: {file: "$['file']"}
    """

    aliases: ClassVar = {**Task.aliases, "inputs": "row_inputs"}

    config: BatchConfig
    connector: ConnectorUse = field(default_factory=ConnectorUse)
    row_inputs: Expressions = field(default_factory=dict)
    """Written as `inputs`, but evaluated for each row, with `$` as the row."""

    def references(self) -> Iterable[Reference]:
        kinds: tuple[Kind, ...] = ("prompt", "workflow")
        for kind in kinds:
            if isinstance(name := self.config.written.get(kind), str) and "$." not in name:
                yield Reference(kind, name, self.config.at)

    async def run(self, attempt: Attempt, scope: TaskScope) -> Any:
        from flowmill.batch.job import run_batch

        return await run_batch(self, attempt, scope)
