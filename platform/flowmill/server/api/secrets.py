"""Routes for secrets. None gives a value back."""

from pydantic import Field

from flowmill.app.secret_uses import SecretUse
from flowmill.app.views import SecretView
from flowmill.server.api.routing import Fields, subject
from flowmill.server.protocol import Ops

router = subject("secrets")


class Secret(Fields):
    value: str = Field(repr=False)


@router.get("/secrets")
async def list_secrets(ops: Ops) -> list[SecretView]:
    """Their names, never their values."""
    return await ops.secrets.list()


@router.get("/secret-uses")
async def list_secret_uses(ops: Ops) -> list[SecretUse]:
    """Each secret that a definition names, and whether it is missing."""
    return await ops.secrets.uses()


@router.put("/secrets/{name:path}", status_code=204)
async def set_secret(ops: Ops, name: str, body: Secret) -> None:
    """Definitions read it as `$NAME`."""
    await ops.secrets.set(name, body.value)


@router.delete("/secrets/{name:path}", status_code=204)
async def delete_secret(ops: Ops, name: str) -> None:
    await ops.secrets.delete(name)
