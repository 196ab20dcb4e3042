"""The `prompt` task, and the definition that it sends."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import field
from functools import cached_property
from typing import Any, ClassVar

import orjson

from flowmill.core.codec import Values
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError, Problem
from flowmill.engine.attempt import Attempt
from flowmill.tasks.agents.specs import PromptConfig, ToolUse
from flowmill.tasks.base import ConnectorUse, Getter, Task, TaskScope, task
from flowmill.tasks.spec import Locate, Named, Reference, Spec, spec

PLACEHOLDER = re.compile(r"\{\{\s*([\w.-]+)\s*\}\}|\{([\w.-]+)\}")
RANK = re.compile(r"_(\d{1,9})-")
FENCE = re.compile(r"\A```\w*\n(.*)```\Z", re.DOTALL)


@spec
class Message(Spec):
    role: str = "user"
    """`system`, `user` or `assistant`."""
    content: str


@spec
class Prompt(Named):
    """Instructions for a model, and the JSON Schema of its answer if that is to be an object."""

    aliases: ClassVar = dict.fromkeys(("instructions", "template", "prompt", "text"), "instruction")
    inert: ClassVar = (*Named.inert, "placeholders", "inputs", "connector")

    instruction: str = ""
    """The system message. `{name}` is filled in from the task's inputs, which also follow as the user's message."""
    messages: list[Message] = field(default_factory=list)
    """They come after the instruction, and are filled in likewise."""
    schema: Values | None = None
    """The JSON Schema of the answer. Without it, the answer is text."""

    def conversation(self, inputs: Values) -> list[Values]:
        """The instructions as system message, with `{input}` and `{{input}}` filled in; then the inputs."""
        system = self.instruction or ("" if self.messages else self.description)
        messages = [{"role": "system", "content": _fill(system, inputs)}] if system else []
        messages += [{"role": message.role, "content": _fill(message.content, inputs)} for message in self.messages]
        if user := _listing(inputs):
            messages.append({"role": "user", "content": user})
        elif len(messages) == 1:
            messages[0]["role"] = "user"  # several providers refuse a conversation with no user turn
        return messages


@spec
class PromptUse(Spec):
    name: str


@task("prompt")
@spec
class PromptTask(Task):
    """Ask a model, with the prompt `prompt.name` or else the one of the task's name.

    The result is the parsed object if the prompt has a schema, and otherwise the reply's text. With `tools`, the
    model may call them before it answers.

    Example:
        type: prompt
        name: label-review
        connector: {name: openai, model: gpt-5-mini}
        inputs: {review: "$.get('text')"}
        outputs: {sentiment: "$.get('sentiment')"}
    """

    prompt: PromptUse | None = None
    """The prompt to send, if it is not the one of the task's name."""
    connector: ConnectorUse = field(default_factory=ConnectorUse)
    tools: list[ToolUse | Any] | Any = field(default_factory=list)
    """What the model may call. An entry with none of `workflow`, `connector` and `mcp` is ignored."""
    config: PromptConfig = field(default_factory=PromptConfig)

    @cached_property
    def tool_uses(self) -> list[ToolUse]:
        return [each for each in self.tools if isinstance(each, ToolUse)] if isinstance(self.tools, list) else []

    def references(self) -> Iterable[Reference]:
        yield Reference("prompt", (self.prompt or self).name, self.at)
        for use in self.tool_uses:
            yield from use.references()

    def problems_at(self, at: Locate) -> Iterable[Problem]:
        yield from super().problems_at(at)
        if self.tools and not (isinstance(self.tools, list) and len(self.tools) == len(self.tool_uses)):
            cause = "what in `tools` names no `workflow`, `connector` or `mcp` is ignored"
            fix = "write a list of entries such as `- workflow: NAME`"
            yield Problem("inert-tool", cause, fix, at(self.written, "tools"), "warning")

    async def run(self, attempt: Attempt, scope: TaskScope) -> Any:
        from flowmill.models import Chat

        use, models = self.connector, scope.services.models
        name, prompt = (self.prompt or self).name, self.definition(scope)
        if prompt is self._no_prompt:
            attempt.log("warning", f"there is no prompt {name!r}, so the model gets the inputs alone")
        inputs = dict(scope.inputs)
        timeout = _seconds(inputs.pop("timeout", None))
        messages = prompt.conversation(inputs)
        if not messages:
            raise FlowmillError(
                "empty-prompt", "there is nothing to send", f"define the prompt {name!r}, or give inputs"
            )
        chat = Chat(messages, prompt.schema, use.temperature, use.max_tokens, timeout, use.cache)
        choice = use.model_choice(scope)
        on_text = attempt.stream if use.stream or attempt.is_streamed else None
        if self.tool_uses or not self.config.is_plain:
            from flowmill.tasks.agents.loop import Agent

            return await Agent(self.tool_uses, self.config, choice, on_text, attempt, scope).answer(chat)

        async def ask() -> Any:
            attempt.note("messages", messages)
            reply = await models.chat(choice, chat, attempt, on_text)
            attempt.note("model", reply.model)
            return reply.value

        request = [models.chat_model(choice), messages, prompt.schema, use.temperature, use.max_tokens]
        return await attempt.once(request, ask)

    def definition(self, scope: TaskScope) -> Prompt:
        found: Prompt | None = scope.definition("prompt", (self.prompt or self).name)
        return found or self._no_prompt

    def getter(self, result: Any, scope: TaskScope) -> Getter | None:
        return _text_getter(result) if isinstance(result, str) else None

    @cached_property
    def _no_prompt(self) -> Prompt:
        return Prompt(name=self.name)


def _fill(text: str, inputs: Values) -> str:
    if "{" not in text:
        return text
    known = {RANK.sub("", key, 1): value for key, value in inputs.items() if RANK.match(key)} | inputs

    def value_of(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return _text(known[name]) if name in known else match[0]

    # One pass, so that braces inside a value stay text.
    return PLACEHOLDER.sub(value_of, text)


def _listing(inputs: Values) -> str:
    keys = sorted(inputs, key=_rank) if len(inputs) > 1 else inputs
    return "\n\n".join([f"{key}:\n{_text(inputs[key])}" for key in keys if inputs[key] is not None])


def _rank(key: str) -> float:
    return int(match[1]) if (match := RANK.match(key)) else float("inf")


def _text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else to_json(value).decode()


def _seconds(timeout: Any) -> float | None:
    with suppress(TypeError, ValueError):
        if timeout is None or float(timeout) > 0:
            return timeout and float(timeout)
    raise FlowmillError("bad-timeout", "the input `timeout` is not a number of seconds", "write, say, `timeout: 60`")


def _text_getter(text: str) -> Getter:
    """Templates read a text reply as if it were a provider's envelope, or JSON."""

    def get(key: Any, default: Any = None) -> Any:
        if key == "choices":
            return [{"message": {"role": "assistant", "content": text}}]
        if key == "result":
            return text
        with suppress(orjson.JSONDecodeError):
            if isinstance(parsed := orjson.loads(FENCE.sub(r"\1", text.strip())), dict):
                return parsed.get(key, default)
        return default

    return get
