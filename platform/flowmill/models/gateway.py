"""The one door to every model."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.ids import digest
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings
from flowmill.models.asking import ask
from flowmill.models.embedding import embed
from flowmill.models.failures import no_key
from flowmill.models.line import Line
from flowmill.models.prices import Price, find_price
from flowmill.models.provider import Kind, OnText, Target
from flowmill.models.reranking import rerank
from flowmill.models.routing import candidates, operators_target, resolve
from flowmill.models.structured import shape_of
from flowmill.models.values import Chat, Embeddings, ModelChoice, Reply

if TYPE_CHECKING:
    from flowmill.access.network import Network
    from flowmill.models.batches.api import BatchApi
    from flowmill.models.daily import DailyBudget
    from flowmill.stores.shelf import Shelf

OUTAGES = ("rate-limited", "provider-down", "provider-unreachable", "model-timeout", "model-not-found")
"""What another model may not share."""
ATTEMPTS_BEFORE_FALLBACK = 2


class Models:
    """Prompts and embeddings for any provider. Cancelling the task that awaits a call closes its request."""

    def __init__(
        self,
        settings: Settings,
        network: Network,
        replies: Shelf,
        guard: Callable[[str], None],
        daily: DailyBudget | None = None,
    ) -> None:
        """`guard` is told each credential of the operator's before it is first used, so that it can be masked."""
        self.settings = settings
        self.network = network
        self.daily = daily
        self._replies = replies
        self._guard = guard
        self._guarded: set[str] = set()
        self._lines: dict[tuple[Target, Kind], Line] = {}
        self._chosen: dict[tuple[object, ...], Line] = {}
        self._has_fallbacks = any(not isinstance(route, str) for route in settings.models.values())

    async def chat(self, choice: ModelChoice, chat: Chat, caller: Caller, on_text: OnText | None = None) -> Reply:
        """A whole reply that fits `chat.schema`. With `on_text`, its text is also passed on as it arrives."""
        line, chat = self.line(choice, "chat"), self.limited(chat)
        if not self._has_fallbacks:
            return await self._chat(line, chat, caller, on_text)

        pieces: list[str] = []

        def forward(piece: str) -> None:
            assert on_text
            pieces.append(piece)
            on_text(piece)

        hasty = replace(chat, attempts=min(ATTEMPTS_BEFORE_FALLBACK, self.settings.model_attempts))
        for spare in list(candidates(choice, "chat", self.settings))[1:]:
            try:
                return await self._chat(line, hasty, caller, forward if on_text else None)
            except FlowmillError as error:
                if error.code not in OUTAGES or pieces:  # text that was passed on cannot be taken back
                    raise
                caller.log("warning", f"falling back on {spare.name}: {error.problem.cause}")
            line = self._line_to(spare, "chat")
        return await self._chat(line, chat, caller, on_text)

    def _chat(self, line: Line, chat: Chat, caller: Caller, on_text: OnText | None) -> Awaitable[Reply]:
        if chat.tools or not (self.settings.cache_replies if chat.cache is None else chat.cache):
            return ask(line, chat, caller, on_text, self.settings.model_reasks)
        return self._cached(line, chat, caller, on_text)

    async def _cached(self, line: Line, chat: Chat, caller: Caller, on_text: OnText | None) -> Reply:
        question = [line.name, line.target.url, chat.messages, chat.schema, chat.temperature, chat.max_tokens]
        key = digest(to_json([*question, *(digest(each.data) for each in chat.media)]))
        if (stored := await self._replies.get(key)) is None:
            reply = await ask(line, chat, caller, on_text, self.settings.model_reasks)
            await self._replies.put(key, reply.text.encode(errors="surrogatepass"))
            return reply
        text = stored.decode(errors="surrogatepass")
        if on_text:
            on_text(text)
        return Reply(text if chat.schema is None else shape_of(chat.schema).read(text), text, line.name, cached=True)

    async def embed(
        self, choice: ModelChoice, texts: Sequence[str], caller: Caller, *, query: bool = False
    ) -> Embeddings:
        """One vector for each text. `query` marks a search, which some models embed unlike a document."""
        line = self.line(choice, "embedding")
        return Embeddings(line.name, await embed(line, texts, caller, query))

    async def rerank(self, choice: ModelChoice, query: str, texts: Sequence[str], caller: Caller) -> list[float]:
        """For each text, how well it answers `query`, from 0 to 1."""
        return await rerank(self.line(choice, "rerank", overridable=False), query, texts, caller)

    def embedding_model(self, choice: ModelChoice) -> str:
        """The `provider/model` that `embed` would report. It names the vector space, and can be chosen again."""
        return self._name(choice, "embedding")

    def chat_model(self, choice: ModelChoice) -> str:
        """The `provider/model` that `chat` would report."""
        return self._name(choice, "chat")

    def limited(self, chat: Chat) -> Chat:
        """With the limit of `max-output-tokens`, if it has none of its own."""
        most = self.settings.max_output_tokens
        return replace(chat, max_tokens=most) if most and not chat.max_tokens else chat

    async def price(self, choice: ModelChoice, kind: Kind) -> tuple[str, Price | None]:
        """The `provider/model` that would answer, and its price. Needs no key."""
        target = resolve(choice, kind, self.settings)
        return target.name, await asyncio.to_thread(find_price, target, self.settings)

    def offers_batches(self, choice: ModelChoice) -> bool:
        """Whether its provider has a batch API that Flowmill speaks. A look-alike server may still lack it."""
        return bool(resolve(choice, "chat", self.settings).provider.batches)

    def serves(self, connector: str, command: str) -> bool:
        """Whether the gateway answers this connector task itself, with no script."""
        from flowmill.models.commands import find_command

        return find_command(connector, command) is not None

    async def command(self, choice: ModelChoice, command: str, inputs: Values, caller: Caller) -> Any:
        """Answer a connector task that `serves` accepts, with what a script would return as `data`."""
        from flowmill.models.commands import run_command

        return await run_command(self, choice, command, inputs, caller)

    def line(self, choice: ModelChoice, kind: Kind, *, overridable: bool = True) -> Line:
        """The line that a choice leads to. Choices that lead to the same model and account share it."""
        key = _key(choice, kind, overridable)
        if line := self._chosen.get(key):
            return line

        line = self._line_to(resolve(choice, kind, self.settings, overridable=overridable), kind)
        if len(self._chosen) > 4096:
            self._chosen.clear()
        self._chosen[key] = line
        return line

    async def batch_api(self, choice: ModelChoice, model: str, caller: Caller) -> BatchApi:
        """For `provider/model`. If `choice` now leads to another provider, the operator's credential is used."""
        provider, _, model = model.partition("/")
        target = resolve(choice, "chat", self.settings)
        if target.provider.name != provider:
            target = operators_target(provider, model, self.settings)
        line = self._line_to(replace(target, model=model), "chat")
        module = await asyncio.to_thread(import_module, f"flowmill.models.batches.{target.provider.batches}")
        api: BatchApi = module.Api(line)
        await api.open(caller)
        return api

    async def close(self) -> None:
        lines, self._lines, self._chosen = self._lines, {}, {}
        for line in lines.values():
            await line.adapter.close()

    def _line_to(self, target: Target, kind: Kind) -> Line:
        if target.provider.key_variables and not target.key and target.provider.adapter.needs_key(target):
            raise no_key(target)
        if target.url:
            self.network.check(target.url)
        secrets = {self.settings.environ.get(name, "") for name in target.provider.secret_variables}
        for secret in (secrets | {target.key if target.operators_key else ""}) - self._guarded - {""}:
            self._guarded.add(secret)
            self._guard(secret)
        if (target, kind) not in self._lines:
            self._lines[target, kind] = Line(target, kind, self.settings, self.network, self.daily)
        return self._lines[target, kind]

    def _name(self, choice: ModelChoice, kind: Kind) -> str:
        return (self._chosen.get(_key(choice, kind, True)) or resolve(choice, kind, self.settings)).name


def _key(choice: ModelChoice, kind: Kind, overridable: bool) -> tuple[object, ...]:
    variables = repr(dict(choice.variables)) if choice.variables else ""
    return (kind, overridable, choice.connector, choice.model, choice.provider, choice.location, variables)
