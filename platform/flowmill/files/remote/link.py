"""What SFTP and FTP each supply: one signed-in connection, used by one thread at a time."""

import socket
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime
from typing import NamedTuple, Protocol

from flowmill.core.problem import Denied
from flowmill.files.remote.host import unreachable

GREETING_SECONDS = 20
SILENT_SECONDS = 120


class Entry(NamedTuple):
    is_folder: bool
    size: int = 0
    modified: datetime | None = None


class Link(Protocol):
    """A path is what follows the host's slash in a URL.

    The server's refusal is `FileNotFoundError` or `PermissionError`. Any other `OSError` may pass.
    """

    def stat(self, path: str) -> Entry | None: ...

    def entries(self, folder: str) -> dict[str, Entry]:
        """Files and folders by name. A link to a file counts as that file."""

    def read(self, path: str, start: int, end: int) -> bytes:
        """Fewer bytes if the file ends sooner."""

    def writing(self, path: str, like: str) -> AbstractContextManager[Callable[[bytes], object]]:
        """A new file, with the permissions of the file `like` if there is one and the protocol has them."""

    def rename(self, old: str, new: str, *, replace: bool) -> None:
        """`replace` is a wish: some servers never do so, and some always."""

    def remove(self, path: str) -> None: ...

    def make_folder(self, path: str) -> None: ...

    def ping(self) -> None: ...

    def close(self) -> None:
        """Does not wait."""


Dial = Callable[[], Link]


class Address(NamedTuple):
    root: str
    """Such as `sftp://example.com:2222`."""
    name: str
    port: int
    ips: tuple[str, ...] = ()
    """What the guard has seen. No other address is connected to."""

    def reach(self) -> socket.socket:
        for ip in self.ips:
            try:
                connected = socket.create_connection((ip, self.port), GREETING_SECONDS)
            except OSError:
                continue
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            return connected
        raise unreachable(self.root, "nothing answers there")

    def refused_sign_in(self, names: str) -> Denied:
        fix = f"check {names} in the context-variables of {self.root}"
        return Denied("storage-denied", f"{self.root} refused the sign-in", fix)
