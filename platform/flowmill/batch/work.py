"""What is done with a row: a prompt, an embedding or a workflow."""

import re
from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from flowmill.batch.checkpoint import Checkpoint
from flowmill.batch.inputs import Item
from flowmill.batch.options import Options
from flowmill.batch.task import BatchTask
from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.jsontext import to_json
from flowmill.core.plan import Plan
from flowmill.core.problem import Denied, FlowmillError, Problem
from flowmill.core.run import LogLine
from flowmill.engine.attempt import Attempt
from flowmill.engine.inline import Inline
from flowmill.models import Chat, ModelChoice
from flowmill.stores.batches import Status
from flowmill.stores.write import Write
from flowmill.tasks.base import ConnectorUse, TaskScope
from flowmill.tasks.prompt import PLACEHOLDER, Prompt, PromptTask
from flowmill.tasks.spec import evaluate

T = TypeVar("T")

READ_KEY = re.compile(r"""\$(?:\.get\(|\[)\s*['"]([^'"]+)['"]""")
STATUS = "workflow-status"


class Answer(NamedTuple):
    output: Any
    problem: Problem | None = None
    journal: bytes | None = None
    """With a problem, the paid steps that the next try can build on."""


class Question(NamedTuple):
    """A model call that a row would cause, for an estimate."""

    choice: ModelChoice
    chat: Chat | None
    """None for an embedding of `text`."""
    text: str = ""


class Work:
    group = 1
    """Rows that share a call."""

    def __init__(self, task: BatchTask, options: Options, attempt: Attempt, scope: TaskScope) -> None:
        self._task, self._attempt, self._scope = task, attempt, scope
        self._use = _overridden(task.connector, options)
        self.choice = self._use.model_choice(scope)
        self._mapped = options.columns or {}
        self._takes_row = not (task.row_inputs or self._mapped)
        self.columns = {*READ_KEY.findall(" ".join(e.source for e in task.row_inputs.values())), *self._mapped.values()}
        """Names that are read from a row. A header that differs only in case or spaces is taken to mean them."""
        self.recipe: list[Any] = [task.written.get("inputs"), self._mapped]
        """All that decides what a row's answer means."""
        self.answerer: list[Any] = []
        """Who gives it. Answers that were paid for are still good once that has changed."""

    async def answer(self, items: Sequence[Item], caller: Caller, checkpoint: Checkpoint) -> list[Answer]:
        """One for each item. A `FlowmillError` fails them all."""
        raise NotImplementedError

    def questions(self, item: Item) -> list[Question]:
        raise NotImplementedError

    def inputs(self, item: Item) -> Values:
        row = item.value
        if self._mapped:
            _check_columns(set(self._mapped.values()), row if isinstance(row, dict) else {})
            row = {name: row[column] for name, column in self._mapped.items()}
        elif self._task.row_inputs:
            row = evaluate(self._task.row_inputs, row, self._scope)
        inputs = row if isinstance(row, dict) else {"text": row}
        for value in inputs.values():
            if value is not None and value != "":
                return inputs
        had = f"; it has {', '.join(map(str, item.value))[:200]}" if isinstance(item.value, dict) and item.value else ""
        raise FlowmillError("empty-row", f"the row gives no input{had}", "check the names that `inputs` reads")


class PromptWork(Work):
    def __init__(self, task: BatchTask, options: Options, attempt: Attempt, scope: TaskScope, prompt: Prompt) -> None:
        super().__init__(task, options, attempt, scope)
        self.prompt = prompt
        self._models = scope.services.models
        texts = " ".join([prompt.instruction or prompt.description, *(message.content for message in prompt.messages)])
        places = PLACEHOLDER.findall(texts)
        # Single braces may be plain text, but double ones can only mean an input.
        self._needed = {double for double, _ in places if double and not task.row_inputs}
        if self._takes_row:
            self.columns = {double or single for double, single in places}
        self.recipe += [texts, prompt.schema]
        self.answerer = [self._models.chat_model(self.choice), self._use.temperature]

    def chat(self, item: Item) -> Chat:
        inputs = self.inputs(item)
        if self._needed:
            _check_columns(self._needed, inputs)
        return _chat(self.prompt, self._use, inputs)

    async def answer(self, items: Sequence[Item], caller: Caller, checkpoint: Checkpoint) -> list[Answer]:
        chat = self.chat(items[0])
        return [Answer((await self._attempt.in_flight(self._models.chat(self.choice, chat, caller))).value)]

    def questions(self, item: Item) -> list[Question]:
        return [Question(self.choice, self.chat(item))]


class EmbedWork(Work):
    group = 64

    def __init__(self, task: BatchTask, options: Options, attempt: Attempt, scope: TaskScope) -> None:
        super().__init__(task, options, attempt, scope)
        self._models = scope.services.models
        self.columns.add("text")
        self.recipe.append(self._models.embedding_model(self.choice))

    async def answer(self, items: Sequence[Item], caller: Caller, checkpoint: Checkpoint) -> list[Answer]:
        embedding = self._models.embed(self.choice, [self._text(item) for item in items], caller)
        vectors = (await self._attempt.in_flight(embedding)).vectors
        # Nine digits are all that a float32 has; its double would be written with seventeen.
        return [Answer([float(f"{number:.9g}") for number in array("f", vector)]) for vector in vectors]

    def questions(self, item: Item) -> list[Question]:
        return [Question(self.choice, None, self._text(item))]

    def _text(self, item: Item) -> str:
        inputs = self.inputs(item)
        text = next(iter(inputs.values())) if len(inputs) == 1 else inputs.get("text", inputs)
        return text if isinstance(text, str) else to_json(text).decode()


class WorkflowWork(Work):
    def __init__(self, task: BatchTask, options: Options, attempt: Attempt, scope: TaskScope, plan: Plan) -> None:
        super().__init__(task, options, attempt, scope)
        self._plan = plan
        self._inline = Inline(attempt, plan, scope.inherited)
        written = plan.root.task.written
        if self._takes_row:
            self.columns = {*READ_KEY.findall(repr(written).replace("\\'", "'")), *(written.get("inputs") or ())}
        opened: Any = plan.open(attempt.run, {}, scope.inherited)
        prompts = [(step, step.definition(opened)) for step in plan.root.task.steps() if isinstance(step, PromptTask)]
        self._prompts = [(step.connector, step.connector.model_choice(opened), prompt) for step, prompt in prompts]
        self.recipe += [written, [prompt.written for _, prompt in prompts]]

    async def answer(self, items: Sequence[Item], caller: Caller, checkpoint: Checkpoint) -> list[Answer]:
        (item,) = items
        name = f"{self._attempt.path}[{item.number}]{item.digest}"
        keeper = RowKeeper(item, caller, checkpoint)
        outputs, problem, journal = await self._inline.walk(name, self.inputs(item), keeper, item.journal)
        return [Answer({key: value for key, value in outputs.items() if key != STATUS}, problem, journal)]

    def questions(self, item: Item) -> list[Question]:
        """As if each of the workflow's own prompts were sent the row once."""
        inputs = self.inputs(item)
        return [Question(choice, _chat(prompt, use, inputs)) for use, choice, prompt in self._prompts]


class RowKeeper:
    def __init__(self, item: Item, caller: Caller, checkpoint: Checkpoint) -> None:
        self._item, self._caller, self._checkpoint = item, caller, checkpoint
        self.spend = checkpoint.spend

    async def keep(self, journal: bytes) -> None:
        self._checkpoint.put(self._item, Status.BEGUN, journal=journal)
        await self._checkpoint.saved()

    def keeping(self, write: Write[T], journal: Callable[[T], bytes]) -> Write[T]:
        return self._checkpoint.saving_after(write, self._item, journal)

    def log(self, line: LogLine) -> None:
        if line.level != "error":  # the row's own failure says that
            self._caller.log(line.level, f"row {self._item.number}: {line.message}")


async def work_for(task: BatchTask, options: Options, attempt: Attempt, scope: TaskScope) -> Work:
    version, walk = attempt.run.version, attempt.walk
    if options.workflow:
        plan = await walk.ports.plan("workflow", options.workflow, version)
        standing = await walk.ports.warden.admit_call(plan, walk.plan, walk.run)
        if not standing.inherits:  # rows have no run of their own, which could keep its work apart
            cause = f"{plan.name!r} is only shared, and a batch takes a workflow that you may change"
            raise Denied("not-yours", cause, "call it from a workflow of your own, and give the batch that")
        return WorkflowWork(task, options, attempt, scope, plan)
    if isinstance(given := options.prompt, dict):
        prompt = Prompt(name=task.name, instruction=str(given.get("instruction") or ""), schema=given.get("schema"))
        return PromptWork(task, options, attempt, scope, prompt)
    if given:
        await walk.ports.warden.admit_use("prompt", given, walk.plan, walk.run)
        return PromptWork(task, options, attempt, scope, await scope.services.look_up("prompt", given, version))
    return EmbedWork(task, options, attempt, scope)


def _check_columns(needed: set[str], row: Values) -> None:
    if lacking := needed - row.keys():
        cause = f"the row has no {min(lacking)!r}, only {', '.join(map(str, row))[:200]}"
        raise FlowmillError("missing-column", cause, "rename the column, or map it to the input that is read")


def _overridden(use: ConnectorUse, options: Options) -> ConnectorUse:
    return replace(use, model=options.model or use.model, max_tokens=options.max_tokens or use.max_tokens)


def _chat(prompt: Prompt, use: ConnectorUse, inputs: Values) -> Chat:
    return Chat(prompt.conversation(inputs), prompt.schema, use.temperature, use.max_tokens, None, use.cache)
