"""SFTP, on asyncssh. Nothing of the operator's is used: no ~/.ssh, agent or Kerberos ticket."""

import asyncio
import stat
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache, partial
from threading import Lock, Thread
from typing import Any, TypeVar

import asyncssh
from asyncssh.public_key import get_default_public_key_algs

from flowmill.core.problem import FlowmillError
from flowmill.files.remote import sftp_hosts
from flowmill.files.remote.host import Given, Host, unreachable
from flowmill.files.remote.link import GREETING_SECONDS, SILENT_SECONDS, Address, Dial, Entry
from flowmill.files.remote.sftp_hosts import Trusted

VARIABLES = {"sftp": ("username", "password", "private_key", "passphrase", "host_key")}
_ALONE: dict[str, Any] = {
    "config": None,
    "known_hosts": ([], [], []),
    "x509_trusted_certs": None,
    "agent_path": None,
    "gss_host": None,
    "login_timeout": GREETING_SECONDS,
    "keepalive_interval": SILENT_SECONDS / 4,
    "encryption_algs": "^aes128-gcm@openssh.com,aes256-gcm@openssh.com",  # several times faster than its first choice
    "compression_algs": ["none", "zlib@openssh.com", "zlib"],
}
_KEY_KINDS = [kind.decode() for kind in get_default_public_key_algs()]
_PIECE = 2 * 2**20
_starting = Lock()
T = TypeVar("T")


async def dialler(address: Address, given: Given, host: Host) -> Dial:
    if "username" not in given or not given.keys() & {"password", "private_key"}:
        fix = f"give username, and password or private_key, in the context-variables of {address.root}"
        lacking = "password or private key" if "username" in given else "user"
        raise FlowmillError("bad-credentials", f"there is no {lacking} to sign in to {address.root} with", fix)
    keys = [await asyncio.to_thread(_private_key, given, address)] if "private_key" in given else None
    options = {"username": given["username"], "password": given.get("password"), "client_keys": keys}

    def look() -> str:
        """Trusting no key, the connection ends before the sign-in."""
        checker = _Checker(frozenset())
        try:
            _connect(address, checker, _KEY_KINDS, {"username": given["username"], "client_keys": None})
        except OSError as error:
            raise unreachable(address.root, str(error)[:200] or "it does not greet as an SSH server") from None
        return checker.shown[0].get_fingerprint()

    if "host_key" in given:
        trusted = sftp_hosts.as_given(given["host_key"], address)
    else:
        trusted = await sftp_hosts.first_seen(host.store, address, partial(asyncio.to_thread, look))
    return partial(_dial, address, trusted, options)


def _private_key(given: Given, address: Address) -> asyncssh.SSHKey:
    try:
        return asyncssh.import_private_key(given["private_key"].strip(), given.get("passphrase"))
    except ValueError as error:
        cause = f"the private_key of {address.root} cannot be read: {error}"
        raise FlowmillError("bad-credentials", cause, "give the key file's whole text, and its passphrase") from None


class _Checker(asyncssh.SSHClient):
    def __init__(self, fingerprints: frozenset[str]) -> None:
        self._fingerprints = fingerprints
        self.shown: list[asyncssh.SSHKey] = []
        self.accepted = False

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        self.shown.append(key)
        self.accepted = key.get_fingerprint() in self._fingerprints
        return self.accepted


def _dial(address: Address, trusted: Trusted, options: dict[str, Any]) -> "Sftp":
    """A server has a key of each kind, and a fingerprint does not tell which it is of, so each is asked for."""
    checker, kinds = _Checker(trusted.fingerprints), _KEY_KINDS
    while kinds:
        if connection := _connect(address, checker, kinds, options):
            return Sftp(connection)
        rest = [kind for kind in kinds if kind.encode() not in checker.shown[-1].sig_algorithms]
        kinds = rest if rest != kinds else []
    raise trusted.refusal(address, checker.shown[0].get_fingerprint())


def _connect(
    address: Address, checker: _Checker, kinds: list[str], options: dict[str, Any]
) -> asyncssh.SSHClientConnection | None:
    """None if the server's key was refused, or it has none left to show."""
    connected = address.reach()

    async def connect() -> asyncssh.SSHClientConnection | None:
        try:
            return await asyncssh.connect(
                sock=connected, client_factory=lambda: checker, server_host_key_algs=kinds, **_ALONE, **options
            )
        except asyncssh.PermissionDenied:
            raise address.refused_sign_in("username, and password or private_key,") from None
        except ValueError:  # its words quote the character
            cause = f"the username or password of {address.root} holds a character that SSH does not allow"
            raise FlowmillError("bad-credentials", cause, "copy it again, without the end of its line") from None
        except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed, asyncssh.ConnectionLost, ConnectionError):
            if not checker.shown or checker.accepted:
                raise
            return None

    return _wait(connect)


class Sftp:
    """A `Link`. Paths start at the server's root, or after `~/` at the user's folder."""

    def __init__(self, connection: asyncssh.SSHClientConnection) -> None:
        self._connection = connection
        try:
            self._client = _wait(lambda: connection.start_sftp_client(path_errors="surrogateescape"))
        except OSError:
            self.close()
            raise

    def stat(self, path: str) -> Entry | None:
        try:
            return _entry(_wait(lambda: self._client.stat(_full(path))))
        except FileNotFoundError:
            return None

    def entries(self, folder: str) -> dict[str, Entry]:
        found = {}
        for each in _wait(lambda: self._client.readdir(_full(folder)), seconds=None):
            name, entry = str(each.filename), _entry(each.attrs)
            if each.attrs.type == asyncssh.FILEXFER_TYPE_SYMLINK:
                with suppress(PermissionError):
                    entry = self.stat(folder + name)
                entry = None if entry and entry.is_folder else entry  # it may lead back up
            if entry:
                found[name] = entry
        return found

    def read(self, path: str, start: int, end: int) -> bytes:
        with self._opened(path, "rb") as file:
            pieces = []
            while start < end and (piece := _wait(partial(file.read, min(_PIECE, end - start), start))):
                pieces.append(piece)
                start += len(piece)
        return b"".join(pieces)

    @contextmanager
    def writing(self, path: str, like: str) -> Iterator[Callable[[bytes], object]]:
        with self._opened(path, "wb") as file:
            with suppress(FileNotFoundError, PermissionError):
                if mode := _wait(lambda: self._client.stat(_full(like))).permissions:
                    _wait(lambda: file.chmod(stat.S_IMODE(mode)))
            yield lambda data: _wait(lambda: file.write(data))
            with suppress(_Unsupported):
                _wait(file.fsync)

    def rename(self, old: str, new: str, *, replace: bool) -> None:
        if replace:
            with suppress(_Unsupported):
                _wait(lambda: self._client.posix_rename(_full(old), _full(new)))
                return
        _wait(lambda: self._client.rename(_full(old), _full(new)))

    def remove(self, path: str) -> None:
        _wait(lambda: self._client.remove(_full(path)))

    def make_folder(self, path: str) -> None:
        _wait(lambda: self._client.mkdir(_full(path)))

    def ping(self) -> None:
        _wait(lambda: self._client.realpath("."), GREETING_SECONDS)

    def close(self) -> None:
        _loop().call_soon_threadsafe(self._connection.close)

    @contextmanager
    def _opened(self, path: str, mode: str) -> Iterator[Any]:
        file = _wait(lambda: self._client.open(_full(path), mode))
        yield file  # after a failure, the whole connection is closed
        _wait(file.close)


def _full(path: str) -> str:
    return f".{path[1:]}" if f"{path}/".startswith("~/") else f"/{path.lstrip('/')}"


def _entry(attributes: asyncssh.SFTPAttrs) -> Entry | None:
    if attributes.type == asyncssh.FILEXFER_TYPE_DIRECTORY:
        return Entry(is_folder=True)
    if attributes.type in (asyncssh.FILEXFER_TYPE_REGULAR, asyncssh.FILEXFER_TYPE_UNKNOWN):
        modified = None if attributes.mtime is None else datetime.fromtimestamp(attributes.mtime, UTC)
        return Entry(False, attributes.size or 0, modified)
    return None


class _Unsupported(PermissionError):
    pass


def _loop() -> asyncio.AbstractEventLoop:
    """A loop of its own, so that any thread may wait for it and the ciphers hold up no run."""
    with _starting:  # `cache` alone would give each of the threads that come first another loop
        return _started_loop()


@cache
def _started_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="flowmill-sftp", daemon=True).start()
    return loop


def _wait(call: Callable[[], Awaitable[T]], seconds: float | None = SILENT_SECONDS) -> T:
    async def run() -> T:
        async with asyncio.timeout(seconds):
            return await call()

    try:
        return asyncio.run_coroutine_threadsafe(run(), _loop()).result()
    except (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath):
        raise FileNotFoundError from None
    except asyncssh.SFTPOpUnsupported as error:
        raise _Unsupported(error.reason) from None
    except (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection) as error:
        raise ConnectionError(error.reason) from None
    except asyncssh.SFTPError as error:
        raise PermissionError(error.reason) from None
    except asyncssh.Error as error:
        raise ConnectionError(error.reason) from None
