"""Keeps one caller's uploads from filling the disk."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from flowmill.access.rights import Actor
from flowmill.app.mill import Flowmill
from flowmill.core.codec import decode, encode
from flowmill.core.problem import TooLarge

HOUR = 3600
LEAST = 8192
"""What even an empty file takes, with its folder."""


@asynccontextmanager
async def within_quota(mill: Flowmill, actor: Actor, size: int, life: float) -> AsyncIterator[None]:
    """Counts an upload for the seconds of its `life`, unless the block fails. Raises if it does not fit."""
    most, hour = mill.settings.max_uploads_mb, int(time.time() // HOUR)
    # A limited token is an outsider's, who must not use up the share of the user who issued it.
    key = f"user {actor.origin.user}" if actor.workflows is None else f"token {actor.origin.token}"

    async def count(amount: int) -> None:
        def change(stored: bytes | None) -> bytes:
            earlier = decode(stored) if stored else {}
            by_hour = {each: used for each, used in earlier.items() if each + 1 + life / HOUR > hour}
            by_hour[hour] = by_hour.get(hour, 0) + amount
            if most and amount > 0 and sum(by_hour.values()) > most * 2**20:
                cause = f"with this file, your uploads would take more than {most:,} MB"
                raise TooLarge("upload-quota", cause, "wait for earlier ones to expire, or raise `max-uploads-mb`")
            return encode(by_hour)

        await mill.store.commit(mill.store.shelf("upload quotas").updating(key, change))

    await count(size := max(size, LEAST))
    try:
        yield
    except Exception:
        await count(-size)
        raise
