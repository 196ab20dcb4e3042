"""Users and their tokens. Only a token's hash is stored."""

import os
import re
import time
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from flowmill.access.grants import Grants
from flowmill.access.rights import ENVIRONMENT, ROLES, TRIGGERS, Actor, Role
from flowmill.access.roster import Person
from flowmill.core.codec import decode, encode
from flowmill.core.ids import new_id
from flowmill.core.problem import Conflict, FlowmillError, NotFound, Unauthenticated, nearest
from flowmill.core.run import Origin
from flowmill.core.settings import Settings
from flowmill.stores.store import Store

NAME = re.compile(r"\w[\w.@+-]{0,99}")
PROJECT = re.compile(r"\w[\w.-]{0,99}")
BUCKET = re.compile(r"(?:(s3|gs)://)?([a-z0-9][a-z0-9._-]{1,220}[a-z0-9])/?")
ADMIN = "admin"
FROM_ENVIRONMENT = Actor(Origin(ADMIN, ENVIRONMENT), "admin", run_code=True)


class User(NamedTuple):
    name: str
    role: Role
    run_code: bool
    created: float
    project: str = ""
    """The one that their runs are billed to."""
    viewable: Sequence[str] = ()
    """Other projects whose public work they see."""


class Token(NamedTuple):
    id: str
    user: str
    label: str
    role: Role | None
    """If set, the token has no more than this, whatever its user has."""
    workflows: list[str] | None
    created: float
    expires: float | None
    bucket: str | None = None
    maker: str | None = None
    """The token that it was made with and goes with, so that a leaked one cannot outlive itself."""


class Users:
    """Every request reads the store, so a revoked token or a changed role counts at once, in every process."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._users = store.shelf("users")
        self._tokens = store.shelf("tokens")
        self.grants = Grants(store, self._people)
        key = settings.environ.get("FLOWMILL_API_KEY", "").strip()
        self._environment_hash = hash_of(key) if key else None

    async def authenticate(self, secret: str) -> Actor:
        return await self.holder_of(hash_of(secret))

    async def holder_of(self, hashed: str) -> Actor:
        if actor := await self._holder_if_any(hashed):
            return actor
        cause = "the token is unknown, revoked or expired" if hashed != hash_of("") else "this request has no token"
        fix = "send `Authorization: Bearer TOKEN`; on the server's machine, `flowmill users token admin` makes one"
        raise Unauthenticated("bad-token", cause, fix)

    async def actor_of(self, origin: Origin) -> Actor | None:
        """Whoever started a run with a stored token, as they stand now. None once it is revoked or has expired."""
        hashed = next((key for key, token in (await self._by_hash()).items() if token.id == origin.token), "")
        return await self._holder_if_any(hashed)

    async def first_token(self) -> str | None:
        """For a server that nobody could administer yet, makes an admin's token, and the admin if there is none."""
        roles = {user.name: user.role for user in await self.all()}
        admins = [name for name, role in roles.items() if role == "admin"]
        if self._environment_hash:
            return None
        for hashed, token in (await self._by_hash()).items():
            if token.user in admins and (actor := await self._holder_if_any(hashed)) and actor.has("admin"):
                return None
        if not admins:
            admins = [(await self.save(f"{ADMIN}-{new_id()[-6:]}" if ADMIN in roles else ADMIN, "admin")).name]
        return (await self.issue(admins[0], "first start"))[1]

    async def all(self) -> list[User]:
        return [User(*decode(stored)) for stored in (await self._users.items()).values()]

    async def get(self, name: str) -> User:
        if user := await self._find(name):
            return user
        fix = nearest(name, await self._users.items(), "`flowmill users add` makes one")
        raise NotFound("unknown-user", f"there is no user {name[:100]!r}", fix)

    async def save(
        self,
        name: str,
        role: Role,
        *,
        run_code: bool = False,
        project: str | None = None,
        viewable: Sequence[str] | None = None,
    ) -> User:
        """Adds the user, or changes their rights. An admin always has `run-code`. None leaves projects as they are."""
        old = await self._find(name)
        if not NAME.fullmatch(name) or (name in TRIGGERS and not old):
            fix = "use letters, digits and .@+-_, and not scheduler or webhook"
            raise FlowmillError("bad-user-name", f"{name[:100]!r} cannot name a user", fix)
        for each in [*filter(None, [project]), *(viewable or ())]:
            check_project(each)
        if role != "admin":
            await self._keep_an_admin(name)
        was = old or User(name, role, run_code, time.time())
        viewable = list(was.viewable if viewable is None else viewable)
        user = User(name, role, run_code, was.created, was.project if project is None else project, viewable)
        await self._store.commit(self.grants.stamped(self._users.putting(name, encode(list(user)))))
        return user

    async def remove(self, name: str) -> None:
        """With their tokens."""
        await self._keep_an_admin((await self.get(name)).name)
        theirs = [self._tokens.deleting(key) for key, token in (await self._by_hash()).items() if token.user == name]
        await self._store.commit(self.grants.stamped(self._users.deleting(name), *theirs))

    async def issue(
        self,
        user: str,
        label: str = "",
        *,
        role: Role | None = None,
        workflows: list[str] | None = None,
        days: float | None = None,
        bucket: str | None = None,
        maker: str | None = None,
    ) -> tuple[Token, str]:
        """The token, and its secret, which cannot be had again."""
        now, secret = time.time(), f"fm_{os.urandom(24).hex()}"
        expires, bucket = days and now + days * 86400, None if bucket is None else _bucket_url(bucket)
        token = Token(new_id(), (await self.get(user)).name, label, role, workflows, now, expires, bucket, maker)
        await self._tokens.put(hash_of(secret), encode(list(token)))
        return token, secret

    async def tokens(self) -> list[Token]:
        """Oldest first."""
        return sorted((await self._by_hash()).values(), key=lambda token: token.created)

    async def revoke(self, token_id: str) -> None:
        """With the tokens that depend on it."""
        tokens = await self._by_hash()
        if all(token.id != token_id for token in tokens.values()):
            fix = "`flowmill users tokens` lists them"
            raise NotFound("unknown-token", f"there is no token {token_id[:60]!r}", fix)
        gone = [token_id]
        for each in gone:  # grows as it is walked
            gone += [token.id for token in tokens.values() if token.maker == each]
        writes = [self._tokens.deleting(key) for key, token in tokens.items() if token.id in gone]
        await self._store.commit(self._store.together(*writes))

    async def _holder_if_any(self, hashed: str) -> Actor | None:
        if hashed == self._environment_hash:
            return FROM_ENVIRONMENT
        if stored := await self._tokens.get(hashed):
            token = Token(*decode(stored))
            user = await self._find(token.user)
            if user and (token.expires is None or time.time() < token.expires):
                role = min(user.role, token.role or user.role, key=ROLES.index)
                origin, roster = Origin(user.name, token.id), await self.grants.roster()
                if token.bucket:
                    return Actor(origin, role, workflows=frozenset(), bucket=token.bucket, roster=roster)
                workflows = None if token.workflows is None else frozenset(token.workflows)
                return Actor(origin, role, user.run_code or role == "admin", workflows, roster=roster)
        return None

    async def _people(self) -> dict[str, Person]:
        return {user.name: Person(user.role == "admin", user.project, (*user.viewable,)) for user in await self.all()}

    async def _find(self, name: str) -> User | None:
        stored = await self._users.get(name)
        return User(*decode(stored)) if stored else None

    async def _by_hash(self) -> dict[str, Token]:
        return {key: Token(*decode(stored)) for key, stored in (await self._tokens.items()).items()}

    async def _keep_an_admin(self, leaving: str) -> None:
        if [user.name for user in await self.all() if user.role == "admin"] == [leaving]:
            raise Conflict("last-admin", f"{leaving} is the only admin", "make another user an admin first")


def check_project(name: str) -> None:
    if not PROJECT.fullmatch(name) or name in ("caller", "owner"):
        fix = "use letters, digits and .-_, and not caller or owner"
        raise FlowmillError("bad-project", f"{name[:100]!r} cannot name a project", fix)


def _bucket_url(typed: str) -> str:
    if not (match := BUCKET.fullmatch(typed)):
        fix = "give its name alone for S3, or gs://NAME"
        raise FlowmillError("bad-value", f"{typed[:100]!r} is not a bucket's name", fix)
    return f"{match[1] or 's3'}://{match[2]}"


def hash_of(secret: str) -> str:
    # Tokens are long and random, so a slow hash would add nothing.
    return sha256(secret.encode(errors="surrogatepass")).hexdigest()
