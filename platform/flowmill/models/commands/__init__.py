"""The commands of model connectors, for connector tasks."""

from __future__ import annotations

import struct
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError, nearest
from flowmill.models.commands import media, video
from flowmill.models.commands.inputs import items, number, text
from flowmill.models.connectors import is_model_connector, provider_of
from flowmill.models.providers.openai import OpenAI
from flowmill.models.values import Chat, ModelChoice

if TYPE_CHECKING:
    from flowmill.models.gateway import Models

Command = Callable[["Models", ModelChoice, Values, Caller], Awaitable[Any]]


def find_command(connector: str, command: str) -> Command | None:
    return _commands(connector).get(command)


async def run_command(models: Models, choice: ModelChoice, command: str, inputs: Values, caller: Caller) -> Any:
    if not (run := find_command(choice.connector, command)):
        cause = f"the model connector {choice.connector!r} has no command {command!r}"
        raise FlowmillError("unknown-command", cause, nearest(command, _commands(choice.connector)))
    return await run(models, _with_inputs(choice, inputs), inputs, caller)


def _commands(connector: str) -> dict[str, Command]:
    if not is_model_connector(connector):
        return {}
    provider = provider_of(connector)
    if provider is None or provider.owner == "google":
        return _EVERYWHERE | _GOOGLE
    return _EVERYWHERE | {"list_models": _list_models, "health": _health} if provider.adapter is OpenAI else _EVERYWHERE


def _with_inputs(choice: ModelChoice, inputs: Values) -> ModelChoice:
    """A connector task may name its model and credential among its inputs. Never its base URL: inputs are data."""
    credentials = {name: inputs[name] for name in ("api_key", "credential", "project_id") if inputs.get(name)}
    return replace(
        choice,
        model=choice.model or text(inputs, "model_name", "model_id", "model", default=""),
        provider=choice.provider or text(inputs, "provider", default=""),
        location=choice.location or text(inputs, "location", default=""),
        variables={**choice.variables, **credentials},
    )


async def _prompt(models: Models, choice: ModelChoice, inputs: Values, caller: Caller) -> Values:
    messages = [_message(message) for message in items(inputs, "messages")]
    if not messages or inputs.get("prompt"):
        messages.append({"role": "user", "content": text(inputs, "prompt", "input", "text")})
    if system := text(inputs, "system", default=""):
        messages.insert(0, {"role": "system", "content": system})
    chat = Chat(
        messages,
        schema=inputs.get("schema") or None,
        temperature=number(inputs, "temperature"),
        max_tokens=int(number(inputs, "max_tokens")) or None,
        timeout=number(inputs, "timeout") or None,
    )
    reply = await models.chat(choice, chat, caller)
    return {"role": "assistant", "content": reply.text, "result": reply.value, "model": reply.model}


def _message(message: Any) -> dict[str, Any]:
    if not isinstance(message, dict):
        message = {"content": message}
    content = message.get("content") or ""
    return {
        "role": message.get("role") or "user",
        "content": content if isinstance(content, str) else to_json(content).decode(),
    }


async def _vectors(
    models: Models, choice: ModelChoice, texts: list[Any], caller: Caller, query: bool = False
) -> list[list[float]]:
    found = await models.embed(choice, [str(each) for each in texts], caller, query=query)
    return [list(struct.unpack(f"<{len(vector) // 4}f", vector)) for vector in found.vectors]


async def _embed_query(models: Models, choice: ModelChoice, inputs: Values, caller: Caller) -> list[float]:
    return (await _vectors(models, choice, [text(inputs, "text", "query", "input")], caller, query=True))[0]


async def _embed_documents(models: Models, choice: ModelChoice, inputs: Values, caller: Caller) -> list[list[float]]:
    return await _vectors(models, choice, items(inputs, "texts", "documents", "input"), caller)


async def _embed(models: Models, choice: ModelChoice, inputs: Values, caller: Caller) -> Values:
    texts = items(inputs, "texts", "documents", "input") or [text(inputs, "text", "query")]
    vectors = await _vectors(models, choice, texts, caller)
    return {"embedding": vectors[0], "embeddings": vectors, "model": models.embedding_model(choice)}


async def _list_models(models: Models, choice: ModelChoice, inputs: Values, caller: Caller) -> Values:
    line = models.line(replace(choice, model=choice.model or "models"), "chat", overridable=False)
    return {"models": await line.call(line.adapter.list_models, caller)}


async def _health(models: Models, choice: ModelChoice, inputs: Values, caller: Caller) -> Values:
    """A server that does not answer fails the task."""
    return {"healthy": True, **await _list_models(models, choice, inputs, caller)}


async def _receipt(models: Models, choice: ModelChoice, inputs: Values, caller: Caller) -> Values:
    """Proof that the model answers."""
    return {"completed": True, **await _prompt(models, choice, {"prompt": "Reply with the word OK."} | inputs, caller)}


_EVERYWHERE: dict[str, Command] = {
    "invoke_prompt": _prompt,
    "invoke_chat": _prompt,
    "completion_receipt": _receipt,
    "invoke_embedding": _embed,
    "embed_query": _embed_query,
    "embed_documents": _embed_documents,
}
_GOOGLE: dict[str, Command] = {
    "invoke_search": media.search,
    "invoke_tts": media.speak,
    "invoke_image": media.draw,
    "generate_image": media.draw,
    "edit_image": media.draw,
    "invoke_video": video.film,
}
