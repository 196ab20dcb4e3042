"""Setting secrets. Nothing here gives a value back."""

import builtins

from flowmill.app.operations import Subject
from flowmill.app.views import SecretView, secret_view


class SecretOperations(Subject):
    async def list(self) -> builtins.list[SecretView]:
        self._actor.require("viewer")
        return [secret_view(secret) for secret in await self._mill.secrets.names()]

    async def set(self, name: str, value: str) -> None:
        self._actor.require("editor")
        await self._mill.secrets.set(name, value)

    async def delete(self, name: str) -> None:
        self._actor.require("editor")
        await self._mill.secrets.delete(name)
