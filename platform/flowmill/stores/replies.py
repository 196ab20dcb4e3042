"""The opt-in cache of model replies."""

from typing import Protocol


class ReplyStore(Protocol):
    async def get(self, key: str) -> bytes | None: ...

    async def put(self, key: str, reply: bytes) -> None:
        """Returns once the reply is committed. Replaces an earlier reply under the same key."""
