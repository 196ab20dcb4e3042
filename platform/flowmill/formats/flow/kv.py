"""The KV store: typed values by namespace and key, which outlast runs and may expire."""

import re
import time
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from flowmill.access.redaction import Redactor
from flowmill.core.codec import Values, decode, encode
from flowmill.core.ids import derived_id
from flowmill.core.namespaces import check_namespace
from flowmill.core.problem import Conflict, FlowmillError, NotFound, TooLarge, nearest
from flowmill.stores.shelf import Shelf
from flowmill.stores.store import Store
from flowmill.stores.write import Steps, Write

KEY = re.compile(r"[ -~]{1,250}")
MAX_BYTES = 16 * 2**20
_TYPES = {bool: "BOOLEAN", int: "NUMBER", float: "NUMBER", str: "STRING"}
_TYPES |= {datetime: "DATETIME", date: "DATE", timedelta: "DURATION"}


class Pair(NamedTuple):
    """Times are seconds since the epoch."""

    key: str
    value: Any
    created: float
    updated: float
    expires: float | None

    @property
    def type(self) -> str:
        return _TYPES.get(type(self.value), "JSON")


class KeyValues:
    """An expired key is gone to every reader at once, and from the disk at the next `sweep`.

    Each namespace has a shelf of values and one of times, so listing keys reads no value. A value that holds a secret
    is stored encrypted.
    """

    def __init__(self, store: Store, redactor: Redactor) -> None:
        self._store, self._redactor = store, redactor
        self._expiries = store.shelf("kv-expiries")
        self._namespaces = store.shelf("kv-namespaces")
        self._states = store.shelf("flow-states")

    async def get(self, namespace: str, key: str, *, parents: Sequence[str] = ()) -> Pair | None:
        """From the first of the namespace and its `parents` that has the key."""
        for each in (namespace, *parents):
            values, times = self._shelves(each)
            if KEY.fullmatch(key) and (dates := _alive(await times.get(key))) and (data := await values.get(key)):
                return Pair(key, self._opened(data), *dates)
        return None

    async def require(self, namespace: str, key: str, *, parents: Sequence[str] = ()) -> Pair:
        if pair := await self.get(namespace, key, parents=parents):
            return pair
        fix = nearest(key, [pair.key for pair in await self.keys(namespace)], "set it first")
        raise NotFound("unknown-key", f"the namespace {namespace} has no key {key[:250]!r}", fix)

    async def namespaces(self) -> list[str]:
        """Those in which a key has been set."""
        return list(await self._namespaces.items())

    async def keys(self, namespace: str, prefix: str = "") -> list[Pair]:
        """In order of key, and without their values."""
        stored = await self._shelves(namespace)[1].items()
        return [Pair(k, None, *dates) for k, data in stored.items() if k.startswith(prefix) and (dates := _alive(data))]

    def setting(
        self, namespace: str, key: str, value: Any, *, ttl: timedelta | None = None, overwrite: bool = True
    ) -> Write[None]:
        """Without `overwrite`, the commit raises `Conflict` if the key is there."""
        if not KEY.fullmatch(key):
            raise FlowmillError("bad-key", f"{key[:60]!r} cannot be a key", "use 1 to 250 printable ASCII characters")
        if ttl is not None and ttl <= timedelta(0):
            raise FlowmillError("bad-value", "`ttl` must be more than zero", "write it as PT1H or P30D")
        data = self._sealed(value)
        values, times = self._shelves(namespace)
        now = time.time()
        expires = now + ttl.total_seconds() if ttl else None

        def stamp(old: bytes | None) -> bytes:
            if (dates := _alive(old)) and not overwrite:
                cause = f"the namespace {namespace} has the key {key!r} already"
                raise Conflict("key-exists", cause, "set `overwrite: true` to replace it")
            return encode([dates[0] if dates else now, now, expires])

        name = f"{namespace}/{key}"
        expiry = self._expiries.putting(name, encode(expires)) if expires else self._expiries.deleting(name)
        listing = self._namespaces.updating(namespace, lambda _: encode(True))
        writes = (times.updating(key, stamp), values.putting(key, data), expiry, listing)

        def steps() -> Steps[None]:
            yield self._store.together(*writes)

        return self._store.composing(steps, slow=len(data) > 2**18)

    def deleting(self, namespace: str, key: str) -> Write[bool]:
        """Gives whether the key was there."""
        return self._deleting(namespace, key, lambda alive: True)

    async def state(self, key: list[str]) -> Values | None:
        """A flow's state, which lies apart from the keys and never expires."""
        state: Values | None = self._opened(await self._states.get(derived_id(*key)))
        return state

    def merging_state(self, key: list[str], data: Values) -> Write[int]:
        """Reads and writes as one, at any depth of maps. Gives how many names the state then has."""
        write = self._states.updating(
            derived_id(*key), lambda old: self._sealed(_merged(self._opened(old) or {}, data))
        )

        def steps() -> Steps[int]:
            return len(self._opened((yield write)))

        return self._store.composing(steps)

    def deleting_state(self, key: list[str]) -> Write[bool]:
        return self._states.deleting(derived_id(*key))

    async def sweep(self) -> int:
        """Remove what has expired. Gives how many keys that was."""
        now = time.time()
        due = [name.partition("/") for name, data in (await self._expiries.items()).items() if decode(data) <= now]
        for start in range(0, len(due), 1000):
            # Each is looked at again in the transaction, since it may have been set anew.
            writes = [
                self._deleting(space, key, lambda alive: not alive) for space, _, key in due[start : start + 1000]
            ]
            await self._store.commit(self._store.together(*writes))
        return len(due)

    def _deleting(self, namespace: str, key: str, is_wanted: Callable[[bool], bool]) -> Write[bool]:
        values, times = self._shelves(namespace)

        def steps() -> Steps[bool]:
            if not KEY.fullmatch(key):
                return False
            alive = _alive((yield times.updating(key, lambda old: old))) is not None
            if is_wanted(alive):
                expiry = self._expiries.deleting(f"{namespace}/{key}")
                yield self._store.together(times.deleting(key), values.deleting(key), expiry)
            return alive

        return self._store.composing(steps)

    def _sealed(self, value: Any) -> bytes:
        if len(data := encode(value)) > MAX_BYTES:
            cause = f"a value takes at most {MAX_BYTES // 2**20} MB, and this has {len(data):,} bytes"
            raise TooLarge("value-too-large", cause, "store a file, and keep its URI")
        return self._redactor.seal(data)

    def _opened(self, data: bytes | None) -> Any:
        return data and decode(self._redactor.unseal(data))

    def _shelves(self, namespace: str) -> tuple[Shelf, Shelf]:
        check_namespace(namespace)
        return self._store.shelf(f"kv:{namespace}"), self._store.shelf(f"kv-times:{namespace}")


def _alive(data: bytes | None) -> tuple[float, float, float | None] | None:
    if data is None:
        return None
    created, updated, expires = decode(data)
    return None if expires is not None and expires <= time.time() else (created, updated, expires)


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {name: _merged(old.get(name), value) for name, value in new.items()}
