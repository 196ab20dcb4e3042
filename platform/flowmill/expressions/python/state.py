"""The state that expressions read, kept so that a task does not pay for copying all of it."""

from collections.abc import Iterator, Mapping
from typing import Any

from flowmill.core.codec import Values

State = Mapping[str, Any]
"""Never changed. A small one is a dict."""

SMALL = 128
"""Keys that are quicker to copy than to look past."""


class Layers(State):
    """A few newer values over many older ones, which other states share. Expressions see it only as a dict."""

    __slots__ = ("_whole", "newer", "older")

    def __init__(self, older: Values, newer: Values) -> None:
        self.older, self.newer = older, newer
        self._whole: Values | None = None

    def get(self, key: str, default: Any = None, /) -> Any:
        return self.newer[key] if key in self.newer else self.older.get(key, default)

    def __getitem__(self, key: str) -> Any:
        return self.newer[key] if key in self.newer else self.older[key]

    def __contains__(self, key: object) -> bool:
        return key in self.newer or key in self.older

    def __iter__(self) -> Iterator[str]:
        return iter(self.whole())

    def __len__(self) -> int:
        return len(self.whole())

    def whole(self) -> Values:
        if self._whole is None:
            self._whole = self.older | self.newer
        return self._whole


def whole(value: Any) -> Any:
    """A state as a dict, and anything else as it is."""
    return value.whole() if type(value) is Layers else value


def updated(state: State, values: Values, *, shared: bool = False) -> State:
    """`shared` says that many are made from this `state`, so that they had better not each fold its layers."""
    if type(state) is dict:
        return {**state, **values} if len(state) < SMALL else Layers(state, values)
    assert type(state) is Layers
    # Folding at the square root balances its cost against that of copying the newer values.
    if len(state.newer) ** 2 > len(state.older) * (1 if shared else 4):
        return Layers(state.whole(), values)
    return Layers(state.older, {**state.newer, **values})
