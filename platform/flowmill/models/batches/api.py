"""What a provider's batch API is."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from enum import Enum
from typing import Any, BinaryIO, NamedTuple

from flowmill.core.caller import Caller
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.models.failures import Passing, refusal, unreachable, unreadable
from flowmill.models.line import Line
from flowmill.models.provider import Answer
from flowmill.models.refusals import fields_named
from flowmill.models.values import Chat

Outcome = Answer | FlowmillError
"""Of one request. A `Passing` failure cost nothing, and the request may be sent again."""


class Remote(NamedTuple):
    """A batch, as its provider describes it."""

    id: str
    ended: bool
    done: int = 0
    cut_short: bool = False
    """It expired or was cancelled, so requests may have no result."""
    files: tuple[str, ...] = ()
    """Those that hold its results."""
    failure: FlowmillError | None = None
    """Why it was refused as a whole."""


class Intent(NamedTuple):
    """A batch that may or may not have been created."""

    token: str
    """Ours. Each of its keys begins with this."""
    requests: int
    at: float


class Unsure(Enum):
    UNSURE = "a batch that may be the one has to end first"


CLOCKS_DIFFER = 3600.0
"""Seconds by which ours may be ahead of the provider's."""
TRANSFER_SECONDS = 600.0
"""The least time limit. A `model-timeout` that suits one prompt would never let a large batch's results through."""


class BatchApi(ABC):
    """A method makes one attempt, and is called inside `calling`. No SDK retries: a create is not idempotent."""

    most_requests = 50_000
    most_bytes = 190_000_000

    def __init__(self, line: Line) -> None:
        self.line = line
        self.target = line.target
        self._refused: set[str] = set()

    @abstractmethod
    async def open(self, caller: Caller) -> None: ...

    @asynccontextmanager
    async def calling(self) -> AsyncIterator[None]:
        """Sets the time limit, and turns every failure into a `FlowmillError`."""
        try:
            async with asyncio.timeout(max(self.line.adapter.settings.model_timeout, TRANSFER_SECONDS)):
                yield
        except TimeoutError as error:
            raise unreachable(self.target, error) from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise unreadable(self.target) from error

    async def is_served(self) -> bool:
        """Whether the API is there, which a server that only looks like the provider's has to be asked."""
        if self.target.url == self.target.provider.url:
            return True
        try:
            async with self.calling():
                await self.list_one()
        except FlowmillError as error:
            return error.code not in ("model-not-found", "model-refused", "bad-reply")
        return True

    @abstractmethod
    async def list_one(self) -> None: ...

    def request(self, key: str, chat: Chat) -> dict[str, Any]:
        """One line of a batch, without what the model has refused."""
        self.line.refusals.note(chat, self._refused)
        return self.line_for(key, self.line.refusals.without(chat))

    @abstractmethod
    def line_for(self, key: str, chat: Chat) -> dict[str, Any]: ...

    def refused(self, status: int, body: Any) -> FlowmillError:
        """A request's outcome. One that was refused for something it can do without is to be sent again."""
        error = refusal(self.target, status, to_json(body).decode())
        self._refused |= (fields := fields_named(error))
        return unanswered(error.problem.cause) if fields else error

    async def upload(self, token: str, requests: BinaryIO) -> str:
        """Gives the file's name, if the API takes files. Costs nothing."""
        return ""

    async def delete(self, file: str) -> None:  # noqa: B027
        """Undoes `upload`."""

    @abstractmethod
    async def create(self, token: str, file: str, requests: BinaryIO) -> str:
        """Gives the batch's id."""

    @abstractmethod
    async def find(self, intent: Intent, others: Collection[str]) -> str | Unsure | None:
        """The id of the batch, if it was created. It is none of `others`."""

    @abstractmethod
    async def look(self, batch: str) -> Remote: ...

    @abstractmethod
    async def download(self, remote: Remote, into: BinaryIO) -> None:
        """An ended batch's results, as JSON Lines in any order."""

    @abstractmethod
    def result(self, line: dict[str, Any]) -> tuple[str, Outcome]:
        """With its key."""

    @abstractmethod
    async def cancel(self, batch: str) -> None: ...


def unanswered(why: str) -> Passing:
    return Passing("batch-unanswered", f"the provider's batch did not answer it ({why})", "resume the run")
