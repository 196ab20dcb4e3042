"""Which of this machine's files a template or a project may bring into the store."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from flowmill.core.problem import FlowmillError, NotFound, Position, TooLarge, nearest

MANIFESTS = ("_install.yml", "_install.yaml")
YAML_SUFFIXES = (".yml", ".yaml")

MAX_READ_MEGABYTES = 250
GALLERY_REACH = 4
"""Levels from a template's folder up to the top of its gallery, at most."""


def manifest_in(folder: Path) -> Path | None:
    return next((folder / name for name in MANIFESTS if os.path.isfile(folder / name)), None)


def real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


@dataclass(slots=True)
class Tally:
    characters: int = 0


@dataclass(frozen=True, slots=True)
class Root:
    """The bounds of one reading. Paths are judged by where they really lead; dot-files are never in bounds."""

    folder: Path
    """A real path. Any file under it may be named."""
    reach: int = 0
    """Levels above `folder` in which neighbours lie. Of those, only what is Flowmill's may be named: a YAML file
    that a manifest lists, what that file names beside itself, and the files of other templates."""
    state: Path | None = None
    """Flowmill's home, which is out of bounds."""
    shown_from: Path | None = None
    """Files under this folder go by their relative path in messages."""
    on_use: Callable[[Path], None] | None = None
    """Told of each path that is named, before it is looked at."""
    tally: Tally = field(default_factory=Tally)

    def shown(self, path: Path) -> str:
        near = self.shown_from and path.is_relative_to(self.shown_from)
        return os.path.relpath(path, self.shown_from) if near else str(path)

    def find(self, name: str, named_in: Path, at: Position, *, listed: bool = False) -> Path:
        """The real place of the file that `named_in` calls `name`. `listed` says that a manifest lists it."""
        relative = name.replace("\\", "/")
        if os.path.isabs(relative) or "\0" in relative:
            cause = f"{name!r:.200} is not a relative path"
            raise FlowmillError("path-out-of-bounds", cause, f"give the path from {named_in.name}", at)
        if self.on_use:
            self.on_use(named_in.parent / relative)
        path = real(named_in.parent / relative)
        if not self._holds(path, named_in, listed):
            cause = f"{name!r:.200} leads outside {self.folder}, or to a hidden file"
            fix = "copy the file into that folder, under a name that does not start with a dot"
            raise FlowmillError("path-out-of-bounds", cause, fix, at)
        if not os.path.isfile(path):
            near = [os.path.join(os.path.dirname(relative), other) for other in _names_in(path.parent)]
            fix = nearest(relative, near, f"give its path from {named_in.name}, or remove the entry")
            raise NotFound("file-not-found", f"there is no file {name!r:.200}", fix, at)
        return path

    def read(self, path: Path, megabytes: int) -> str:
        """A data file or script that `find` gave. All are held at once, and one may be named any number of times."""
        from flowmill.formats.yaml import read_text

        most = MAX_READ_MEGABYTES * 2**20
        text = read_text(path, megabytes) if self.tally.characters <= most else ""
        self.tally.characters += len(text)
        if self.tally.characters <= most:
            return text
        cause = f"with this, the files that are named add up to over {MAX_READ_MEGABYTES} MB"
        raise TooLarge("file-too-large", cause, "load so much data with a workflow", Position(self.shown(path)))

    def _holds(self, path: Path, named_in: Path, listed: bool) -> bool:
        top = (self.folder, *self.folder.parents)[: self.reach + 1][-1]
        if not path.is_relative_to(top) or self._is_state(path):
            return False
        shared = os.path.commonpath([path, self.folder])
        if any(part.startswith(".") for part in path.relative_to(shared).parts):
            return False
        return (
            path.is_relative_to(self.folder)
            or (listed and path.suffix in YAML_SUFFIXES)
            or path.is_relative_to(named_in.parent)
            or any(manifest_in(folder) for folder in path.parents if folder.is_relative_to(top))
        )

    def _is_state(self, path: Path) -> bool:
        return bool(self.state and path.is_relative_to(self.state) and not self.folder.is_relative_to(self.state))


def _names_in(folder: Path) -> list[str]:
    try:
        return [name for name in os.listdir(folder)[:200] if not name.startswith(".")]
    except OSError:
        return []
