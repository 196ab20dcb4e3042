"""The `batch` task's keys."""

from collections.abc import Iterable
from dataclasses import field
from typing import Any, ClassVar

from flowmill.access.rights import BATCH_WORKFLOW
from flowmill.core.definition import Kind
from flowmill.core.problem import Problem
from flowmill.engine.attempt import Attempt
from flowmill.tasks.base import ConnectorUse, Task, TaskScope, task
from flowmill.tasks.spec import Expressions, Reference, Spec, Text, spec


@spec
class BatchConfig(Spec):
    aliases: ClassVar = {"from": "source"}

    source: Text
    """A list of rows, or the path or URL of a file, a folder or a glob."""
    to: Text | None = None
    """The result file, or a folder if it ends in `/`. By default a file in the run's folder."""
    prompt: Text | None = None
    """A prompt's name, or its `instruction` and `schema`. Give one of `prompt`, `workflow` and `embed`."""
    workflow: Text | None = None
    """A workflow's name. Its outputs are the row's output."""
    columns: Text | None = None
    """For each input, the column that holds it: the task's `inputs`, in a form that can be computed."""
    embed: Text | None = None
    """With true, the output is the vector of the row's text."""
    model: Text | None = None
    """In place of the connector's, which cannot be computed."""
    max_tokens: Text | None = None
    """In place of the connector's, which cannot be computed."""
    only_new: Text | None = None
    """Take only rows that no earlier run has done. Text names their record, which is otherwise the task's own."""
    mode: Text | None = None
    """`direct` (the default), `provider` for a batch API at half price, or `auto` for that where there is one."""
    budget: Text | None = None
    """USD for the run. Rows beyond it are not sent, and the task fails."""
    concurrency: Text | None = None
    """Rows at once. By default the setting `batch-concurrency`."""
    limit: Text | None = None
    """Take only the first so many rows."""
    estimate: Text | None = None
    """With true, give tokens and cost, and call nothing."""
    format: Text | None = None
    """Of the input, where its name and content do not tell."""
    delimiter: Text | None = None
    """Between the cells of a CSV."""
    header: Text | None = None
    """Whether a CSV's first line names its columns."""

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
        from flowmill.tasks.places import check_places

        def unless_rows(value: Any) -> Any:
            return value if isinstance(value, str) else None

        if attempt.run.parent or attempt.run.name != BATCH_WORKFLOW:  # whose callers' rights are checked at the door
            await check_places(self.config, attempt, scope, reads=["source"], writes=["to"], among=unless_rows)
        return await run_batch(self, attempt, scope)
