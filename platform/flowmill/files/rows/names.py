"""Headers and keys: those that differ from a wanted name only in case or spaces, and those a format forbids."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from flowmill.files.rows.row import Fault, Row

REMEMBERED = 10_000


def folded(name: str) -> str:
    return "".join(name.replace("_", " ").split()).casefold() if name.strip(" _") else name


@lru_cache(REMEMBERED)
def escaped(name: str, forbidden: str) -> str:
    """With `_x0020_` for a space and so on, as SQL/XML has it. `forbidden` matches one character."""
    return re.sub(f"{forbidden}|_(?=x[0-9A-F]{{4,6}}_)", lambda found: f"_x{ord(found[0]):04X}_", name) or "_"


@lru_cache(REMEMBERED)
def unescaped(name: str) -> str:
    return re.sub("_x((?:10|[0-9A-F])?[0-9A-F]{4})_", lambda found: chr(int(found[1], 16)), name)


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

    def row(self, value: Any, file: str, line: int, text: str = "") -> Row:
        """With its keys as they are wanted."""
        try:
            return Row(self._renamed(value), line)
        except LookupError as error:
            return Fault(f"two keys could be {error.args[0]!r}", "rename one").row(file, line, text)

    def _renamed(self, value: Any) -> Any:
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
