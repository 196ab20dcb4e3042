"""Which of this machine's folders a definition may list and write in."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from flowmill.core.library import template_folder
from flowmill.core.problem import FlowmillError
from flowmill.core.run import family_folder
from flowmill.core.settings import Settings
from flowmill.files.local import (
    NAMESPACE_FILES,
    in_project,
    is_plainly_under,
    is_under,
    real_root,
    rehomed,
    uploads_folder,
)
from flowmill.files.source import Access

# Writing one of these into the project would install a definition or code.
CODE = (".yml", ".yaml", ".py", ".pyc", ".pth", ".so")


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


class Bounds:
    """Paths given to it are real ones: absolute, and without links."""

    def __init__(self, settings: Settings, access: Access) -> None:
        self._settings, self._access = settings, access
        self.home, self._project = real_root(settings.home), settings.project and real_root(settings.project)

    @cached_property
    def run_folder(self) -> Path | None:
        try:
            return real(self._access.caller.folder())
        except FlowmillError:  # not called from a run
            return None

    @cached_property
    def samples(self) -> Path | None:
        """The folder of the built-in template that the running definition came from."""
        name = self._access.caller.samples
        return real(folder) if name and (folder := template_folder(name)) else None

    def places(self, path: str) -> list[Path]:
        """Where `path` may be, in the order to try."""
        return list(self.each_place(path))

    def places_to_read(self, path: str) -> list[Path]:
        """`places`, and last among the samples."""
        places = self.places(path)
        return [*places, real(self.samples / path)] if places and self.samples else places

    def each_place(self, path: str) -> Iterator[Path]:
        """One by one, for a caller that needs only the first: each costs as much as copying a small file."""
        if os.path.isabs(path):
            yield real(rehomed(path, self.home))
            return
        if self._project:
            yield real(self._project / path)
        if self.run_folder:
            yield real(self.run_folder / path)

    def may_read(self, path: Path) -> bool:
        if self._is_own(path) or self.is_granted(path) or (self.samples and self._is_open(path, self.samples)):
            return True
        # An upload is guarded by its folder's secret name, so the folder of all uploads cannot be listed.
        return uploads_folder(self.home) in path.parents

    def may_write(self, path: Path) -> bool:
        is_open = in_project(path, self._settings) or self.is_granted(path)
        return (is_open and not self._is_code(path)) or self._in_run_folder(path)

    def is_granted(self, path: Path) -> bool:
        return any(self._is_open(path, grant) for grant in self._grants)

    def is_granted_glob(self, glob: str) -> bool:
        return glob in self._access.granted

    @cached_property
    def _grants(self) -> list[Path]:
        return [real(grant) for grant in self._access.granted]

    def _is_open(self, path: Path, folder: Path) -> bool:
        """A folder does not open the dot-files in it, nor Flowmill's state."""
        return is_plainly_under(path, folder) and (is_under(folder, self.home) or not is_under(path, self.home))

    def _is_code(self, path: Path) -> bool:
        """Scripts run what is among the files of namespaces."""
        if not (project := self._project):
            return False
        if is_under(path, project) and path.suffix.lower() in CODE:
            return True
        shared = project / NAMESPACE_FILES
        return is_under(path, real(shared) if os.path.islink(shared) else shared)

    def _is_own(self, path: Path) -> bool:
        return in_project(path, self._settings) or self._in_run_folder(path)

    def _in_run_folder(self, path: Path) -> bool:
        return self.run_folder is not None and is_under(path, family_folder(self.run_folder))
