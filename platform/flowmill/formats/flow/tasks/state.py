"""State: maps that a flow keeps from one execution to the next."""

from flowmill.core.codec import Values
from flowmill.core.problem import NotFound
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import Dynamic, FlowScope, FlowTask, Text, flow_task, spec
from flowmill.stores.write import Write


@spec
class StateTask(FlowTask):
    name: Text | None = None
    namespace: bool = False
    """Shared by all flows of the namespace."""
    taskrun_value: bool = True

    async def key(self, scope: FlowScope) -> list[str]:
        value = scope.names["taskrun"].get("value") if self.taskrun_value else None
        owner = [scope.namespace, "" if self.namespace else scope.flow.id]
        return [*owner, await scope.text(self.name) or "default", *(() if value is None else (str(value),))]


def _missing(key: list[str]) -> NotFound:
    return NotFound("unknown-state", f"there is no state {key[2]!r}", "set it first, or drop `errorOnMissing`")


@flow_task("core.state.Get")
@spec
class Get(StateTask):
    error_on_missing: bool = False

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        await attempt.see_own_writes()
        data = await scope.services.kv.state(key := await self.key(scope))
        if data is None and self.error_on_missing:
            raise _missing(key)
        return {"count": len(data or ()), "data": data or {}}


@flow_task("core.state.Set")
@spec
class Set(StateTask):
    data: Dynamic | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        async def prepare() -> Write[int]:
            data = await scope.mapping(self.data)
            return scope.services.kv.merging_state(await self.key(scope), data)

        return {"count": await attempt.write("state", prepare)}


@flow_task("core.state.Delete")
@spec
class Delete(StateTask):
    error_on_missing: bool = False

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        async def prepare() -> Write[bool]:
            kv, key = scope.services.kv, await self.key(scope)
            await attempt.see_own_writes()
            if self.error_on_missing and await kv.state(key) is None:
                raise _missing(key)
            return kv.deleting_state(key)

        return {"deleted": await attempt.write("state", prepare)}
