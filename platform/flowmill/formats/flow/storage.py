"""Internal storage: the files that a flow's tasks hand to each other, as `kestra:///` URIs.

A URI is `kestra:///<namespace as path>/<flow>/executions/<id>/<root>-<key>/<name>`. The file lies in the folder of
the run `<root>`, and expires with it. `<key>` cannot be guessed and no folder can be listed, so a run reaches only the
files whose URIs it made or was handed.
"""

import asyncio
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, unquote

from flowmill.core.ids import derived_id
from flowmill.core.problem import FlowmillError, NotFound, Unavailable
from flowmill.core.run import run_folder
from flowmill.core.settings import Settings
from flowmill.expressions.pebble import to_ion
from flowmill.files.local import file_inside, project_file, rehomed, uploads_folder
from flowmill.files.splitting import split_file, sync

SCHEME = "kestra://"
URI = re.compile(r"kestra:///((?:[\w.-]+/)+executions/\w+/([0-9a-f]{24})-[0-9a-f]{24}/[\w.~%-]+)", re.ASCII)
"""Also finds URIs in a longer text."""
FOLDER = "storage"
LONGEST_NAME = 200


def is_uri(value: object) -> bool:
    return isinstance(value, str) and value.startswith(SCHEME)


def holder_of(uri: str) -> str:
    """The id of the run in whose folder the file lies."""
    return parts[2] if (parts := URI.fullmatch(uri.strip())) else ""


def locate(home: Path, uri: str) -> Path:
    """The file behind a URI. The error is the same whatever is wrong, so that it tells nothing of other files."""
    if parts := URI.fullmatch(uri.strip()):
        folder = run_folder(home, parts[2]).resolve() / FOLDER
        above, _, name = parts[1].rpartition("/")
        if found := file_inside(folder / above, unquote(name)):
            return found
    fix = "give a URI from a task's outputs or a FILE input, of a run that has not expired"
    raise NotFound("unknown-file", f"internal storage has no file {uri[:300]!r}", fix)


@dataclass(frozen=True, slots=True)
class Storage:
    """As one execution sees it. A file is on disk, whole, before its URI is given."""

    settings: Settings
    namespace: str
    flow: str
    execution: str
    root: str
    """The run at the top of the execution's family: its own id, unless it is a subflow."""

    def path(self, uri: str) -> Path:
        """To be read, never written. Raises `NotFound`."""
        return locate(self.settings.home, uri)

    async def put(self, name: str, content: bytes | str) -> str:
        data = content.encode(errors="replace") if isinstance(content, str) else content
        return await self.write(name, lambda file: file.write(data))

    async def put_file(self, source: Path, name: str = "") -> str:
        """Stores a copy."""
        return await self.write(name or source.name, lambda file: _copy(source, file))

    async def put_rows(self, name: str, rows: Iterable[Any]) -> str:
        """As Ion text, a row a line."""
        return await self.write(name, lambda file: file.writelines(f"{to_ion(row)}\n".encode() for row in rows))

    async def write(self, name: str, fill: Callable[[BinaryIO], object]) -> str:
        """Runs `fill` on a thread."""
        uri, path = self.reserve(name)
        await asyncio.to_thread(_write, path, fill)
        return uri

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A place to write a file whose name is not yet known. It is removed unless `adopt` has taken it."""
        path = run_folder(self.settings.home, self.root) / f".draft-{os.urandom(12).hex()}"
        with _explained():
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    async def adopt(self, draft: Path, name: str) -> str:
        uri, path = self.reserve(name)
        with _explained():
            await asyncio.to_thread(_keep, draft, path)
        return uri

    def reserve(self, name: str, key: str = "") -> tuple[str, Path]:
        """A new URI and its place, for a caller that writes the file itself. Its folder is not made."""
        flow = self.flow if self.flow.strip(".") else "_"
        place = f"{self.root}-{key or os.urandom(12).hex()}"
        above = "/".join([*filter(None, self.namespace.split(".")), flow, "executions", self.execution, place])
        name = _file_name(name)
        return f"{SCHEME}/{above}/{quote(name)}", run_folder(self.settings.home, self.root) / FOLDER / above / name

    def take_input(self, reference: str) -> str:
        """The URI for a FILE input, which is a URI already, an upload's reference, or a path in the project.

        The same reference gives the same URI again, even once the original has gone, so a resumed run may ask anew.
        """
        if is_uri(reference):
            return reference
        source = self.input_file(reference)
        # The folder's inode is known to nobody outside, and keeps the key from being worked out from the run's id.
        key = derived_id(self.execution, reference, str(self.settings.home.stat().st_ino))
        uri, path = self.reserve(reference, key)
        if not path.is_file():
            if source is None:
                fix = "upload the file, or give its path in the project"
                raise FlowmillError("file-not-readable", f"{reference[:200]!r} is no upload or project file", fix)
            _write(path, lambda file: _copy(source, file))
        return uri

    async def split(
        self, uri: str, *, size: int | None = None, partitions: int | None = None, rows: int = 1, separator: str = "\n"
    ) -> list[str]:
        """Cut a file between its lines: by `size` in bytes if given, else into `partitions`, else by `rows`."""
        source = self.path(uri)
        start, place = self.reserve("part")
        with _explained():
            names = await asyncio.to_thread(split_file, source, place.parent, size, partitions, rows, separator)
        return [f"{start.removesuffix('part')}{quote(name)}" for name in names]

    def input_file(self, reference: str) -> Path | None:
        uploads = uploads_folder(self.settings.home).resolve()
        reference = rehomed(reference, self.settings.home)
        return (os.path.isabs(reference) and file_inside(uploads, reference)) or project_file(reference, self.settings)


def _file_name(name: str) -> str:
    """The last part of `name`, as a file may be called. A long one keeps its end, where the extension is."""
    last = re.sub(r"[\x00-\x1f\ud800-\udfff]", "_", re.split(r"[/\\]", name)[-1])
    return last.encode()[-LONGEST_NAME:].decode(errors="ignore") if last.strip(".") else "file"


def _copy(source: Path, target: BinaryIO) -> None:
    with source.open("rb") as file:
        shutil.copyfileobj(file, target, 2**20)


def _write(path: Path, fill: Callable[[BinaryIO], object]) -> None:
    draft = path.with_name(f".{os.urandom(6).hex()}")
    with _explained():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                fill(file)
            _keep(draft, path)
        finally:
            draft.unlink(missing_ok=True)


def _keep(draft: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    sync([draft])
    draft.replace(path)
    sync([path.parent])


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"the file cannot be stored: {error.strerror or error}"
        raise Unavailable("cannot-store-file", cause, "check the disk and its free space") from None
