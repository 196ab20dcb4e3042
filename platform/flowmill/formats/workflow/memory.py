"""What a workflow remembers from one run to the next: the values under `keep`, and the count of its runs."""

from typing import Any

from flowmill.core.codec import Values, decode, encode
from flowmill.core.ids import new_id
from flowmill.core.problem import Problem
from flowmill.engine.attempt import Attempt
from flowmill.engine.records import Sealer
from flowmill.stores.runs import RunFilter
from flowmill.stores.store import Store
from flowmill.stores.write import Write

COUNTS = "run numbers"


class Kept:
    """The values are stored with a stamp that changes at each save and reset."""

    def __init__(self, store: Store, sealer: Sealer, name: str) -> None:
        self._store, self._shelf, self._sealer, self._name = store, store.shelf("keep"), sealer, name

    async def read(self, first: Values) -> tuple[str, Values]:
        """The stamp, and the value of each key of `first`."""
        stamp, values = self._opened(await self._shelf.get(self._name))
        return stamp, {key: values.get(key, value) for key, value in first.items()}

    async def save(self, attempt: Attempt, read: str, values: Values) -> None:
        """Unless the stamp is no longer the one `read`: an old run that is resumed must not undo a newer one."""
        stamp = f"{attempt.run.id} {attempt.walk.name}"

        async def prepare() -> Write[bytes | None]:
            new = self._sealer.seal(encode([stamp, values]))
            return self._shelf.updating(self._name, lambda old: new if self._opened(old)[0] in (read, stamp) else old)

        if self._opened(await attempt.write(["keep", values], prepare))[0] != stamp:
            cause = "`keep` was not saved: it has been saved or reset since this run read it"
            attempt.log("warning", cause)
            attempt.warn(Problem("keep-overtaken", cause))

    async def set(self, values: Values) -> None:
        await self._shelf.put(self._name, self._sealer.seal(encode([new_id(), values])))

    async def reset(self, keys: list[str] | None) -> None:
        stamp = new_id()

        def without(old: bytes | None) -> bytes:
            left = {key: value for key, value in self._opened(old)[1].items() if keys and key not in keys}
            return self._sealer.seal(encode([stamp, left]))

        await self._store.commit(self._shelf.updating(self._name, without))

    def _opened(self, data: bytes | None) -> Any:
        return decode(self._sealer.unseal(data)) if data else ("", {})


async def count_run(store: Store, attempt: Attempt) -> list[Any]:
    """The run's number among its definition's, and when the one before it started."""
    run, shelf = attempt.run, store.shelf(COUNTS)
    key = f"{run.kind} {run.name}"
    first: list[Any] = ["", 0, None, None]
    await attempt.settle()
    if await shelf.get(key) is None:
        earlier = RunFilter(run.name, run.kind, children=True, before=run.id)
        last = await store.runs.find(earlier, 1)
        first = ["", await store.runs.count(earlier), None, last[0].started if last else None]

    def counted(old: bytes | None) -> bytes | None:
        last_id, number, _, started = decode(old) if old else first
        return old if last_id == run.id else encode([run.id, number + 1, started, run.started])

    stored = await attempt.commit(shelf.updating(key, counted))
    assert stored
    return list(decode(stored)[1:3])


async def reset_count(store: Store, kind: str, name: str) -> None:
    await store.shelf(COUNTS).put(f"{kind} {name}", encode(["", 0, None, None]))
