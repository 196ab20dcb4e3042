"""Reading and changing the KV store."""

from datetime import timedelta
from typing import Any

from flowmill.core.codec import Values
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import (
    Context,
    Duration,
    Dynamic,
    FlowScope,
    FlowTask,
    Text,
    flow_task,
    spec,
    template_function,
)
from flowmill.formats.flow.kv import Pair
from flowmill.formats.flow.kv_types import KvType, as_type
from flowmill.stores.write import Write


async def _find(context: Context, namespace: str, key: str, required: bool) -> Pair | None:
    """A namespace that is named is read alone. The flow's own inherits."""
    if context.attempt:
        await context.attempt.see_own_writes()
    await context.services.teams.require_namespace(namespace, context.namespace)
    find = context.services.kv.require if required else context.services.kv.get
    parents = [] if namespace else (await context.services.teams.roster()).around(context.namespace)[1:]
    return await find(namespace or context.namespace, key, parents=parents)


@template_function("kv")
async def kv(context: Context, key: Any, namespace: Any = None, errorOnMissing: Any = False) -> Any:
    pair = await _find(context, str(namespace or ""), str(key), errorOnMissing in (True, "true"))
    return pair and pair.value


@spec
class KvTask(FlowTask):
    namespace: Text | None = None

    async def place(self, scope: FlowScope) -> str:
        namespace = await scope.text(self.namespace) or scope.namespace
        await scope.services.teams.require_namespace(namespace, scope.namespace)
        return namespace


@flow_task("core.kv.Set")
@spec
class Set(KvTask):
    inert = (*KvTask.inert, "kvDescription")

    key: Text
    value: Dynamic
    overwrite: bool = True
    ttl: Duration | None = None
    kv_type: KvType | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> None:
        namespace, key = await self.place(scope), await scope.text(self.key)

        async def prepare() -> Write[None]:
            value, seconds = as_type(await scope.value(self.value), self.kv_type), await scope.seconds(self.ttl)
            ttl = None if seconds is None else timedelta(seconds=min(seconds, 10**10))
            return scope.services.kv.setting(namespace, key, value, ttl=ttl, overwrite=self.overwrite)

        # The value and even the key may be read from what the write changes, so a resumed task asks by neither.
        await attempt.write("kv", prepare)


@flow_task("core.kv.Get")
@spec
class Get(KvTask):
    key: Text
    error_on_missing: bool = False

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        pair = await _find(scope, await scope.text(self.namespace), await scope.text(self.key), self.error_on_missing)
        return {"value": pair and pair.value}


@flow_task("core.kv.GetKeys")
@spec
class GetKeys(KvTask):
    prefix: Text | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        await attempt.see_own_writes()
        pairs = await scope.services.kv.keys(await self.place(scope), await scope.text(self.prefix))
        return {"keys": [pair.key for pair in pairs]}


@flow_task("core.kv.Delete")
@spec
class Delete(KvTask):
    key: Text
    error_on_missing: bool = False

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        namespace, key = await self.place(scope), await scope.text(self.key)

        async def prepare() -> Write[bool]:
            if self.error_on_missing:
                await _find(scope, namespace, key, required=True)
            return scope.services.kv.deleting(namespace, key)

        return {"deleted": await attempt.write("kv", prepare)}
