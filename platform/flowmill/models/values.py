"""What goes into the gateway and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

from flowmill.core.ids import new_id
from flowmill.core.jsontext import to_json
from flowmill.models.media import Media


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
    """One question to a model. Messages have a `role` and a `content`.

    With `tools`, an assistant's message may also have the `calls`, `model` and `native` of its `Reply`, and one with
    the role `tool` follows for each call, with its `id` and `name`. `media` go with the message that says `has_media`.
    """

    messages: list[dict[str, Any]]
    schema: dict[str, Any] | None = None
    temperature: float | None = 0
    max_tokens: int | None = None
    timeout: float | None = None
    cache: bool | None = None
    tools: Sequence[dict[str, Any]] = ()
    """Each has a `name`, a `description`, and the JSON Schema of its `parameters`."""
    may_call: bool = True
    media: Sequence[Media] = ()
    attempts: int | None = None
    """In place of `model-attempts`."""

    @property
    def is_open(self) -> bool:
        """Whether the reply may be calls."""
        return self.may_call and bool(self.tools)


class Call(TypedDict):
    id: str
    name: str
    arguments: str
    """As the model wrote them, which should be a JSON object."""


MALFORMED = "malformed_call"
"""The name of a call that its provider could not read, and did not pass on."""


def new_call(id: str | None, name: str, arguments: Any) -> Call:
    text = arguments if isinstance(arguments, str) else to_json(arguments or {}).decode()
    return Call(id=id or f"call_{new_id()}", name=name, arguments=text.strip() or "{}")


@dataclass(slots=True)
class Reply:
    value: Any
    """The parsed object if there was a schema, else the text."""
    text: str
    model: str
    cached: bool = False
    calls: Sequence[Call] = ()
    """If there are any, there is no value yet."""
    native: Any = None
    """A plain value that this model wants back with its calls."""


@dataclass(slots=True)
class Embeddings:
    model: str
    vectors: list[bytes]
    """Little-endian float32, one for each text, in order."""
