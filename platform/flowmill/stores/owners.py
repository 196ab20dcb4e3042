"""Which processes are alive. Each holds a lock on a file of its own, which the kernel drops when it dies."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from flowmill.core.ids import new_id


class Owners:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock: int | None = None
        self.me = new_id()

    def enlist(self) -> str:
        """This process's name, safe to store from now on: others will see it as alive."""
        while self._lock is None:
            self._folder.mkdir(exist_ok=True)
            for name in os.listdir(self._folder):  # nobody asks after one that died with no run unfinished
                with suppress(OSError):
                    self.is_live_other(name)
            lock = os.open(self._folder / self.me, os.O_CREAT | os.O_RDWR, 0o600)
            fcntl.flock(lock, fcntl.LOCK_EX)
            if os.fstat(lock).st_nlink:
                self._lock = lock
            else:  # another process came by before it was locked
                os.close(lock)
        return self.me

    def is_live_other(self, owner: str) -> bool:
        """The file of a dead one is removed."""
        if owner == self.me:
            return False
        try:
            with open(self._folder / owner) as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                os.unlink(file.name)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def leave(self) -> None:
        if self._lock is not None:
            (self._folder / self.me).unlink(missing_ok=True)
            os.close(self._lock)
            self._lock = None
