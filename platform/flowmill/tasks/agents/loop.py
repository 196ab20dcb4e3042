"""A prompt task's rounds: ask, make the calls, and ask again until there is an answer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict

from flowmill.core.codec import Values, encode
from flowmill.core.ids import digest
from flowmill.core.jsontext import to_json
from flowmill.engine.attempt import Attempt
from flowmill.models import Chat, ModelChoice
from flowmill.models.provider import OnText
from flowmill.tasks.agents import attachments, citations, threads
from flowmill.tasks.agents.arguments import parsed
from flowmill.tasks.agents.calls import Offer, Toolbox, offer_of
from flowmill.tasks.agents.parts import Parts
from flowmill.tasks.agents.specs import PromptConfig, ToolUse
from flowmill.tasks.agents.tools import source_of
from flowmill.tasks.base import TaskScope

LAST_CALL = "\n\n(No more tools can be called. Answer now, with what you have.)"
REMARK = 200
"""Characters of a round's text that are held back from a stream, in case they only announce calls."""


class Setup(TypedDict):
    """All that could come out otherwise at a resume, and so make finished rounds look new."""

    offers: list[Offer]
    thread: str
    earlier: list[Values]
    documents: list[Any]
    attachments: list[str]


class Agent:
    def __init__(
        self,
        uses: Sequence[ToolUse],
        config: PromptConfig,
        choice: ModelChoice,
        on_text: OnText | None,
        attempt: Attempt,
        scope: TaskScope,
    ) -> None:
        self._config, self._choice, self._on_text, self._attempt, self._scope = config, choice, on_text, attempt, scope
        self._sources = [source_of(use, scope) for use in uses]
        self._parts = Parts(attempt, config.budget)

    async def answer(self, chat: Chat) -> Any:
        attempt, config = self._attempt, self._config
        try:
            written = [config.written, [source.use.written for source in self._sources]]
            setup = await attempt.once([written, attempt.idempotency_key], self._set_up)
            toolbox = Toolbox(self._sources, setup["offers"], self._parts, self._scope)
            messages = self._opening(chat.messages, setup)
            attempt.note("messages", messages)
            attempt.announce()
            reply = await self._rounds(replace(chat, messages=messages, tools=toolbox.declared), toolbox, setup)
        finally:
            for source in self._sources:
                await source.rest()
        attempt.note("model", reply["model"])
        if key := setup["thread"]:
            said = citations.unmarked(reply["text"]) if config.cite and chat.schema is None else reply["text"]
            asked = chat.messages[-1]["content"]
            await threads.save_turn(key, config.history, asked, said, attempt, self._scope.services)
        value = reply["text"] if chat.schema is None else reply["value"]
        return citations.cited(value, setup["documents"]) if config.cite else value

    async def _set_up(self) -> Setup:
        attempt, config, scope = self._attempt, self._config, self._scope
        thread, cite, places = (
            each and each(scope.state, scope) for each in (config.thread, config.cite, config.attachments)
        )
        key = await threads.thread_key(thread, attempt, scope)
        return Setup(
            offers=[await offer_of(source, attempt) for source in self._sources],
            thread=key,
            earlier=await threads.earlier_messages(key, config.history, attempt, scope.services) if key else [],
            documents=citations.documents_in(cite),
            attachments=attachments.places_in(places),
        )

    def _opening(self, messages: list[Values], setup: Setup) -> list[Values]:
        *before, last = messages
        if self._config.cite:
            last = last | {"content": f"{citations.listing(setup['documents'])}\n\n{last['content']}"}
        return [*before, *setup["earlier"], last | {"has_media": True} if setup["attachments"] else last]

    async def _rounds(self, chat: Chat, toolbox: Toolbox, setup: Setup) -> Values:
        # A digest stands for the conversation so far, so that no record repeats it. With tools it leaves out the
        # model, so that a resume on another one does not make the finished calls again.
        model = None if chat.tools else [self._scope.services.models.chat_model(self._choice), chat.temperature]
        after = digest(encode([chat.messages, chat.schema, setup["attachments"], model]))
        for number in range(1, self._config.max_rounds + 2):
            inputs = {"after": after, "may-call": chat.is_open}
            reply = await self._parts.run(f"round-{number}", inputs, partial(self._ask, chat, setup, inputs))
            if not (calls := reply.get("calls")):
                break
            after = digest(encode([after, reply["text"], calls]))
            results = await toolbox.results(calls, number, after)
            after = digest(encode([after, results]))
            if is_last := number == self._config.max_rounds:
                results[-1] += LAST_CALL
            chat.messages = [*chat.messages, *_turns(reply, results)]
            chat.may_call = not is_last
        return reply

    async def _ask(self, chat: Chat, setup: Setup, request: Values, part: Attempt) -> Values:
        async def ask() -> Values:
            if setup["attachments"] and not chat.media:
                chat.media = await attachments.load(setup["attachments"], self._config, part, self._scope)
            stream = _Stream(self._on_text, REMARK if chat.is_open else 0) if self._on_text else None
            reply = await self._scope.services.models.chat(self._choice, chat, part, stream.add if stream else None)
            said = {"model": reply.model, "text": reply.text}
            if stream:
                stream.end(is_answer=not reply.calls)
            if reply.calls:
                return said | {"calls": list(reply.calls), "native": reply.native}
            return said if chat.schema is None else said | {"value": reply.value}

        return await part.once(request, ask)


class _Stream:
    def __init__(self, on_text: OnText, hold: int) -> None:
        self._on_text, self._hold = on_text, hold
        self._held: str | None = ""

    def add(self, piece: str) -> None:
        if self._held is None:
            self._on_text(piece)
        elif len(held := self._held + piece) > self._hold:
            self._held = None
            self._on_text(held)
        else:
            self._held = held

    def end(self, *, is_answer: bool) -> None:
        if is_answer and self._held:
            self._on_text(self._held)
        elif not is_answer and self._held is None:
            self._on_text("\n\n")


def _turns(reply: Values, results: list[str]) -> list[Values]:
    # Providers refuse a conversation in which a call's arguments are not an object.
    calls = [call | {"arguments": to_json(parsed(call["arguments"]) or {}).decode()} for call in reply["calls"]]
    said = {"role": "assistant", "content": reply["text"], "calls": calls}
    answers = [
        {"role": "tool", "id": call["id"], "name": call["name"], "content": result}
        for call, result in zip(calls, results, strict=True)
    ]
    return [said | {"model": reply["model"], "native": reply["native"]}, *answers]
