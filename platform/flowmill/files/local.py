"""Which of this machine's files a definition may read."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from flowmill.core.caller import Caller
from flowmill.core.problem import FlowmillError
from flowmill.core.run import family_folder, run_folder
from flowmill.core.settings import Settings

UPLOADS = "uploads"
NAMESPACE_FILES = "_files"
"""In the project. It holds a folder for each namespace of flows that has files."""
Stamp = tuple[int, int, int]
_IN_SOME_HOME = re.compile(r"/.*?/runs/((?:[0-9a-f]{24}|uploads/[0-9a-f]{32})/.+)", re.DOTALL)
_DRAFT = re.compile(r"\.(flowmill-\w+\.tmp|draft-[0-9a-f]{24}|[0-9a-f]{12})")


@lru_cache(64)
def real_root(folder: Path) -> Path:
    """Of a project or a home, which stays where it is while Flowmill runs."""
    return Path(os.path.realpath(folder))


def is_under(path: Path, folder: Path) -> bool:
    """As `is_relative_to`, which costs more than the rest of a small file's checks."""
    return path.parts[: len(folder.parts)] == folder.parts


def is_plainly_under(path: Path, folder: Path) -> bool:
    """With no dot-name on the way."""
    return is_under(path, folder) and not any(part.startswith(".") for part in path.parts[len(folder.parts) :])


def uploads_folder(home: Path) -> Path:
    """Beside the runs' folders. Each upload has a folder in it, under a name that cannot be guessed."""
    return run_folder(home, UPLOADS)


def readable_path(path: str, settings: Settings, caller: Caller) -> Path:
    """The real place of an upload, or of a file in the project or the run's folder, which are tried in that order.

    The project's dot-files and Flowmill's own state are not readable. The error is the same whether a file is
    missing or out of bounds, so that it tells nothing about the rest of the machine.
    """
    if found := project_file(path, settings) or run_file(path, caller):
        return found
    raise FlowmillError(
        "file-not-readable",
        f"{path[:200]!r} is not a file in the project or in this run's folder",
        "put the file in the project, under a name that does not start with a dot, and give its path from there",
    )


def run_file(path: str, caller: Caller) -> Path | None:
    """The real place of `path`, if it is a file that this run produced or was given."""
    try:
        folder = family_folder(own := caller.folder())
    except FlowmillError:  # not called from a run
        return None
    path = rehomed(path, folder.parents[1])
    return file_inside(folder.resolve(), str(own.resolve() / path)) or _upload(
        path, folder.with_name(UPLOADS).resolve()
    )


def rehomed(path: str, home: Path) -> str:
    """A run that was restored or migrated names its files as they lay in its old home."""
    if (parts := _IN_SOME_HOME.fullmatch(path)) and os.path.exists(here := run_folder(home, parts[1])):
        return str(here)
    return path


def stamp_of(file: Path | os.DirEntry[str]) -> Stamp:
    """Changes when the file does."""
    status = file.stat()
    return status.st_size, status.st_ctime_ns, status.st_ino


def stamps_in(folder: Path) -> dict[str, Stamp]:
    """By their path from the folder, all files but links and those that Flowmill is still writing."""
    found, folders = {}, [""]
    for above in folders:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(f"{folder}/{above}") as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(f"{above}{entry.name}/")
                elif entry.is_file(follow_symlinks=False) and not _DRAFT.fullmatch(entry.name):
                    with suppress(FileNotFoundError):
                        found[above + entry.name] = stamp_of(entry)
    return found


def remove_folders(folders: Iterable[Path]) -> None:
    """Also those with read-only folders in them, as some tools leave."""
    from shutil import rmtree

    for folder in folders:
        rmtree(folder, ignore_errors=True)
        for above, names, _ in os.walk(folder):
            for place in (os.path.join(above, name) for name in (".", *names)):
                if not os.path.islink(place):
                    with suppress(OSError):
                        os.chmod(place, 0o700)
        rmtree(folder, ignore_errors=True)


def _upload(path: str, uploads: Path) -> Path | None:
    return file_inside(uploads, path) if os.path.isabs(path) else None


def project_file(path: str, settings: Settings) -> Path | None:
    found = file_inside(real_root(settings.project), path) if settings.project else None
    return found if found and in_project(found, settings) else None


def in_project(place: Path, settings: Settings) -> bool:
    """Whether a real place is in the project, and is neither under a dot-name nor part of Flowmill's state."""
    if settings.project is None:
        return False
    project, home = real_root(settings.project), real_root(settings.home)
    if not is_plainly_under(place, project):
        return False
    return not (is_under(home, project) and is_under(place, home))


def file_inside(folder: Path, path: str) -> Path | None:
    """The real place of `path`, if that is a file in `folder`, which must be a real place itself."""
    try:
        found = Path(os.path.realpath(folder / path, strict=True))
    except (OSError, ValueError):
        return None
    return found if is_under(found, folder) and found.is_file() else None
