"""Reaching a Qdrant server, and what to say when that fails."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from httpx import Request, Response
from qdrant_client import AsyncQdrantClient
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ResponseHandlingException, UnexpectedResponse

from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.core.settings import Settings

KEY = "QDRANT_API_KEY"
OLDEST = (1, 16)  # an older server ignores the condition on a write
TIMEOUT = 30


class NoCollection(Unavailable):
    pass


class Server:
    """Opens no connection yet."""

    def __init__(self, settings: Settings) -> None:
        url, self._key = settings.vectors, settings.environ.get(KEY, "").strip()
        wrong = FlowmillError(
            "bad-vectors-url",
            "the setting `vectors` is not the URL of a Qdrant server",
            f"write it like http://host:6333, and put any key in {KEY}",
        )
        if not re.fullmatch(r"https?://[^/?#@\s]+(/[^?#\s]*)?", url):
            raise wrong
        if not (self._key.isascii() and self._key.isprintable()):
            raise FlowmillError("bad-vectors-key", f"{KEY} has a character that no key has", "copy the key again")
        try:
            self._name = urlsplit(url).netloc
            # As a header, since the client warns of `api_key` over plain HTTP, which is usual within a cluster.
            headers = {"api-key": self._key} if self._key else {}
            self._client = AsyncQdrantClient(
                url, port=None, headers=headers, timeout=TIMEOUT, check_compatibility=False
            )
        except ValueError:
            raise wrong from None
        self._patience = settings.store_patience
        self._client.http.client.add_middleware(self._waiting_its_turn)

    async def _waiting_its_turn(self, request: Request, send: Callable[[Request], Awaitable[Response]]) -> Response:
        """A request that is over a rate limit was not carried out, so any may be sent again."""
        deadline, pause = time.monotonic() + self._patience, 0.1
        while (response := await send(request)).status_code == 429:
            asked, pause = response.headers.get("retry-after", ""), min(2 * pause, 4)
            wait = max(pause, int(asked) if re.fullmatch("[0-9]{1,9}", asked) else 0)
            if time.monotonic() + wait > deadline:
                break
            await asyncio.sleep(wait)
        return response

    @contextmanager
    def reaching(self) -> Iterator[AsyncQdrantClient]:
        try:
            yield self._client
        except UnexpectedResponse as error:
            raise self._refusal(error) from None
        except ResponseHandlingException as error:
            raise self.unusable(str(error.source) or type(error.source).__name__) from None
        except (QdrantException, ValueError, AssertionError) as error:  # too busy, or a reply that is not Qdrant's
            raise self.unusable(str(error)) from None

    async def collections(self) -> list[str]:
        """Raises unless this is a Qdrant that is new enough and takes our key."""
        try:
            with self.reaching() as client:
                version = (await client.info()).version
                names = [each.name for each in (await client.get_collections()).collections]
        except NoCollection:
            raise self.unusable("it answers 404") from None
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST:
            cause = f"the Qdrant at {self._name} is version {version:.20}, and 1.16 or later is needed"
            raise FlowmillError("index-too-old", cause, "upgrade Qdrant")
        return names

    def no_collection(self) -> NoCollection:
        cause = f"a collection on the Qdrant at {self._name} was deleted during the search"
        return NoCollection("index-unavailable", cause, "search again, which rebuilds it")

    async def close(self) -> None:
        await self._client.close()

    def _refusal(self, error: UnexpectedResponse) -> Unavailable:
        if error.status_code == 404:
            return self.no_collection()
        if error.status_code in (401, 403):
            cause = f"the Qdrant at {self._name} {'refused the key' if self._key else 'needs a key'}"
            return Unavailable("index-key-refused", cause, f"set {KEY} to one that may create and write collections")
        return self.unusable(f"it answers {error.status_code} {error.content.decode(errors='replace')}")

    def unusable(self, reason: str) -> Unavailable:
        reason = " ".join((reason.replace(self._key, "***") if self._key else reason).split())
        fix = "check that Qdrant is running, and that the setting `vectors` names its HTTP port"
        return Unavailable("index-unavailable", f"the Qdrant at {self._name} cannot be used: {reason[:200]}", fix)
