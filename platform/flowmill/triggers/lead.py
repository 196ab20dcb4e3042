"""Which of the processes that share a home fires its schedules: the one that holds a lock on a file."""

import fcntl
from typing import BinaryIO

from flowmill.core.settings import Settings


class Lead:
    """The kernel drops the lock when its holder dies, and another process then takes it.

    In a cluster there is no lock, since only the server that Temporal has picked goes about these duties.
    """

    def __init__(self, settings: Settings, duty: str = "scheduler") -> None:
        self._is_appointed = bool(settings.temporal)
        self._path = settings.home / f"{duty}.lock"
        self._held: BinaryIO | None = None

    def take(self) -> bool:
        if self._is_appointed:
            return True
        self._held = self._held or self._locked(fcntl.LOCK_EX)
        return self._held is not None

    def give_up(self) -> None:
        if self._held:
            self._held.close()
            self._held = None

    def is_taken(self) -> bool:
        """By any process, this one included."""
        if file := self._locked(fcntl.LOCK_SH):
            file.close()
        return file is None

    def _locked(self, mode: int) -> BinaryIO | None:
        file = self._path.open("a+b")
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        return file
