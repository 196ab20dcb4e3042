"""Setting secrets. Nothing here gives a value back."""

import builtins

from flowmill.access.secrets import namespace_of
from flowmill.app.audit import audited
from flowmill.app.claims import claim_namespace
from flowmill.app.operations import Subject
from flowmill.app.views import SecretView, secret_view


class SecretOperations(Subject):
    async def list(self) -> builtins.list[SecretView]:
        self._actor.require("viewer")
        return [
            secret_view(secret)
            for secret in await self._mill.secrets.names()
            if self._actor.reach_in(namespace_of(secret.name))
        ]

    @audited("secret.set", "name")
    async def set(self, name: str, value: str) -> None:
        self._actor.require("editor")
        claims = await claim_namespace(self._mill, self._actor, namespace_of(name))
        await self._mill.store.commit(self._mill.store.together(*claims, self._mill.secrets.setting(name, value)))

    @audited("secret.delete", "name")
    async def delete(self, name: str) -> None:
        self._actor.require("editor")
        self._actor.require_in(namespace_of(name))
        await self._mill.secrets.delete(name)
