"""gzip and zip."""

import io
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

from flowmill.core.problem import FlowmillError, nearest
from flowmill.files.patterns import is_clutter

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

ENDINGS = {"gzip": ".gz", "zip": ".zip", "none": ""}
BLOCK = 2**20
FREE_MEGABYTES = 256
"""What any file may unpack to. Past it, the file must stay within `MOST_TIMES` its packed size."""
MOST_TIMES = 200
MOST_MEMBERS = 100_000
_CLIMBS = re.compile(r"^(/|[A-Za-z]:/)|(^|/)\.\.(/|$)|[\x00-\x1f]")


def compression_of(name: str, given: str | None = None) -> str:
    if given is not None and given not in ENDINGS:
        raise FlowmillError("bad-value", f"{given!r} is not a compression", nearest(given, ENDINGS))
    return given or next(kind for kind, ending in ENDINGS.items() if name.lower().endswith(ending))


def bare(name: str) -> str:
    """Without .gz or .zip."""
    return name[: len(name) - len(ENDINGS[compression_of(name)])]


def inside(name: str) -> str:
    """A name from a listing or an archive, if it stays in the folder that it is joined to."""
    path = name.replace("\\", "/")
    if _CLIMBS.search(path):
        raise FlowmillError("bad-name", f"the name {name[:200]!r} leads out of its folder", "rename that file")
    return "/".join(part for part in path.split("/") if part not in ("", "."))


@contextmanager
def packed(stream: IO[bytes], compression: str | None, name: str) -> Iterator[Any]:
    """A stream that packs into `stream`. A zip gets one member, named after the file `name`."""
    if compression == "gzip":
        from gzip import GzipFile

        with GzipFile("", "wb", compresslevel=6, fileobj=stream, mtime=0) as inner:
            yield inner
    elif compression == "zip":
        with zipping(stream) as add, add(bare(name.rpartition("/")[2])) as member:
            yield member
    else:
        yield stream


@contextmanager
def zipping(stream: IO[bytes]) -> Iterator[Callable[[str], IO[bytes]]]:
    """Gives a function that opens the next member."""
    from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

    def add(name: str) -> IO[bytes]:
        member = ZipInfo(name, time.localtime()[:6])
        member.compress_type, member.external_attr = ZIP_DEFLATED, 0o644 << 16
        return archive.open(member, "w", force_zip64=True)

    with ZipFile(stream, "w") as archive:
        yield add


def members(archive: "ZipFile", name: str, size: int, *, as_named: bool = False) -> dict[str, "ZipInfo"]:
    """The files in a zip of `size` bytes, by safe names. Python reads no more of each than the zip declares.

    `as_named` is for a caller that makes no path of the names. It gets every file, by the name that it has.
    """
    entries = [entry for entry in archive.infolist() if not entry.filename.endswith(("/", "\\"))]
    if len(entries) > MOST_MEMBERS:
        raise FlowmillError("file-too-large", f"{name} holds more than {MOST_MEMBERS:,} files", "make several archives")
    check_compression(entries, name)
    _check_growth(name, size, sum(entry.file_size for entry in entries))
    found = {entry.filename if as_named else inside(entry.filename): entry for entry in entries}
    if len(found) < len(entries):
        raise FlowmillError("bad-name", f"{name} holds two files of one name", "make the archive again")
    kept = [path for path in found if path and (as_named or not any(map(is_clutter, path.split("/"))))]
    return {path: found[path] for path in kept}


def check_compression(entries: Iterable["ZipInfo"], name: str) -> None:
    """Only deflate is unpacked a piece at a time. With the others, a false size could fill the memory."""
    from zipfile import ZIP_DEFLATED, ZIP_STORED

    if any(entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for entry in entries):
        raise FlowmillError("bad-archive", f"{name} has an unusual compression", "zip it with the default settings")


class Gunzipped(io.RawIOBase):
    """Refuses a bomb as it unpacks, since gzip declares no size that can be trusted."""

    def __init__(self, stream: IO[bytes], name: str, size: Callable[[], int]) -> None:
        """`size` gives the packed size, as far as it is known."""
        from gzip import GzipFile

        self.count = 0
        self._gzip, self._name, self._size = GzipFile(fileobj=stream), name, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.count += (count := self._gzip.readinto1(buffer))
        _check_growth(self._name, self._size(), self.count)
        return count


@contextmanager
def unpacking(name: str, *others: type[Exception]) -> Iterator[None]:
    """Explains a damaged archive. `others` are the errors of formats other than gzip and zip."""
    import zlib
    from gzip import BadGzipFile
    from zipfile import BadZipFile

    # RuntimeError is for a password.
    damage: tuple[type[Exception], ...] = (BadGzipFile, BadZipFile, EOFError, zlib.error, RuntimeError, *others)
    try:
        yield
    except damage as error:
        cause = f"{name} cannot be unpacked: {str(error)[:200] or 'it is cut short'}"
        raise FlowmillError(
            "damaged-file", cause, "check that it is of this kind, whole, and has no password"
        ) from None


def _check_growth(name: str, size: int, unpacked: int) -> None:
    if unpacked > max(FREE_MEGABYTES * 2**20, MOST_TIMES * size):
        cause = f"{name} unpacks to more than {FREE_MEGABYTES} MB and more than {MOST_TIMES} times its size"
        raise FlowmillError("file-too-large", cause, "if you trust it, unpack it yourself")
