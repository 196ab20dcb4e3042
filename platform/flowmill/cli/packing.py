"""Zips a template, a folder or a file for a server. Only what its definitions name leaves this machine."""

import os
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from flowmill.app.settings import HOME_FOLDER, find_project
from flowmill.core.definition import Definition
from flowmill.core.jsontext import to_json
from flowmill.core.problem import Position, refuse_errors
from flowmill.formats.workflow import references
from flowmill.gallery.bundle import Bundle, Reader
from flowmill.gallery.checks import if_empty
from flowmill.gallery.contents import read_file
from flowmill.gallery.library import builtin
from flowmill.gallery.neighbours import Found, Neighbours
from flowmill.gallery.root import GALLERY_REACH, MANIFESTS, Root, Tally, manifest_in, real
from flowmill.gallery.scan import SETTINGS_FILES, scan, settings_file
from flowmill.gallery.sources import Opened
from flowmill.models import is_model_connector

Files = dict[Path, Path]
"""From where a file is named to where it really is."""


@dataclass(frozen=True, slots=True)
class Noting(Root):
    """Notes each file that is found to be in bounds."""

    files: Files = field(default_factory=dict)

    def find(self, name: str, named_in: Path, at: Position, *, listed: bool = False) -> Path:
        path = Root.find(self, name, named_in, at, listed=listed)
        self.files[Path(os.path.normpath(named_in.parent / name.replace("\\", "/")))] = path
        return path


def pack(top: Path, template: str | None) -> tuple[bytes, str | None]:
    """The zip, and the template's path in it. Raises `Invalid` for files with errors."""
    place = Opened(top := top.parent if top.name in MANIFESTS else top, str(top), top.name)
    path = place.pick(template)
    folder = path if path.is_dir() else path.parent
    root = _root(top if template else folder)
    bundle = Reader(root, state=root.state).one(path)
    refuse_errors([*bundle.problems, *if_empty([bundle], path)])
    if path != folder:
        files = _named(path, root)
        base = _common(folder, files)
        return _zipped(files, base, "", {MANIFESTS[0]: _manifest_for(path.relative_to(base), bundle)}), None
    gallery = place.gallery(folder)
    files = _in_folder(folder, root) | _borrowed(bundle.definitions, replace(root, folder=gallery, reach=0), folder)
    base = _common(gallery, files)
    marks = {SETTINGS_FILES[0]: b""} if settings_file(base) else {}  # empty, since settings may hold secrets
    inner = folder.relative_to(base).as_posix() if folder != base and manifest_in(folder) else None
    return _zipped(files, base, f"{base.name}/", marks), inner


def pack_manifests(gallery: Path) -> bytes:
    """Enough to list what a gallery offers."""
    manifests = filter(None, [manifest_in(gallery), *(gallery / below for below in scan(gallery).manifests)])
    files = {path: path for path in manifests if real(path).is_relative_to(gallery)}
    return _zipped(files, gallery, f"{gallery.name}/", {})


def _root(folder: Path) -> Noting:
    project = real(find_project(folder))
    state = real(os.environ.get("FLOWMILL_HOME") or project / HOME_FOLDER)
    return Noting(project if settings_file(project) else folder, GALLERY_REACH, state, Path.cwd())


def _named(path: Path, root: Noting, *, if_ours: bool = False) -> Files:
    """The file and all that it names; nothing, if it is another program's."""
    root = replace(root, files={}, tally=Tally())
    contents = read_file(path, root, if_ours=if_ours)
    for listed in contents.listed:
        read_file(listed, root)
    return root.files if contents.text or not if_ours else {}


def _in_folder(folder: Path, root: Noting) -> Files:
    if manifest := manifest_in(folder):
        return _named(manifest, root)
    found = scan(folder, root.state)
    files: Files = {}
    for name in (*found.manifests, *found.files):
        files |= _named(folder / name, root, if_ours=True)
    return files


def _borrowed(definitions: list[Definition], gallery: Noting, folder: Path) -> Files:
    """What these use from elsewhere in the gallery. The server takes what it lacks."""
    neighbours = Neighbours(replace(gallery, shown_from=None, files={}), folder)
    seen, waiting = {(each.kind, each.name) for each in definitions}, list(definitions)
    files: Files = {}
    for definition in waiting:  # grows as it is walked
        for kind, name, at, _ in references(definition):
            if (kind, name) not in seen and not builtin(kind, name) and not is_model_connector(name):
                seen.add((kind, name))
                if isinstance(found := neighbours.find((kind, name), at), Found):
                    waiting.append(found.definition)
                    files |= _named(Path(found.definition.at.file), gallery)
    return files


def _manifest_for(file: Path, bundle: Bundle) -> bytes:
    """Makes a template of one file, known by its first definition, so that the next upload replaces this one."""
    first = bundle.definitions[0] if bundle.definitions else None
    kind, name = (first.kind, first.name) if first else ("documents", bundle.documents[0].name)
    return to_json({"setup": {"title": f"The {kind} {name}", "value": name}, "datasets": [{"path": file.as_posix()}]})


def _common(folder: Path, files: Files) -> Path:
    return Path(os.path.commonpath([folder, *(path.parent for path in files)]))


def _zipped(files: Files, base: Path, prefix: str, made: dict[str, bytes]) -> bytes:
    entries = {named.relative_to(base).as_posix(): path.read_bytes() for named, path in files.items()} | made
    with ZipFile(buffer := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, data in entries.items():
            archive.writestr(prefix.lstrip(".") + name, data)  # a hidden folder would be left out when unpacked
    return buffer.getvalue()
