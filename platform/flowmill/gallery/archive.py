"""Unpacks a zip that anyone may have made."""

import re
import shutil
import stat
import zlib
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

from flowmill.core.problem import FlowmillError, TooLarge
from flowmill.files.packing import check_compression

MAX_MEGABYTES = 100
MAX_UNPACKED_MEGABYTES = 250
MAX_ENTRIES = 20_000
MAX_DEPTH = 40

_ENTRY_MARK = b"PK\x01\x02"
_ENCRYPTED = 0x1
_ABSOLUTE = re.compile(r"/|[A-Za-z]:")
_SMALLER = "leave out what the template does not need"

Parts = tuple[str, ...]


def check_size(size: int) -> None:
    if size > MAX_MEGABYTES * 2**20:
        raise TooLarge("archive-too-large", f"the archive is over the limit of {MAX_MEGABYTES} MB", _SMALLER)


def unpack(data: bytes, folder: Path) -> None:
    """Writes plain files only, all under `folder`. Limits and names are checked before anything is written."""
    check_size(len(data))
    _check_count(data.count(_ENTRY_MARK))  # before the directory is parsed, which takes seconds for a million
    try:
        with ZipFile(BytesIO(data), metadata_encoding="utf-8") as archive:  # macOS writes it without saying so
            for parts, entry in _files(archive):
                path = folder.joinpath(*parts)
                try:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with archive.open(entry) as packed, path.open("xb") as file:
                        shutil.copyfileobj(packed, file)
                except OSError as error:
                    cause = f"{'/'.join(parts)!r:.200} cannot be unpacked: {error.strerror}"
                    raise FlowmillError("bad-archive", cause, "give each file its own, short name") from None
    except UnicodeDecodeError as error:
        cause = f"the name {error.object!r:.200} in the zip is not UTF-8"
        raise FlowmillError("bad-archive", cause, "rename that file, or install the unpacked folder") from None
    except (BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OverflowError) as error:
        cause = f"this is not a zip, or it is damaged: {error!s:.200}"
        raise FlowmillError("bad-archive", cause, "zip the template's folder again") from None


def _files(archive: ZipFile) -> list[tuple[Parts, ZipInfo]]:
    files = []
    folders: set[Parts] = set()
    for entry in archive.infolist():
        parts = _parts(entry)
        is_folder = not parts or entry.filename.endswith(("/", "\\"))
        if is_folder or stat.S_ISLNK(entry.external_attr >> 16) or any(map(_is_clutter, parts)):
            continue
        if entry.flag_bits & _ENCRYPTED:
            raise FlowmillError("bad-archive", f"{'/'.join(parts)!r:.200} has a password", "zip it again without one")
        files.append((parts, entry))
        folders.update(parts[:depth] for depth in range(1, len(parts)))
        _check_count(len(files) + len(folders))
    check_compression((entry for _, entry in files), "the archive")
    if sum(entry.file_size for _, entry in files) > MAX_UNPACKED_MEGABYTES * 2**20:
        cause = f"the archive unpacks to over the limit of {MAX_UNPACKED_MEGABYTES} MB"
        raise TooLarge("archive-too-large", cause, _SMALLER)
    return files


def _parts(entry: ZipInfo) -> Parts:
    name = entry.filename.replace("\\", "/")
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    if ".." in parts or (parts and _ABSOLUTE.match(name)):
        cause = f"the archive's {name!r:.200} leads outside it"
        raise FlowmillError("path-out-of-bounds", cause, "zip the folder that holds all of the files")
    if len(parts) > MAX_DEPTH:
        raise TooLarge("archive-too-large", f"the archive's folders are over {MAX_DEPTH} deep", _SMALLER)
    return parts


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _check_count(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise TooLarge("archive-too-large", f"the archive holds over {MAX_ENTRIES:,} files and folders", _SMALLER)
