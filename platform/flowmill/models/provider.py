"""What a provider is. Each file in `providers/`, and each plugin's module, lists its own in `PROVIDERS`."""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from flowmill.core.caller import Caller
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings
from flowmill.models.values import Call, Chat

if TYPE_CHECKING:
    from flowmill.access.network import Network

Kind = Literal["chat", "embedding", "rerank"]
OnText = Callable[[str], None]
Finish = Literal["stop", "length", "refused"]


class Tokens(NamedTuple):
    """`input` includes `cached`, and `output` includes reasoning."""

    input: int = 0
    output: int = 0
    cached: int = 0


class Answer(NamedTuple):
    """A provider's reply, not yet judged. `finish` is None if the provider broke off."""

    text: str
    finish: Finish | None
    tokens: Tokens
    calls: Sequence[Call] = ()
    native: Any = None


class Vectors(NamedTuple):
    vectors: list[bytes]
    tokens: Tokens


class Scores(NamedTuple):
    """By the place of each text, how well it answers a query, from 0 to 1."""

    scores: dict[int, float]
    tokens: Tokens


class Provider(NamedTuple):
    """A service that answers for models. Its models are named `name/model`."""

    name: str
    adapter: type[Adapter]
    url: str = ""
    key_variables: tuple[str, ...] = ()
    """Where the operator's key is looked for. Empty if none is needed."""
    url_variables: tuple[str, ...] = ()
    project_variables: tuple[str, ...] = ()
    secret_variables: tuple[str, ...] = ()
    """Other secrets of the operator's that its adapter reads."""
    aliases: tuple[str, ...] = ()
    makes: tuple[str, ...] = ()
    """How the names of its own models begin."""
    chat_model: str = ""
    embedding_model: str = ""
    prices: str = ""
    """Its id in genai-prices, if that is not `name`."""
    owner: str = ""
    """Providers with the same owner share a connector's variables."""
    key_field: str = "api_key"
    """The context-variable that holds a definition's key."""
    batches: str = ""
    """The file in `batches/` that speaks its batch API."""
    rank: int = 99
    """The model `default` goes to the lowest rank that has a key."""

    def shares_keys_with(self, other: Provider) -> bool:
        return (self.owner or self.name) == (other.owner or other.name)


@dataclass(frozen=True, slots=True)
class Target:
    """One model, where it answers, and the credential for that place."""

    provider: Provider
    model: str
    url: str = field(default="", repr=False)
    key: str = field(default="", repr=False)
    project: str = ""
    location: str = ""
    operators_key: bool = False
    definitions_url: bool = False
    """If so, no credential of the operator's may be sent."""

    @property
    def name(self) -> str:
        return f"{self.provider.name}/{self.model}"


class Adapter(ABC):
    """Speaks one protocol, for one target. A method makes one attempt: retries and checks are the gateway's.

    Failures are raised as `FlowmillError`, and as `failures.Passing` if another attempt may work.
    """

    batch_texts = 96
    """Most texts in one embedding request."""
    batch_bytes = 100_000
    """Most UTF-8 bytes in one. A token is never smaller than a byte, so this bounds tokens without a tokenizer."""

    def __init__(self, target: Target, settings: Settings, network: Network) -> None:
        self.target = target
        self.settings = settings
        self.network = network

    @staticmethod
    def needs_key(target: Target) -> bool:
        """A server of one's own may want none."""
        return target.url == target.provider.url

    async def open(self, kind: Kind, caller: Caller) -> None:  # noqa: B027
        """Do the slow work that comes before the first call. No time limit applies."""

    @abstractmethod
    async def chat(self, chat: Chat, on_text: OnText | None) -> Answer:
        """Stream the reply to `on_text`, if there is one."""

    @abstractmethod
    async def embed(self, texts: Sequence[str], query: bool) -> Vectors: ...

    async def rerank(self, query: str, texts: Sequence[str]) -> Scores:
        fix = "name a reranker, such as cohere/rerank-v3.5, or hosted_vllm/NAME for a server of your own"
        raise FlowmillError("cannot-rerank", f"{self.target.provider.name} has no models that rerank", fix)

    async def list_models(self) -> list[str]:
        raise FlowmillError("unknown-command", f"{self.target.provider.name} cannot list its models")

    async def close(self) -> None:  # noqa: B027
        """Release whatever `open` took."""


def pack(vector: Sequence[float]) -> bytes:
    return struct.pack(f"<{len(vector)}f", *vector)


@cache
def providers() -> dict[str, Provider]:
    """Every provider by name and alias, in order of rank."""
    from importlib import import_module
    from importlib.metadata import entry_points
    from pkgutil import iter_modules

    package = import_module("flowmill.models.providers")
    modules = [import_module(f"{package.__name__}.{found.name}") for found in iter_modules(package.__path__)]
    modules += [plugin.load() for plugin in entry_points(group="flowmill.providers")]
    found = sorted((provider for module in modules for provider in module.PROVIDERS), key=lambda p: p.rank)
    return {name: provider for provider in found for name in (provider.name, *provider.aliases)}
