"""One prompt, from question to a reply that can be trusted."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from flowmill.core.caller import Caller
from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.core.usage import Usage
from flowmill.models.failures import Passing
from flowmill.models.line import Line
from flowmill.models.provider import Answer, OnText, Tokens
from flowmill.models.refusals import fields_named
from flowmill.models.sizes import chat_size
from flowmill.models.structured import Misfit, shape_of
from flowmill.models.values import Chat, Reply


async def ask(line: Line, chat: Chat, caller: Caller, on_text: OnText | None, reasks: int) -> Reply:
    """Calls, a whole reply that fits the schema, or an error. Only the first reply is streamed, not corrections."""
    shape = None if chat.schema is None else shape_of(chat.schema)
    if shape and shape.standard:
        chat = replace(chat, schema=shape.standard)
    asked, replies = chat, 0
    while True:
        sent = line.refusals.without(asked)
        try:
            if on_text and not replies:
                answer = await _stream(line, sent, caller, on_text)
            else:
                answer = await _buy(line, sent, caller, partial(line.adapter.chat, sent, None))
        except FlowmillError as error:
            if line.refusals.note(sent, fields_named(error)):
                continue
            raise
        text = whole_text(line, answer, caller)
        if answer.calls and asked.is_open:
            return Reply(None, text, line.name, calls=answer.calls, native=answer.native)
        if answer.calls and asked.tools:
            cause = f"{line.name} called {answer.calls[0]['name'][:64]!r} when it had to answer without tools"
            raise FlowmillError("too-many-rounds", cause, "raise `max-rounds`, or say in the prompt when to stop")
        replies += 1
        try:
            return Reply(shape.read(text) if shape else text, text, line.name)
        except Misfit as misfit:
            if replies > reasks:
                caller.note("reply", text)
                cause = f"the reply of {line.name} does not fit the schema: {misfit}; replies read: {replies}"
                fix = "make the prompt or the schema clearer, use a stronger model, or raise `model-reasks`"
                raise FlowmillError("schema-mismatch", cause, fix) from None
            caller.log("warning", f"asking {line.name} to correct its reply: {misfit}")
            correction = f"That reply does not fit the schema: {misfit}. Send the corrected JSON alone."
            turns = [{"role": "assistant", "content": text or "(nothing)"}, {"role": "user", "content": correction}]
            asked = replace(chat, messages=[*chat.messages, *turns], may_call=False)


def _buy(line: Line, chat: Chat, caller: Caller, attempt: Callable[[], Awaitable[Answer]]) -> Awaitable[Answer]:
    return line.buy(attempt, _tokens, caller, lambda: chat_size(chat), chat.timeout, most=chat.attempts)


def whole_text(line: Line, answer: Answer, caller: Caller) -> str:
    """The text, if the model got to the end of it."""
    if answer.finish == "stop":
        return answer.text

    caller.note("reply", answer.text)
    if answer.finish == "length":
        cause = f"{line.name} hit its output limit after {answer.tokens.output} tokens, reasoning included"
        fix = "raise `max_tokens` in the task's connector or `max-output-tokens` in flowmill.yml, or ask for less"
        raise FlowmillError("output-limit", cause, fix)
    if answer.finish == "refused":
        cause = f"{line.name} declined to answer: {answer.text[:300] or 'it gave no reason'}"
        raise FlowmillError("model-declined", cause, "reword the prompt or its inputs")
    raise _broken(line, "the provider broke off")


async def _stream(line: Line, chat: Chat, caller: Caller, on_text: OnText) -> Answer:
    pieces: list[str] = []

    def forward(piece: str) -> None:
        pieces.append(piece)
        on_text(piece)

    async def attempt() -> Answer:
        try:
            return await line.adapter.chat(chat, forward)
        except FlowmillError as failure:
            # Text that was passed on cannot be taken back, so the call cannot start again.
            if pieces and (isinstance(failure, Passing) or failure.code == "model-refused"):
                raise _broken(line, failure.problem.cause) from None
            raise

    try:
        return await _buy(line, chat, caller, attempt)
    except FlowmillError:
        if pieces:
            caller.note("reply", "".join(pieces))
            caller.spend(Usage(line.name))
        raise


def _tokens(answer: Answer) -> Tokens:
    return answer.tokens


def _broken(line: Line, why: str) -> Unavailable:
    return Unavailable("stream-broken", f"the reply of {line.name} stopped part of the way: {why}", "run it again")
