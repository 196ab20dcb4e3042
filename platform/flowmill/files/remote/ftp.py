"""FTP and FTPS, on ftplib."""

import asyncio
import ftplib
import re
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from posixpath import join

from flowmill.core.problem import Denied, FlowmillError
from flowmill.files.remote.host import Given, Host
from flowmill.files.remote.link import SILENT_SECONDS, Address, Dial, Entry

VARIABLES = {"ftp": ("username", "password"), "ftps": ("username", "password", "ca", "tls")}
IMPLICIT_PORT = 990


async def dialler(address: Address, given: Given, host: Host) -> Dial:
    if re.search("[\r\n\0]", given.get("username", "") + given.get("password", "")):
        cause = f"the username or password of {address.root} holds a line break"
        raise FlowmillError("bad-credentials", cause, "copy it again, without the end of its line")
    if given.get("tls") not in (None, "explicit", "implicit"):
        raise FlowmillError("bad-value", f"the `tls` of {address.root} is not known", "write explicit or implicit")
    context = None
    if address.root.startswith("ftps:"):
        try:
            context = await asyncio.to_thread(ssl.create_default_context, cadata=given.get("ca"))
        except (ssl.SSLError, TypeError):
            cause = f"the `ca` of {address.root} is no certificate"
            raise FlowmillError("bad-credentials", cause, "give the PEM file's whole text") from None
    return partial(Ftp, address, given, context)


class Ftp:
    """A `Link`. Paths start at the user's folder, or after a second slash at the server's root.

    ftplib opens a data connection only to the control connection's own address, whatever PASV names.
    """

    def __init__(self, address: Address, given: Given, context: ssl.SSLContext | None) -> None:
        self._address, self._context = address, context
        self._ftp = ftplib.FTP(timeout=SILENT_SECONDS)
        try:
            with _translated():
                self._sign_in(address.reach(), given)
                self._home = self._ftp.pwd()
                self._has_facts = "MLST" in (self._ask("FEAT") or "").upper()
                self._ask("OPTS UTF8 ON")
                self._ftp.voidcmd("TYPE I")
        except BaseException:
            self.close()
            raise

    def stat(self, path: str) -> Entry | None:
        full = self._full(path)
        with _translated():
            if not path:
                return Entry(is_folder=True)
            if self._has_facts and (entry := _described(self._ask(f"MLST {full}") or "")):
                return entry
            if self._ask(f"CWD {full}"):
                return Entry(is_folder=True)
            if size := re.match(r"213 (\d+)", self._ask(f"SIZE {full}") or ""):
                return Entry(False, int(size[1]), _time((self._ask(f"MDTM {full}") or "")[4:]))
        return None

    def entries(self, folder: str) -> dict[str, Entry]:
        with _translated():
            self._ftp.voidcmd(f"CWD {self._full(folder)}")  # as an argument, a name might be taken for a glob
            with self._data("MLSD" if self._has_facts else "NLST") as data, data.makefile("rb") as stream:
                lines = [line.rstrip(b"\r\n").decode(errors="surrogateescape") for line in stream]
        found = {}
        for line in lines:
            facts, _, name = line.partition(" ") if self._has_facts else ("", "", line.removeprefix("./"))
            if name.startswith(".") or re.search("(?i)type=[cp]dir;", facts):
                continue
            entry = _described(facts)
            if entry is None and name.isprintable():
                entry = self.stat(folder + name)
                if facts and entry and entry.is_folder:
                    continue  # a link, which may lead back up
            if entry:
                found[name] = entry
        return found

    def read(self, path: str, start: int, end: int) -> bytes:
        with _translated():
            with self._open(f"RETR {self._full(path)}", start) as data, data.makefile("rb") as stream:
                content = stream.read(end - start)
                if not stream.read(1):
                    _end_tls(data)
            # Where we hung up early the server complains, and the length tells whether all came.
            # Pure-FTPd does so under the code 150, with which it began.
            with suppress(ftplib.error_temp, ftplib.error_perm, ftplib.error_reply):
                self._ftp.voidresp()
        return content

    @contextmanager
    def writing(self, path: str, like: str) -> Iterator[Callable[[bytes], object]]:
        with self._data(f"STOR {self._full(path)}") as data:
            yield data.sendall

    def rename(self, old: str, new: str, *, replace: bool) -> None:
        with _translated():
            self._ftp.rename(self._full(old), self._full(new))

    def remove(self, path: str) -> None:
        with _translated():
            self._ftp.delete(self._full(path))

    def make_folder(self, path: str) -> None:
        with _translated():
            self._ftp.mkd(self._full(path))

    def ping(self) -> None:
        with _translated():
            if not self._ftp.sendcmd("NOOP").startswith("200"):
                raise ConnectionError("its replies are out of step")

    def close(self) -> None:
        self._ftp.close()

    def _sign_in(self, connected: socket.socket, given: Given) -> None:
        ftp, address = self._ftp, self._address
        is_implicit = given.get("tls", "implicit" if address.port == IMPLICIT_PORT else "") == "implicit"
        self._speak_over(self._secured(connected) if is_implicit else connected)
        ftp.getresp()
        if self._context and not is_implicit:
            if not self._ask("AUTH TLS"):
                fix = "turn TLS on there, or write ftp:// to send the password and the files in the clear"
                raise Denied("storage-denied", f"{address.root} does not offer TLS", fix)
            self._speak_over(self._secured(connected))
        try:
            ftp.login(given.get("username", ""), given.get("password", ""))
        except ftplib.error_perm:
            hint = "username and password" if self._context else "whether it wants ftps://, and username and password"
            raise address.refused_sign_in(hint) from None
        if self._context:
            ftp.voidcmd("PBSZ 0")
            ftp.voidcmd("PROT P")
        if ftp.sock:
            ftp.sock.settimeout(SILENT_SECONDS)

    def _speak_over(self, connected: socket.socket) -> None:
        if self._ftp.file:
            self._ftp.file.close()
        self._ftp.sock, self._ftp.af = connected, connected.family
        self._ftp.file = connected.makefile("r", encoding="utf-8", errors="replace")

    def _secured(self, connected: socket.socket) -> socket.socket:
        if self._context is None:
            return connected
        # Servers ask a data connection to resume the control connection's session, to know that it is ours.
        session = getattr(self._ftp.sock, "session", None)
        try:
            return self._context.wrap_socket(connected, server_hostname=self._address.name, session=session)
        except ssl.SSLCertVerificationError as error:
            cause = f"the certificate of {self._address.root} is not trusted: {error.verify_message}"
            fix = "use the name that it is for; for a private one, give its PEM text as `ca` in the context-variables"
            raise Denied("bad-certificate", cause, fix) from None

    def _open(self, command: str, start: int = 0) -> socket.socket:
        return self._secured(self._ftp.transfercmd(command, start or None))

    @contextmanager
    def _data(self, command: str) -> Iterator[socket.socket]:
        with _translated():
            data = self._open(command)
        with data:
            yield data
            _end_tls(data)
        with _translated():
            self._ftp.voidresp()

    def _ask(self, command: str) -> str | None:
        """None if it is refused."""
        try:
            return self._ftp.sendcmd(command)
        except ftplib.error_perm:
            return None

    def _full(self, path: str) -> str:
        return join(self._home, path)


def _described(text: str) -> Entry | None:
    """From the facts that MLST and MLSD give."""
    written = re.search(r"(?m)^ ?((?:[\w.]+=[^; ]*;)+)", text)
    facts = dict(re.findall(r"([\w.]+)=([^;]*);", written[1].lower() if written else ""))
    if facts.get("type") in ("dir", "cdir", "pdir"):
        return Entry(is_folder=True)
    if facts.get("type") == "file" and facts.get("size", "").isdecimal():
        return Entry(False, int(facts["size"]), _time(facts.get("modify", "")))
    return None


def _time(text: str) -> datetime | None:
    """From `20300131235959`, which may have a fraction."""
    text = text.strip()
    try:
        return datetime.fromisoformat(f"{text[:8]}T{text[8:]}Z")
    except ValueError:
        return None


def _end_tls(data: socket.socket) -> None:
    if isinstance(data, ssl.SSLSocket):
        with suppress(OSError):  # some servers just hang up; their reply says whether all came
            data.unwrap()


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except ftplib.error_perm as error:
        raise PermissionError(str(error)) from None
    except (ftplib.Error, EOFError) as error:
        raise ConnectionError(str(error) or "it hung up") from None
