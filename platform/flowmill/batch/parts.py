"""A part is one batch at a provider: some of a job's rows, and all that is needed to collect them later."""

from dataclasses import astuple, dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

from flowmill.core.budget import Need
from flowmill.core.codec import decode, encode
from flowmill.core.ids import new_id

_DIGEST = 12
"""Bytes."""


@dataclass(slots=True)
class Part:
    token: str
    model: str
    """As `provider/model`. The job's own may have changed since."""
    schema: dict[str, Any] | None
    round: int
    """From 1. It goes up each time that rows come back unanswered."""
    restarts: int
    digests: bytes
    """Those of its rows, end to end."""
    reserved: float
    day: str = ""
    """Whose daily budget `reserved` is held in, if any."""
    file: str = ""
    at: float = 0.0
    id: str = ""
    """The provider's. Without it, the batch may or may not have been created."""
    was_missed: bool = False
    """Whether an earlier attempt stopped because the provider did not know the id."""

    @classmethod
    def decoded(cls, stored: bytes) -> "Part":
        return cls(*decode(stored))

    def encoded(self) -> bytes:
        return encode(list(astuple(self)))

    @property
    def rows(self) -> int:
        return len(self.digests) // _DIGEST

    def place_of(self, key: str) -> int | None:
        """Which of its rows a result's key names."""
        token, _, place = key.partition("-")
        return int(place) if token == self.token and place.isdecimal() and int(place) < self.rows else None

    def digest(self, place: int) -> str:
        return self.digests[place * _DIGEST : (place + 1) * _DIGEST].hex()

    def spare_number(self, place: int) -> int:
        """The same each time that the part is read, and unlike that of any other spare."""
        return -1 - (int(self.token[-10:], 16) << 20 | place)


class Spool:
    """The requests of a part that is being put together, on disk."""

    def __init__(self, folder: Path) -> None:
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        self.clear()

    def clear(self) -> None:
        self.token = new_id()
        self.digests = bytearray()
        self.rows = self.size = 0
        self.cost = self.needed = 0.0
        self.rewound().truncate()

    @property
    def next_key(self) -> str:
        return f"{self.token}-{self.rows}"

    def add(self, digest: str, request: bytes, need: Need) -> None:
        self.size += self._file.write(request)
        self.digests += bytes.fromhex(digest)
        self.rows += 1
        self.cost += need.cautious
        self.needed += need.likely

    def rewound(self) -> BinaryIO:
        self._file.seek(0)
        return self._file

    def close(self) -> None:
        self._file.close()
