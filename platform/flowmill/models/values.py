"""What goes into the gateway and what comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class ModelChoice:
    """A task's `connector` block."""

    connector: str = ""
    model: str = ""
    provider: str = ""
    location: str = ""
    profile: str = ""
    variables: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """That connector's resolved context-variables. A missing secret is None."""


@dataclass(slots=True)
class Chat:
    """One question to a model. Messages have a `role` and a `content`."""

    messages: list[dict[str, Any]]
    schema: dict[str, Any] | None = None
    temperature: float | None = 0
    max_tokens: int | None = None
    timeout: float | None = None
    cache: bool | None = None


@dataclass(slots=True)
class Reply:
    value: Any
    """The parsed object if there was a schema, else the text."""
    text: str
    model: str
    cached: bool = False


@dataclass(slots=True)
class Embeddings:
    model: str
    vectors: list[bytes]
    """Little-endian float32, one for each text, in order."""
