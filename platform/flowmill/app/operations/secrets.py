"""Setting secrets. Nothing here gives a value back."""

import asyncio
import builtins

from flowmill.access.secrets import namespace_of
from flowmill.app.audit import audited
from flowmill.app.claims import claim_namespace
from flowmill.app.operations import Subject
from flowmill.app.secret_uses import SecretUse, uses_of
from flowmill.app.views import SecretView, secret_view


class SecretOperations(Subject):
    async def list(self) -> builtins.list[SecretView]:
        self._actor.require("viewer")
        return [
            secret_view(secret)
            for secret in await self._mill.secrets.names()
            if self._actor.reach_in(namespace_of(secret.name))
        ]

    async def uses(self) -> builtins.list[SecretUse]:
        """Each secret that a definition names, and whether it is missing."""
        self._actor.require("viewer")
        await self._mill.refresh()
        stored = await self._mill.store.definitions.current()
        reached = [each for each in stored if self._actor.reach(each) and self._actor.reach_in(each.namespace)]
        known = {secret["name"] for secret in await self.list()}
        return await asyncio.to_thread(uses_of, reached, known, self._mill.settings.environ)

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
