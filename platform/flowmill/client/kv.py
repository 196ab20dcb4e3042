"""The KV store of flows."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING, Any

from flowmill.client.calls import Calls, Flavour, Subject, answer, delete, endpoint, get, path, put

if TYPE_CHECKING:
    from flowmill.app.operations.kv import KeyView, PairView


class Kv(Subject[Flavour]):
    @endpoint
    def namespaces(self) -> Calls[builtins.list[str]]:
        return answer(get(path("kv")))

    @endpoint
    def list(self, namespace: str, prefix: str = "") -> Calls[builtins.list[KeyView]]:
        return answer(get(path("kv", namespace), query={"prefix": prefix}))

    @endpoint
    def get(self, namespace: str, key: str) -> Calls[PairView]:
        return answer(get(path("kv", namespace, key)))

    @endpoint
    def set(self, namespace: str, key: str, value: Any, type: str | None = None, ttl: str | None = None) -> Calls[None]:
        """With a `type`, text is read as that type. `ttl` is an ISO 8601 duration."""
        return answer(put(path("kv", namespace, key), body={"value": value, "type": type, "ttl": ttl}))

    @endpoint
    def delete(self, namespace: str, key: str) -> Calls[bool]:
        """Gives whether the key was there."""
        return answer(delete(path("kv", namespace, key)))
