"""Users and their tokens. An admin manages anyone's tokens; others only their own."""

import builtins
import time
from operator import itemgetter
from typing import TypedDict

from flowmill.access.rights import ROLES, Role
from flowmill.access.users import ADMIN, Token, User
from flowmill.app.audit import audited
from flowmill.app.operations import Subject
from flowmill.app.views import iso_time
from flowmill.core.problem import FlowmillError, NotFound

MOST_DAYS = 36_500


class ActorView(TypedDict):
    user: str
    token: str
    """The token's id."""
    role: Role
    run_code: bool
    workflows: list[str] | None


class UserView(TypedDict):
    name: str
    role: Role
    run_code: bool
    project: str
    """The one that their runs are billed to."""
    viewable: list[str]
    """Other projects whose public work they see."""
    created: str


class TokenView(TypedDict):
    id: str
    user: str
    label: str
    role: Role | None
    """If set, the token has no more than this, whatever its user has."""
    workflows: list[str] | None
    bucket: str | None
    """If set, the token is only for MyMagic's batch routes, on this bucket."""
    created: str
    expires: str | None


class IssuedToken(TokenView):
    secret: str
    """Shown only this once."""


class UserOperations(Subject):
    async def me(self) -> ActorView:
        actor = self._actor
        workflows = None if actor.workflows is None else sorted(actor.workflows)
        user, token = actor.origin
        return ActorView(user=user, token=token, role=actor.role, run_code=actor.run_code, workflows=workflows)

    async def list(self) -> builtins.list[UserView]:
        self._actor.require("admin")
        return [_user_view(user) for user in await self._mill.users.all()]

    @audited("user.save", "name", "role", "run_code", "project", "viewable")
    async def save(
        self,
        name: str,
        role: Role,
        *,
        run_code: bool = False,
        project: str | None = None,
        viewable: builtins.list[str] | None = None,
    ) -> UserView:
        """Adds the user, or changes their rights. Projects that are left out stay as they are."""
        self._actor.require("admin")
        return _user_view(
            await self._mill.users.save(name, role, run_code=run_code, project=project, viewable=viewable)
        )

    @audited("user.remove", "name")
    async def remove(self, name: str) -> None:
        """With their tokens."""
        self._actor.require("admin")
        await self._mill.users.remove(name)

    async def tokens(self, user: str | None = None) -> builtins.list[TokenView]:
        """Oldest first. By default everyone's for an admin, and otherwise one's own."""
        self._actor.require("viewer" if user in (None, self._name) else "admin")
        whose = user if self._actor.has("admin") else self._name
        return [_token_view(token) for token in await self._mill.users.tokens() if whose in (None, token.user)]

    @audited("token.issue", "user", "role", "workflows", "days", "bucket", named=itemgetter("id"))
    async def issue(
        self,
        user: str | None = None,
        *,
        label: str = "",
        role: Role | None = None,
        workflows: builtins.list[str] | None = None,
        days: float | None = None,
        bucket: str | None = None,
    ) -> IssuedToken:
        """By default for oneself. It has no higher role than the token that asks, and expires no later."""
        actor, users, user = self._actor, self._mill.users, self._name if user is None else user
        actor.require((role or "viewer") if user == self._name and bucket is None else "admin")
        if bucket is not None and workflows is not None:
            raise FlowmillError("bad-value", "a token for a bucket can run no workflows", "make two tokens")
        if days is not None and not 0 < days <= MOST_DAYS:
            raise FlowmillError("bad-value", f"a token cannot last {days} days", f"give over 0, up to {MOST_DAYS:,}")
        if workflows is not None and not workflows:
            raise FlowmillError("bad-value", "the list of workflows is empty", "name some, or leave it out")
        asking = next((token for token in await users.tokens() if token.id == actor.origin.token), None)
        if asking and asking.expires:
            days = min(days or MOST_DAYS, (asking.expires - time.time()) / 86400)
        if not actor.has("admin"):
            role = role or actor.role
        elif user == ADMIN and all(each.name != ADMIN for each in await users.all()):
            await users.save(ADMIN, "admin")  # the operator and FLOWMILL_API_KEY act without a stored user
        maker = None if actor.has("admin") else actor.origin.token
        token, secret = await users.issue(
            user, label, role=role, workflows=workflows, days=days, bucket=bucket, maker=maker
        )
        return {**_token_view(token), "secret": secret}

    @audited("token.revoke", "token_id")
    async def revoke(self, token_id: str) -> None:
        """A token cannot revoke one with a higher role."""
        actor, users = self._actor, self._mill.users
        actor.require("viewer")
        if not actor.has("admin"):
            token = next((each for each in await self.tokens() if each["id"] == token_id), None)
            if token is None:
                raise NotFound("unknown-token", f"you have no token {token_id[:60]!r}", "list your tokens")
            most = (await users.get(self._name)).role
            actor.require(min(most, token["role"] or most, key=ROLES.index))
        await users.revoke(token_id)

    @property
    def _name(self) -> str:
        return self._actor.origin.user or ADMIN


def _user_view(user: User) -> UserView:
    run_code = user.run_code or user.role == "admin"
    return UserView(
        name=user.name,
        role=user.role,
        run_code=run_code,
        project=user.project,
        viewable=list(user.viewable),
        created=iso_time(user.created),
    )


def _token_view(token: Token) -> TokenView:
    return TokenView(
        id=token.id,
        user=token.user,
        label=token.label,
        role=token.role,
        workflows=token.workflows,
        bucket=token.bucket,
        created=iso_time(token.created),
        expires=None if token.expires is None else iso_time(token.expires),
    )
