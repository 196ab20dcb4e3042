"""Headers and keys that differ from a wanted name only in case or spaces."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

REMEMBERED = 10_000


def folded(name: str) -> str:
    return "".join(name.replace("_", " ").split()).casefold() if name.strip(" _") else name


class Names:
    def __init__(self, wanted: frozenset[str]) -> None:
        self.wanted = wanted
        self._by_fold: dict[str, list[str]] = {}
        for name in sorted(wanted):
            self._by_fold.setdefault(folded(name), []).append(name)
        self._settled: set[str] = set()
        """Keys known to keep their name."""

    def matches(self, names: Iterable[str]) -> int:
        return len({folded(name) for name in names} & self._by_fold.keys())

    def meant(self, names: list[str]) -> list[str]:
        """Each as it is wanted. One that is spelled as wanted keeps that name for itself."""
        present = set(names)
        return [name if (other := self._other(name)) in present else other for name in names]

    def doubled(self, names: list[str]) -> str | None:
        """A wanted name that is there twice."""
        return next((name for name, count in Counter(names).items() if count > 1 and name in self.wanted), None)

    def renamed(self, value: Any) -> Any:
        """Raises LookupError, with the wanted name, if two keys could be it."""
        if not self.wanted or type(value) is not dict or self._settled.issuperset(value):
            return value
        keys = list(value)
        if len(self._settled) < REMEMBERED:
            self._settled.update(key for key in keys if self._other(key) == key)
        renamed = dict(zip(meant := self.meant(keys), value.values(), strict=True))
        if len(renamed) < len(value):
            raise LookupError(self.doubled(meant))
        return renamed

    def _other(self, name: str) -> str:
        return name if name in self.wanted else self._by_fold.get(folded(name), [name])[0]
