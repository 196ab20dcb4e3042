"""Which text stands for a document, and getting vectors for texts without paying twice."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from flowmill.core.caller import Caller, Progress
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.expressions.python import Expression, Names, compile_expression
from flowmill.stores.documents import EmbeddingStore, Source, Space, other_model

if TYPE_CHECKING:
    from flowmill.models import ModelChoice, Models

CHUNK = 512  # the most texts that a crash can make us pay for again

Once = Callable[[Any, Callable[[], Awaitable[list[Any]]]], Awaitable[list[Any]]]


class Embed(NamedTuple):
    """How to embed."""

    choice: "ModelChoice | None" = None
    """None for the collection's own model or, if it has none yet, the default."""
    caller: Caller | None = None
    selector: Expression | None = None
    """Takes a document's text from its value, `$`."""
    names: Names | None = None
    """What the selector sees besides `$`."""
    once: Once | None = None
    """Makes each paid call, as `Attempt.once` does."""


class NoRun:
    """What an expression sees outside a run."""

    @property
    def state(self) -> dict[str, Any]:
        return {}

    @property
    def run(self) -> dict[str, Any]:
        return {}

    def secret(self, name: str) -> None:
        return None


def text_of(value: Any, selector: Expression | None, names: Names | None = None) -> str:
    """What the selector takes from the value; the whole value if that is nothing."""
    selected = selector(value, names or NoRun()) if selector else None
    chosen = value if selected is None or selected == "" else selected
    return chosen if isinstance(chosen, str) else to_json(chosen).decode()


def text_now(source: Source) -> str:
    """The text of a document that has changed since it was embedded."""
    try:
        return text_of(source.value, compile_expression(source.selector) if source.selector else None)
    except FlowmillError:
        # The new value no longer suits the selector, and that must not fail every search of its collection.
        return text_of(source.value, None)


class Embedder:
    """One model, for one request."""

    def __init__(self, models: "Models", store: EmbeddingStore, embed: Embed, spaces: Sequence[Space]) -> None:
        from flowmill.models import ModelChoice

        self._models, self._store, self._once = models, store, embed.once
        self._choice = embed.choice or ModelChoice(model=spaces[0].model if spaces else "")
        self.caller = embed.caller or Caller()
        self.model = models.embedding_model(self._choice)

    def check(self, space: Space, vector: bytes | None = None) -> None:
        size = len(vector) // 4 if vector else None
        if space.model != self.model or size not in (None, space.size):
            raise other_model(space, self.model, size)

    async def vectors(self, texts: Sequence[str], space: Space | None) -> list[bytes]:
        """One for each text. Those that `space` already has are not asked for."""
        if space:
            self.check(space)
        known = await self._store.known(space, texts) if space else {}
        wanted = [text for text in dict.fromkeys(texts) if text not in known]
        for start in range(0, len(wanted), CHUNK):
            chunk = wanted[start : start + CHUNK]
            if len(wanted) > CHUNK and not start:
                self.caller.progress(Progress("Embedding documents", 0, len(wanted)))
            known.update(zip(chunk, await self._ask(chunk, query=False), strict=True))
            if space:
                self.check(space, known[chunk[0]])
            if len(wanted) > CHUNK:
                self.caller.progress(Progress("Embedding documents", start + len(chunk), len(wanted)))
        return [known[text] for text in texts]

    async def query(self, text: str) -> bytes:
        return (await self._ask([text], query=True))[0]

    async def _ask(self, texts: list[str], *, query: bool) -> list[bytes]:
        call = partial(self._call, texts, query)
        return await (self._once([self.model, query, texts], call) if self._once else call())

    async def _call(self, texts: list[str], query: bool) -> list[bytes]:
        return (await self._models.embed(self._choice, texts, self.caller, query=query)).vectors
