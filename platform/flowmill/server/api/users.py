"""Routes for users and tokens."""

from pydantic import Field

from flowmill.access.rights import Role
from flowmill.app.operations.users import MOST_DAYS, ActorView, IssuedToken, TokenView, UserView
from flowmill.server.api.routing import Fields, subject
from flowmill.server.protocol import Ops

router = subject("users")


class Rights(Fields):
    role: Role
    run_code: bool = False
    """May store Python connectors, which run with the server's own rights. An admin always may."""
    project: str | None = None
    """The one that their runs are billed to. Left out, it stays as it is."""
    viewable: list[str] | None = Field(None, max_length=1000)
    """Other projects whose public work they see."""


class NewToken(Fields):
    user: str | None = None
    """By default, yourself. Only an admin may name another."""
    label: str = Field("", max_length=200)
    role: Role | None = None
    """No more than this, whatever the user has."""
    workflows: list[str] | None = Field(None, min_length=1, max_length=1000)
    """All that it may do is run these, and look at and steer the runs that it started."""
    days: float | None = Field(None, gt=0, le=MOST_DAYS)
    bucket: str | None = None
    """Only for MyMagic's batch routes, on this S3 bucket or `gs://NAME`. It takes an admin to make one."""


@router.get("/me")
async def get_own_rights(ops: Ops) -> ActorView:
    """Whose token this is, and what it may do."""
    return await ops.users.me()


@router.get("/users")
async def list_users(ops: Ops) -> list[UserView]:
    return await ops.users.list()


@router.put("/users/{name:path}")
async def save_user(ops: Ops, name: str, body: Rights) -> UserView:
    """Adds the user, or changes their rights at once."""
    return await ops.users.save(name, **dict(body))


@router.delete("/users/{name:path}", status_code=204)
async def remove_user(ops: Ops, name: str) -> None:
    """With their tokens."""
    await ops.users.remove(name)


@router.get("/tokens")
async def list_tokens(ops: Ops, user: str | None = None) -> list[TokenView]:
    """Everyone's for an admin, and otherwise your own."""
    return await ops.users.tokens(user)


@router.post("/tokens")
async def issue_token(ops: Ops, body: NewToken) -> IssuedToken:
    """Its `secret` is shown only this once. It has no higher role than the token that asks, and expires no later."""
    return await ops.users.issue(**dict(body))


@router.delete("/tokens/{token_id}", status_code=204)
async def revoke_token(ops: Ops, token_id: str) -> None:
    await ops.users.revoke(token_id)
