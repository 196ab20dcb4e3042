"""Which of this machine's files a definition may read."""

import os
from pathlib import Path

from flowmill.core.caller import Caller
from flowmill.core.problem import FlowmillError
from flowmill.core.run import run_folder
from flowmill.core.settings import Settings

UPLOADS = "uploads"
NAMESPACE_FILES = "_files"
"""In the project. It holds a folder for each namespace of flows that has files."""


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
        folder = caller.folder()
    except FlowmillError:  # not called from a run
        return None
    return file_inside(folder.resolve(), path) or _upload(path, folder.with_name(UPLOADS).resolve())


def _upload(path: str, uploads: Path) -> Path | None:
    return file_inside(uploads, path) if os.path.isabs(path) else None


def project_file(path: str, settings: Settings) -> Path | None:
    found = file_inside(settings.project.resolve(), path) if settings.project else None
    return found if found and in_project(found, settings) else None


def in_project(place: Path, settings: Settings) -> bool:
    """Whether a real place is in the project, and is neither under a dot-name nor part of Flowmill's state."""
    if settings.project is None:
        return False
    project, home = settings.project.resolve(), settings.home.resolve()
    if not place.is_relative_to(project) or any(part.startswith(".") for part in place.relative_to(project).parts):
        return False
    return not (home.is_relative_to(project) and place.is_relative_to(home))


def file_inside(folder: Path, path: str) -> Path | None:
    """The real place of `path`, if that is a file in `folder`, which must be a real place itself."""
    try:
        found = Path(os.path.realpath(folder / path, strict=True))
    except (OSError, ValueError):
        return None
    return found if found.is_relative_to(folder) and found.is_file() else None
