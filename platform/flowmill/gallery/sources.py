"""Where templates come from: a folder, a zip, a git repository or the built-in library."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from flowmill.core.problem import Denied, FlowmillError, Invalid, NotFound, Problem, nearest
from flowmill.core.settings import Settings
from flowmill.gallery.bundle import locate, template_in
from flowmill.gallery.library import builtin_templates
from flowmill.gallery.root import GALLERY_REACH, MANIFESTS, Root, manifest_in, real
from flowmill.gallery.scan import is_shared, scan, settings_file

Source = str | os.PathLike[str] | bytes
"""A path, a git URL, a built-in template's name, or a zip's bytes."""

_URL = re.compile(r"[A-Za-z][\w+.-]*(://|::)|[\w.-]+@[\w.-]+:")


class Opened(NamedTuple):
    """A source, as files on this machine."""

    top: Path
    location: str
    """What opens it again: a real path, a URL or a built-in name. Empty for an upload."""
    name: str
    """For a template that stands at the top. Empty if nothing suggests one."""
    scratch: Path | None = None
    """The temporary folder that holds it, if it was unpacked."""
    branch: str = ""
    commit: str = ""

    def pick(self, template: str | None) -> Path:
        """The folder or file to install. An archive that holds just one template needs no `template`."""
        if template:
            if not self.top.is_dir():
                raise NotFound("source-not-found", f"{self.top} is not a gallery folder", "leave out the template")
            whole = manifest_in(self.top) and template.strip("/").rpartition("/")[2] == self.top.name
            return self.top if whole and not os.path.isdir(self.top / template) else template_in(self.top, template)
        is_gallery = self.scratch and not (manifest_in(self.top) or settings_file(self.top))
        manifests = scan(self.top).manifests if is_gallery else []
        return (self.top / manifests[0]).parent if len(manifests) == 1 else self.top

    def bounds(self, template: str | None) -> Root | None:
        if self.scratch:
            return Root(self.top, shown_from=self.top)
        return Root(self.top, GALLERY_REACH) if template else None

    def gallery(self, folder: Path) -> Path:
        """Where to look for what the template in `folder` uses.

        A folder that was named by itself is in a gallery if one a little above it has a `connectors` folder.
        """
        if folder != self.top or self.scratch or not manifest_in(folder):
            return self.top
        above = folder.parents[:GALLERY_REACH]
        return next((each for each in above if os.path.isdir(each / "connectors") and not is_shared(each)), folder)

    def told(self, problem: Problem) -> Problem:
        """With files named by their path in the source."""
        if not self.scratch:
            return problem

        def inner(text: str) -> str:
            return text.replace(f"{self.top}/", "").replace(str(self.top), "the source")

        at = problem.at and problem.at._replace(file=inner(problem.at.file))
        return replace(problem, cause=inner(problem.cause), fix=inner(problem.fix), at=at)


@asynccontextmanager
async def opened(
    source: Source, branch: str | None, token: str | None, settings: Settings, *, local: bool
) -> AsyncIterator[Opened]:
    """Unless `local`, this machine's disk is not even looked at."""
    is_url = isinstance(source, str) and bool(_URL.match(source.strip()))
    if branch and not is_url:
        raise FlowmillError("bad-branch", "only a git repository has branches", "give its URL, or no branch")
    if not (is_url or isinstance(source, bytes)):
        place = await asyncio.to_thread(_on_disk, os.fspath(source), local)
        if place.top.suffix.lower() != ".zip" or os.path.isdir(place.top):
            yield place
            return
        source = place.top
    elif isinstance(source, str) and source.strip().lower().startswith("file:") and not local:
        raise _not_local()

    from tempfile import TemporaryDirectory

    temporary = TemporaryDirectory(prefix="flowmill-")
    place = Opened(real(temporary.name), "", "", real(temporary.name))
    try:
        place = await _unpacked(source, branch, token, real(temporary.name), settings)
        yield place
    except Invalid as error:
        raise Invalid(map(place.told, error.problems)) from None
    except FlowmillError as error:
        told = place.told(error.problem)
        raise type(error)(told.code, told.cause, told.fix, told.at) from None
    finally:
        await asyncio.to_thread(temporary.cleanup)


def _on_disk(source: str, local: bool) -> Opened:
    builtins = builtin_templates()
    name = source.removeprefix("templates/").rstrip("/")
    if not local and name not in builtins:
        if "/" in name or "." in name:
            raise _not_local()
        raise NotFound("source-not-found", f"there is no built-in template {name!r:.200}", nearest(name, builtins))
    path = locate(source) if local else builtins[name]
    if path.name in MANIFESTS:
        path = path.parent
    return Opened(path, path.name if path in builtins.values() else str(path), path.name)


def _not_local() -> Denied:
    fix = "send it as a zip, or give an https:// git URL or a built-in template's name"
    return Denied("local-source", "a request cannot install from the server's own disk", fix)


async def _unpacked(source: Source, branch: str | None, token: str | None, scratch: Path, settings: Settings) -> Opened:
    from flowmill.gallery.archive import check_size, unpack

    files = scratch / "files"
    files.mkdir()
    if isinstance(source, str):
        from flowmill.gallery.git import fetch

        (scratch / "git").mkdir()
        url, commit, zipped = await fetch(source.strip(), branch, token, scratch / "git", settings)
        await asyncio.to_thread(unpack, zipped, files)
        name = url.rstrip("/").removesuffix(".git").rstrip("/").rpartition("/")[2]
        return Opened(files, url, name, scratch, branch or "", commit)
    location = name = ""
    if not isinstance(source, bytes):
        path = Path(source)
        location, name = str(path), path.stem
        check_size(os.path.getsize(path))
        try:
            source = await asyncio.to_thread(path.read_bytes)
        except OSError as error:
            raise FlowmillError("file-unreadable", f"{path} cannot be read: {error.strerror}") from None
    await asyncio.to_thread(unpack, source, files)
    match list(files.iterdir()):
        case [wrapper] if wrapper.is_dir():
            return Opened(wrapper, location, wrapper.name, scratch)
    return Opened(files, location, name, scratch)
