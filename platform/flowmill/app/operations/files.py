"""Files that go into runs, and files that come out of them."""

import asyncio
import builtins
import os
import re
import shutil
import time
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, TypedDict

from flowmill.app.operations import Subject
from flowmill.app.operations.runs import RunOperations
from flowmill.app.previews import Preview, preview_of
from flowmill.app.upload_quota import within_quota
from flowmill.app.views import iso_time
from flowmill.core.problem import FlowmillError, NotFound, Unavailable
from flowmill.core.run import APART, folder_apart, run_folder
from flowmill.files.local import UPLOADS, file_inside, rehomed, stamps_in, uploads_folder

UPLOAD_DAYS = 30.0
"""How long an upload is kept where runs are kept for ever."""
NAME = re.compile(r"(?!\.\.?$)[^/\\\x00-\x1f\ud800-\udfff]+")
MOST_NAME_BYTES = 255
MAKER = re.compile(rf"({re.escape(APART)}\w+)/|storage/.+/executions/(\w+)/[0-9a-f-]{{49}}/")
"""What a path tells of who made the file: a folder apart, or a flow's execution. Neither path can be guessed."""


class UploadView(TypedDict):
    reference: str
    """Give it to a run wherever a file's path is wanted."""
    name: str
    size: int
    expires: str


class FileView(TypedDict):
    path: str
    """Within the run's folder."""
    size: int
    modified: str


class FileOperations(Subject):
    async def upload(self, name: str, data: bytes) -> UploadView:
        """Any run that is given the reference may read the file, until it expires."""
        return await self.copy_in(name, BytesIO(data))

    async def copy_in(self, name: str, source: BinaryIO) -> UploadView:
        """An upload for a door that has the file open. It is measured first, and never held in memory."""
        if not self._actor.workflows or self._actor.role == "viewer":
            self._actor.require("runner")
        if not NAME.fullmatch(name) or len(name.encode()) > MOST_NAME_BYTES:
            fix = f"give a name such as photo.png, with no folder and at most {MOST_NAME_BYTES} bytes"
            raise FlowmillError("bad-file-name", f"{name[:60]!r} cannot name a file", fix)
        path = uploads_folder(self._mill.settings.home).resolve() / os.urandom(16).hex() / name
        size = source.seek(0, os.SEEK_END)
        source.seek(0)
        async with within_quota(self._mill, self._actor, size, self._life):
            await asyncio.to_thread(_write, path, source)
            if mirror := self._mill.services.mirror:
                await mirror.save(f"{UPLOADS}/{path.parent.name}")
        return UploadView(reference=str(path), name=name, size=size, expires=iso_time(time.time() + self._life))

    async def list(self, run_id: str) -> builtins.list[FileView]:
        """By path. A run shares its files with the runs above and below it, but a hidden run's are left out."""
        folder = await self._folder(run_id)
        views = await self._all_in(folder)
        if (sight := self._actor.sight) is None:
            return views
        shown = {folder_apart(folder.name, key, self._mill.secrets.redactor.sign) for key in sight.keys}
        makers = {view["path"]: found[1] or found[2] for view in views if (found := MAKER.match(view["path"]))}
        for maker in {*makers.values()} - shown:
            if (run := await self._mill.store.runs.get(maker)) and sight.shows(run):
                shown.add(maker)
        return [view for view in views if view["path"] not in makers or makers[view["path"]] in shown]

    async def download(self, run_id: str, path: str) -> bytes:
        return await asyncio.to_thread((await self.locate(run_id, path)).read_bytes)

    async def preview(self, run_id: str, path: str) -> Preview:
        """Its first rows, or the start of its text."""
        return await asyncio.to_thread(preview_of, await self.locate(run_id, path))

    async def locate(self, run_id: str, path: str) -> Path:
        """For a door that sends the file itself. `path` is as `list` gives it, or as the run's outputs do."""
        folder = await self._folder(run_id)
        if mirror := self._mill.services.mirror:
            within = path.partition(f"/runs/{folder.name}/")[2] if os.path.isabs(path) else path
            found = await mirror.copy_of(folder.name, within)
        else:
            found = file_inside(folder, rehomed(path, self._mill.settings.home))
        if found:
            return found
        raise NotFound("unknown-file", f"the run has no file {path[:200]!r}", "list its files")

    async def prune(self) -> int:
        """Delete the uploads that have expired. Gives how many."""
        self._actor.require("admin")
        before, mirror = time.time() - self._life, self._mill.services.mirror
        count = await asyncio.to_thread(_prune, uploads_folder(self._mill.settings.home), before)
        return await mirror.delete_uploads(before) if mirror else count

    @property
    def _life(self) -> float:
        return min(self._mill.settings.keep_days or UPLOAD_DAYS, 36500) * 86400

    async def _all_in(self, folder: Path) -> builtins.list[FileView]:
        if not (mirror := self._mill.services.mirror):
            return await asyncio.to_thread(_listing, folder)
        views = [
            FileView(path=path.partition("/")[2], size=source.size, modified=iso_time(source.modified.timestamp()))
            async for path, source in mirror.bucket.under(f"{folder.name}/")
            if source.modified
        ]
        return sorted(views, key=lambda view: view["path"])

    async def _folder(self, run_id: str) -> Path:
        run = await RunOperations(self._mill, self._actor).locate(run_id)
        while run.parent:
            run = await self._mill.runs.locate(run.parent)
        return run_folder(self._mill.settings.home, run.id).resolve()


def _write(path: Path, source: BinaryIO) -> None:
    try:
        path.parent.mkdir(parents=True)
        with path.open("wb") as file:
            shutil.copyfileobj(source, file)
            file.flush()
            os.fsync(file.fileno())  # a run that is resumed after a crash still needs it
    except OSError as error:
        shutil.rmtree(path.parent, ignore_errors=True)
        raise Unavailable(
            "cannot-store-file", f"the file cannot be stored: {error.strerror}", "check the disk"
        ) from None


def _listing(folder: Path) -> list[FileView]:
    views = []
    for name in sorted(stamps_in(folder)):
        with suppress(FileNotFoundError):  # the run may be at work
            stat = (folder / name).stat()
            views.append(FileView(path=name, size=stat.st_size, modified=iso_time(stat.st_mtime)))
    return views


def _prune(uploads: Path, before: float) -> int:
    count = 0
    for folder in uploads.glob("*"):
        with suppress(FileNotFoundError):  # another process may be pruning too
            if folder.stat().st_mtime < before:
                shutil.rmtree(folder)
                count += 1
    return count
