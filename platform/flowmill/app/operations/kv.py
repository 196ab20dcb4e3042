"""The KV store of flows."""

import builtins
from typing import Any, TypedDict

from flowmill.access.roster import Reach
from flowmill.app.audit import audited
from flowmill.app.claims import claim_namespace
from flowmill.app.operations import Subject
from flowmill.app.views import iso_time
from flowmill.formats.flow.kv import Pair
from flowmill.formats.flow.kv_types import as_json, as_type


class KeyView(TypedDict):
    key: str
    created: str
    updated: str
    expires: str | None


class PairView(KeyView):
    type: str
    """STRING, NUMBER, BOOLEAN, DATETIME, DATE, DURATION or JSON."""
    value: Any
    """Times and durations are ISO 8601 text. Secrets are masked."""


class KvOperations(Subject):
    async def namespaces(self) -> builtins.list[str]:
        """Those that have had a key or have a definition, in order."""
        self._actor.require("viewer")
        await self._mill.refresh()
        defined = {each.namespace for each in await self._mill.store.definitions.current() if each.namespace}
        return sorted(filter(self._actor.reach_in, defined.union(await self._mill.services.kv.namespaces())))

    async def list(self, namespace: str, prefix: str = "") -> builtins.list[KeyView]:
        """In order of key."""
        self._actor.require("viewer")
        self._actor.require_in(namespace, Reach.CALL)
        return [_key_view(pair) for pair in await self._mill.services.kv.keys(namespace, prefix)]

    async def get(self, namespace: str, key: str) -> PairView:
        self._actor.require("viewer")
        self._actor.require_in(namespace, Reach.CALL)
        pair = await self._mill.services.kv.require(namespace, key)
        value = as_json(self._mill.secrets.redactor.masked(pair.value))
        return PairView(**_key_view(pair), type=pair.type, value=value)

    @audited("kv.set", "key", "namespace")
    async def set(self, namespace: str, key: str, value: Any, type: str | None = None, ttl: str | None = None) -> None:
        """With a `type`, text is read as that type. `ttl` is an ISO 8601 duration."""
        self._actor.require("editor")
        life = None if ttl is None else as_type(ttl, "DURATION")
        await self._mill.secrets.guard_all()
        claims = await claim_namespace(self._mill, self._actor, namespace)
        setting = self._mill.services.kv.setting(namespace, key, as_type(value, type), ttl=life)
        await self._mill.store.commit(self._mill.store.together(*claims, setting))

    @audited("kv.delete", "key", "namespace")
    async def delete(self, namespace: str, key: str) -> bool:
        """Gives whether the key was there."""
        self._actor.require("editor")
        self._actor.require_in(namespace)
        return await self._mill.store.commit(self._mill.services.kv.deleting(namespace, key))


def _key_view(pair: Pair) -> KeyView:
    expires = None if pair.expires is None else iso_time(pair.expires)
    return KeyView(key=pair.key, created=iso_time(pair.created), updated=iso_time(pair.updated), expires=expires)
