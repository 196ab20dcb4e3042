"""A copy of a project, and a store of its definitions, from which each test starts afresh."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from flowmill.app.catalog import RUNNABLE
from flowmill.app.mill import Flowmill
from flowmill.app.project import Project
from flowmill.app.settings import load_settings
from flowmill.core.settings import Settings
from flowmill.files.local import NAMESPACE_FILES, stamps_in
from flowmill.formats.workflow import secret_names
from flowmill.gallery.scan import is_shared, scan_project
from flowmill.triggers.notices import SHELF

LARGEST_COPIED = 64 * 2**20
_FLOWS_SECRET = re.compile(r"""secret\(\s*(?:key\s*=\s*)?['"](\w+)""")


class Sandbox:
    def __init__(self, root: Path, scratch: Path) -> None:
        self.root, self.project, self._scratch = root, scratch / "project", scratch
        self.secret_names: set[str] = set()
        self._names = set(_names_in(root))
        self._stamps: dict[str, object] = {}
        self._folders = {str(parent) for name in self._names for parent in Path(name).parents}
        self.project.mkdir()
        self._restore()
        # The copy has no `.env`, so that a test does the same on every machine.
        self.settings = self.confined(load_settings(scratch / "first", self.project, {}))

    def confined(self, settings: Settings) -> Settings:
        """Without what would reach the project's own state."""
        places = {"store": "", "vectors": "", "files": "", "temporal": ""}
        home = self._scratch / "first"
        return replace(settings, home=home, project=self.project, daily_budget=0, **places)  # type: ignore[arg-type]

    async def load(self, mill: Flowmill) -> None:
        """Into the first home. They are read where they are, so that errors name the real files."""
        project = Project(replace(self.settings, project=self.root), mill.store, lambda: mill.documents)
        await project.sync()
        mill.catalog.problems_of = project.problems_of
        notices = mill.store.shelf(SHELF)  # of the saves just made
        await mill.store.commit(mill.store.together(*map(notices.deleting, await notices.items())))
        self.secret_names.update(secret_names(dict(self.settings.defaults)))
        for kind in (*RUNNABLE, "connector"):
            for definition in await mill.store.definitions.current(kind):
                self.secret_names.update(secret_names(definition.body), _FLOWS_SECRET.findall(definition.source))

    @contextmanager
    def fresh_home(self) -> Iterator[Path]:
        """The project's copy is put back as it was, too."""
        home = self._scratch / "home"
        shutil.copytree(self.settings.home, home)
        try:
            yield home
        finally:
            shutil.rmtree(home)
            self._restore()

    def _restore(self) -> None:
        now = stamps_in(self.project)
        if now != self._stamps:
            for folder, _, files in os.walk(self.project, topdown=False):
                above = os.path.relpath(folder, self.project)
                for name in (os.path.normpath(f"{above}/{file}") for file in files):
                    if name not in self._names:
                        (self.project / name).unlink()
                if above not in self._folders and above != ".":
                    shutil.rmtree(folder)
        for name in (name for name in self._names if name not in now or now[name] != self._stamps.get(name)):
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.root / name, self.project / name)
        self._stamps = dict(stamps_in(self.project))


def _names_in(root: Path) -> Iterator[str]:
    """The files that a definition may read, but for very large ones."""
    folders = [root / name for name in scan_project(root, root / ".flowmill").stamps]
    folders += [Path(folder) for folder, _, _ in os.walk(root / NAMESPACE_FILES)]
    for folder in [] if is_shared(root) else folders:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                is_fit = entry.is_file() and entry.stat().st_size <= LARGEST_COPIED and os.access(entry, os.R_OK)
                if is_fit and not entry.name.startswith(".") and Path(entry).resolve().is_relative_to(root):
                    yield os.path.relpath(entry, root)
