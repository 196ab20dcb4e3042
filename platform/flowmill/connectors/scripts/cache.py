"""Carries part of a working folder from one run to the next."""

import tarfile
import time
from pathlib import Path
from typing import NamedTuple

from flowmill.connectors.scripts.folder import Folder
from flowmill.core.ids import derived_id, new_id
from flowmill.core.problem import Unavailable


class FolderCache(NamedTuple):
    """Its methods block."""

    archive: Path
    folder: Folder
    globs: list[str]

    def restore(self, ttl: float | None) -> str:
        """Fill the empty folder, and give a mark for `save`. An archive that is old or damaged counts as none."""
        try:
            if ttl is None or time.time() - self.archive.stat().st_mtime < ttl:
                with tarfile.open(self.archive) as tar:
                    # Not "data", which refuses the links that a virtual environment has to its interpreter.
                    tar.extractall(self.folder.path, filter="tar")
                return self._mark(self.folder.names(self.globs))
        except (OSError, tarfile.TarError):
            self.folder.create(empty=True)
        return ""

    def save(self, mark: str) -> None:
        """Only if something changed, so that a cache in constant use still grows old."""
        names = self.folder.names(self.globs)
        if self._mark(names) == mark:
            return
        draft = self.archive.with_name(new_id())
        try:
            self.archive.parent.mkdir(0o700, exist_ok=True)
            with tarfile.open(draft, "w") as tar:
                for name in names:
                    tar.add(self.folder.path / name, name, recursive=False)
            draft.replace(self.archive)
        except OSError as error:
            raise Unavailable("cannot-store-file", f"the cache cannot be saved: {error}", "check the disk") from None
        finally:
            draft.unlink(missing_ok=True)

    def _mark(self, names: list[str]) -> str:
        found = ((name, (self.folder.path / name).lstat()) for name in names)
        return derived_id("files", *(f"{name} {stat.st_size} {stat.st_mtime_ns}" for name, stat in found))
