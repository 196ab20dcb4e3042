"""Browsers' sessions, and links that open one once. Each stands for a token, and ends when that does."""

import os
import time

from flowmill.access.rights import Actor
from flowmill.access.users import Users, hash_of
from flowmill.core.codec import decode, encode
from flowmill.core.problem import Unauthenticated
from flowmill.stores.shelf import Shelf
from flowmill.stores.store import Store

SESSION_SECONDS = 14 * 86400
LINK_SECONDS = 3600
MOST = 10_000


class Sessions:
    def __init__(self, store: Store, users: Users) -> None:
        self._store, self._users = store, users
        self._sessions, self._links = store.shelf("sessions"), store.shelf("sign-in links")

    async def open(self, token: str) -> str:
        """Gives the session's secret."""
        (await self._users.authenticate(token)).require("viewer")
        return await self._add(self._sessions, hash_of(token), SESSION_SECONDS)

    async def link(self, token: str) -> str:
        """Gives the code for `open_by_link`."""
        return await self._add(self._links, hash_of(token), LINK_SECONDS)

    async def open_by_link(self, code: str) -> str:
        stored = await self._links.get(hash_of(code))
        is_first = await self._store.commit(self._links.deleting(hash_of(code))) if stored else False
        stored = stored if is_first else None
        return await self._add(self._sessions, _token_in(stored, "the link was used, or is too old"), SESSION_SECONDS)

    async def actor(self, secret: str) -> Actor:
        stored = await self._sessions.get(hash_of(secret))
        return await self._users.holder_of(_token_in(stored, "you are not signed in"))

    async def close(self, secret: str) -> None:
        await self._store.commit(self._sessions.deleting(hash_of(secret)))

    async def _add(self, shelf: Shelf, token_hash: str, seconds: float) -> str:
        secret = os.urandom(24).hex()
        putting = shelf.putting(hash_of(secret), encode([token_hash, time.time() + seconds]))
        await self._store.commit(self._store.together(putting, shelf.trimming(MOST)))
        return secret


def _token_in(stored: bytes | None, otherwise: str) -> str:
    token_hash, expires = decode(stored) if stored else ("", 0)
    if expires < time.time():
        raise Unauthenticated("no-session", otherwise, "sign in with a token")
    return str(token_hash)
