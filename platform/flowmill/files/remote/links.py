"""The connections to one server."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from flowmill.files.remote.link import Dial, Link


class Links:
    def __init__(self, dial: Dial) -> None:
        self.last_used = time.monotonic()
        self._dial = dial
        self._idle: list[Link] = []
        self._lock = Lock()
        self._is_closed = False

    @contextmanager
    def borrowed(self) -> Iterator[Link]:
        link = self._living() or self._dial()
        try:
            yield link
        except BaseException:
            link.close()  # it may be in the middle of a reply
            raise
        with self._lock:
            self.last_used = time.monotonic()
            if self._is_closed:
                link.close()
            else:
                self._idle.append(link)

    def close(self) -> None:
        """Work under way goes on, and closes its connection when it ends."""
        with self._lock:
            self._is_closed = True
            while self._idle:
                self._idle.pop().close()

    def _living(self) -> Link | None:
        while True:
            with self._lock:
                if not self._idle:
                    return None
                link = self._idle.pop()
            try:
                link.ping()
            except OSError:
                link.close()
            else:
                return link
