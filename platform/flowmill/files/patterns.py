"""Which names a folder or a glob takes. Names are parted by slashes."""

import re
from fnmatch import fnmatchcase
from typing import NamedTuple

ANY_DEPTH = "**"
# What Hadoop, Spark, Office and desktops leave beside data. Other names with an underscore are data.
_CLUTTER = re.compile(
    r"(\.|~\$|_SUCCESS|_(started|committed)_).*|.*_\$folder\$"
    r"|_temporary|_(common_|spark_)?metadata|_delta_log|__MACOSX|Thumbs\.db|desktop\.ini",
    re.DOTALL,
)


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text


def is_clutter(name: str) -> bool:
    return _CLUTTER.fullmatch(name) is not None


class Pattern(NamedTuple):
    folder: str
    """Where to look: empty, or with a last slash."""
    parts: tuple[str, ...] = (ANY_DEPTH,)
    """What the names below it must match."""

    @classmethod
    def of_glob(cls, glob: str) -> "Pattern":
        fixed = re.split(r"[*?]", glob, maxsplit=1)[0]
        folder = fixed[: fixed.rfind("/") + 1]
        parts: list[str] = []
        for part in glob[len(folder) :].replace("[", "[[]").split("/"):
            if part.startswith(ANY_DEPTH) and part != ANY_DEPTH:
                parts.append(ANY_DEPTH)  # people write `**.csv` for `**/*.csv`
            parts.append(part or ANY_DEPTH)
        return cls(folder, tuple(parts))

    @property
    def is_flat(self) -> bool:
        return len(self.parts) == 1 and self.parts[0] != ANY_DEPTH

    def takes(self, name: str) -> bool:
        """Whether the file of this name, counted from `folder`, is one of those meant."""
        return len(self.parts) in self._reached(name)

    def enters(self, name: str) -> bool:
        """Whether the folder of this name may hold such a file."""
        return any(place < len(self.parts) for place in self._reached(name))

    def _reached(self, name: str) -> set[int]:
        """How many parts `name` can use up. Trying all at once keeps the time linear."""
        parts, places = self.parts, {0}
        for piece in name.split("/"):
            if is_clutter(piece):
                return set()
            before, places = places, set()
            for place, part in enumerate(parts):
                if place not in before:
                    continue
                if part == ANY_DEPTH:
                    before.add(place + 1)
                    places.update((place, place + 1) if place == len(parts) - 1 else (place,))
                elif fnmatchcase(piece, part):
                    places.add(place + 1)
        return places
