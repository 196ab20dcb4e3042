"""Secrets. Nothing here gives a value back."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING

from flowmill.client.calls import Calls, Flavour, Subject, answer, delete, endpoint, get, path, put

if TYPE_CHECKING:
    from flowmill.app.secret_uses import SecretUse
    from flowmill.app.views import SecretView


class Secrets(Subject[Flavour]):
    @endpoint
    def list(self) -> Calls[builtins.list[SecretView]]:
        return answer(get(path("secrets")))

    @endpoint
    def uses(self) -> Calls[builtins.list[SecretUse]]:
        return answer(get(path("secret-uses")))

    @endpoint
    def set(self, name: str, value: str) -> Calls[None]:
        return answer(put(path("secrets", name), body={"value": value}))

    @endpoint
    def delete(self, name: str) -> Calls[None]:
        return answer(delete(path("secrets", name)))
