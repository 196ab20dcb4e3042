"""Users and their tokens."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING

from flowmill.client.calls import Calls, Flavour, Subject, answer, delete, endpoint, get, path, post, put

if TYPE_CHECKING:
    from flowmill.access.rights import Role
    from flowmill.app.operations.users import ActorView, IssuedToken, TokenView, UserView


class Users(Subject[Flavour]):
    @endpoint
    def me(self) -> Calls[ActorView]:
        """Whose token this is, and what it may do."""
        return answer(get(path("me")))

    @endpoint
    def list(self) -> Calls[builtins.list[UserView]]:
        return answer(get(path("users")))

    @endpoint
    def save(
        self,
        name: str,
        role: Role,
        *,
        run_code: bool = False,
        project: str | None = None,
        viewable: builtins.list[str] | None = None,
    ) -> Calls[UserView]:
        """Adds the user, or changes their rights. Projects that are left out stay as they are."""
        body = {"role": role, "run_code": run_code, "project": project, "viewable": viewable}
        return answer(put(path("users", name), body=body))

    @endpoint
    def remove(self, name: str) -> Calls[None]:
        """With their tokens."""
        return answer(delete(path("users", name)))

    @endpoint
    def tokens(self, user: str | None = None) -> Calls[builtins.list[TokenView]]:
        """By default everyone's for an admin, and otherwise one's own."""
        return answer(get(path("tokens"), {"user": user}))

    @endpoint
    def issue(
        self,
        user: str | None = None,
        *,
        label: str = "",
        role: Role | None = None,
        workflows: builtins.list[str] | None = None,
        days: float | None = None,
        bucket: str | None = None,
    ) -> Calls[IssuedToken]:
        """By default for oneself. Its `secret` is given only this once."""
        body = {"user": user, "label": label, "role": role, "workflows": workflows, "days": days, "bucket": bucket}
        return answer(post(path("tokens"), body=body))

    @endpoint
    def revoke(self, token_id: str) -> Calls[None]:
        return answer(delete(path("tokens", token_id)))
