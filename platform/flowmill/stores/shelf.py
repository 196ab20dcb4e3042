"""Small named collections of bytes by key: secrets, cached replies, notes on installed files."""

from collections.abc import Callable
from typing import Protocol

from flowmill.stores.write import Write


class Shelf(Protocol):
    async def get(self, key: str) -> bytes | None: ...

    async def items(self) -> dict[str, bytes]:
        """Everything, in order of key."""

    async def first(self, limit: int) -> list[str]:
        """The lowest keys, in order."""

    def putting(self, key: str, value: bytes, *, ranked: bool = True) -> Write[None]:
        """Replaces what the key held. A shelf that is never trimmed need not rank it, which may save a round trip."""

    def updating(self, key: str, change: Callable[[bytes | None], bytes | None]) -> Write[bytes | None]:
        """Reads and writes as one, against every process. None is no value. `change` must be pure, and may raise."""

    def deleting(self, key: str) -> Write[bool]:
        """Gives whether the key was there."""

    def trimming(self, keep: int) -> Write[None]:
        """Deletes all but the `keep` that were put last."""

    async def put(self, key: str, value: bytes) -> None:
        """`putting`, committed by itself."""
