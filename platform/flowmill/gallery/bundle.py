"""A template, a folder or one file, read whole."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from flowmill.core.definition import Definition
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError, NotFound, Position, Problem, nearest
from flowmill.gallery.contents import Contents, read_file
from flowmill.gallery.library import builtin_templates
from flowmill.gallery.listings import Dataset
from flowmill.gallery.names import Claim, Name, settle
from flowmill.gallery.root import GALLERY_REACH, MANIFESTS, Root, Tally, manifest_in, real
from flowmill.gallery.scan import MAX_ENTRIES, Scan, scan, settings_file


@dataclass(slots=True)
class Bundle:
    """What goes into the store in one commit. No two definitions have one name."""

    template: str = ""
    definitions: list[Definition] = field(default_factory=list)
    documents: list[Dataset] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    broken: set[Name] = field(default_factory=set)
    """Names whose definitions could not be read."""


def locate(source: str | os.PathLike[str], template: str | None = None) -> Path:
    """The real place of a file, a folder, a built-in template, or `template` within the gallery `source`."""
    path = real(os.path.expanduser(source).replace("\0", ""))
    if template is not None and os.path.isdir(path):
        return template_in(path, template)
    if template is None and os.path.exists(path) and str(source):
        return path
    builtins = builtin_templates()
    name = str(source).removeprefix("templates/").rstrip("/")
    if template is None and name in builtins:
        return builtins[name]
    what = "file, folder or built-in template" if template is None else "gallery folder"
    fix = nearest(name, builtins, f"check the path; the built-in templates are {', '.join(builtins) or 'missing'}")
    raise NotFound("source-not-found", f"there is no {what} {str(source)!r:.200}", fix)


def template_in(gallery: Path, template: str) -> Path:
    """`template` is a path in the gallery, or the end of just one template's path."""
    template = template.replace("\\", "/")
    folder = real(gallery / template.replace("\0", ""))
    if folder.is_relative_to(gallery) and manifest_in(folder):
        return folder
    known = _folders(scan(gallery))
    matches = [path for path in known if f"/{gallery.name}/{path}".endswith(f"/{template.strip('/')}")]
    if len(matches) == 1:
        return gallery / matches[0]
    fix = f"write one of {', '.join(matches)}" if matches else nearest(template, known)
    raise NotFound("template-not-found", f"{template!r:.200} does not name one template in {gallery}", fix)


def _folders(found: Scan) -> list[str]:
    return [os.path.dirname(manifest) for manifest in found.manifests]


@dataclass(frozen=True, slots=True)
class Reader:
    bounds: Root | None = None
    """For a source that is known to end somewhere, such as a gallery. Otherwise each source gets its own."""
    project: Path | None = None
    state: Path | None = None
    strict: bool = False

    def one(self, path: Path) -> Bundle:
        """A template, a folder of YAML files or one file. Raises for a gallery, of which one has to be picked."""
        if not os.path.isdir(path):
            return self._template(path) if path.name in MANIFESTS else self._file(path)
        if manifest := manifest_in(path):
            return self._template(manifest)
        found = self._scan(path)
        if found.manifests and not settings_file(path):
            folders = _folders(found)
            fix = f"pick one with --template: {', '.join(folders[:10])}{', ...' if len(folders) > 10 else ''}"
            raise FlowmillError("many-templates", f"{path} is a gallery of templates", fix)
        return self.folder(path, found.files, found.manifests)

    def each(self, path: Path) -> Iterator[Bundle]:
        """Everything at or under `path`: a project as one bundle, and each other template as its own."""
        if not os.path.isdir(path):
            yield self.one(path)
            return
        found, manifest = self._scan(path), manifest_in(path)
        if settings_file(path):
            yield self.folder(path, found.files, [*found.manifests, *([manifest.name] if manifest else [])])
        else:
            yield self._template(manifest) if manifest else self.folder(path, found.files, [])
            yield from (self._template(path / below) for below in found.manifests)
        for project in found.projects:
            yield from self.each(path / project)

    def folder(self, folder: Path, files: Sequence[str], manifests: Sequence[str]) -> Bundle:
        """Those of `files` that are ours, and all that `manifests` list."""
        root = self._root(folder)
        listed: dict[Path, tuple[str, Contents]] = {}
        for manifest in manifests:
            listed |= self._listed(folder / manifest, root)
        unlisted = (folder / file for file in files if folder / file not in listed)
        loose = [("", read_file(path, root, strict=self.strict, if_ours=True)) for path in unlisted]
        return _bundle(folder.name, [*loose, *listed.values()])

    def _scan(self, folder: Path) -> Scan:
        if not (found := scan(folder, self.state)).complete:
            cause = f"{folder} holds over {MAX_ENTRIES:,} files and folders"
            raise FlowmillError("folder-too-large", cause, "name the folder that holds the definitions")
        return found

    def _root(self, folder: Path, *, downloaded: bool = False) -> Root:
        """A project's files may name each other. A template counts as one of them only in a declared project."""
        if self.project and folder.is_relative_to(self.project) and (not downloaded or settings_file(self.project)):
            folder = self.project
        root = self.bounds or Root(folder, GALLERY_REACH)
        return replace(root, state=self.state, shown_from=root.shown_from or Path.cwd(), tally=Tally())

    def _file(self, path: Path) -> Bundle:
        root = self._root(path.parent)
        return _bundle("", [("", read_file(path, root, strict=self.strict))])

    def _template(self, manifest: Path) -> Bundle:
        root = self._root(manifest.parent, downloaded=True)
        return _bundle(manifest.parent.name, list(self._listed(manifest, root).values()))

    def _listed(self, manifest: Path, root: Root) -> dict[Path, tuple[str, Contents]]:
        listing = read_file(manifest, root, strict=self.strict)
        files = {path: (str(manifest), read_file(path, root, strict=self.strict)) for path in listing.listed}
        return {manifest: ("", listing)} | files


def _bundle(template: str, files: list[tuple[str, Contents]]) -> Bundle:
    """Joins files, each given with the manifest that lists it."""
    definitions = [(manifest, definition) for manifest, file in files for definition in file.definitions]
    _, clashes = settle(Claim((d.kind, d.name), d.at, manifest) for manifest, d in definitions)
    last = {(d.kind, d.name): replace(d, template=template) for _, d in definitions}
    problems = [*(problem for _, file in files for problem in file.problems), *(problem for _, problem in clashes)]
    documents: dict[tuple[str, bytes], Dataset] = {}
    for document in (document for _, file in files for document in file.documents):
        identity = document.name, to_json(sorted(document.metadata.items()))
        if first := documents.get(identity):
            cause = f"this has the name and metadata of the document at {Position(*first.at[:2])}, and replaces it"
            problems.append(Problem("defined-twice", cause, "give each its own metadata", document.at, "warning"))
        documents[identity] = document
    broken = {name for _, file in files for name in file.names} - last.keys()
    return Bundle(template, list(last.values()), list(documents.values()), problems, broken)
