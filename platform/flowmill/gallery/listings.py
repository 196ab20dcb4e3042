"""Lists of files: a manifest's `datasets`, an index's `documents` and a skill's `references`."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Invalid, Position, Problem, nearest
from flowmill.formats.yaml import Yaml, load_yaml
from flowmill.gallery.root import Root

_DOCUMENT_KEYS = ("name", "title", "description", "filename", "filetype", "metadata")


class Dataset(NamedTuple):
    """A document that comes from a file. Name and metadata identify it."""

    name: str
    metadata: Values
    value: Any
    at: Position
    filename: str
    filetype: str
    text: str
    """The file that `value` was read from."""
    skill: str = ""
    """The skill whose reference it is, if any."""


def problems_in(error: FlowmillError) -> list[Problem]:
    return error.problems if isinstance(error, Invalid) else [error.problem]


@dataclass(slots=True)
class Listing:
    """One YAML file that names others. Mistakes are added to `problems`, and the sound entries still read."""

    path: Path
    root: Root
    strict: bool
    problems: list[Problem]

    def manifest(self, text: str) -> list[Path]:
        """The files to install, in order. An entry's `type` is not heeded: each file's root key says what it is."""
        yaml = self._load(text)
        holder = yaml.value if isinstance(yaml.value, dict) else {}
        self._check_keys(yaml, holder, ("setup", "datasets"))
        if "datasets" not in holder and isinstance(setup := holder.get("setup"), dict) and "datasets" in setup:
            holder = setup
            at = yaml.key_at(holder, "datasets")
            self._lenient(Problem("unknown-key", "`datasets` is inside `setup`", "move it to the left margin", at))
        if "datasets" not in holder:
            fix = "add `datasets:`, with a `- path: FILE` for each file to install"
            raise FlowmillError("missing-key", "the manifest has no `datasets`", fix, Position(yaml.file, 1))
        files = []
        for entry in self._entries(yaml, holder, "datasets", ("path",), ("type", "path", "description")):
            try:
                files.append(self.root.find(yaml.text(entry, "path"), self.path, yaml.at(entry, "path"), listed=True))
            except FlowmillError as error:
                self.problems.append(error.problem)
        return list(dict.fromkeys(files))

    def documents(self, text: str) -> list[Dataset]:
        yaml = self._load(text)
        if not isinstance(yaml.value, dict):
            raise FlowmillError(
                "wrong-type", "the file is not a mapping", "start it with `documents:`", Position(yaml.file, 1)
            )
        self._check_keys(yaml, yaml.value, ("documents",))
        return self._datasets(yaml, yaml.value, "documents")

    def references(self, text: str, skill: str) -> list[Dataset]:
        """A skill works without its references, so a broken one is only a warning."""
        yaml = load_yaml(text, self.root.shown(self.path))
        aside = Listing(self.path, self.root, self.strict, [])
        datasets = aside._datasets(yaml, yaml.value["skill"], "references")
        self.problems += [p if p.code == "unknown-key" else replace(p, severity="warning") for p in aside.problems]
        # Skills give their guides the same name, so with no metadata one would replace another's.
        return [dataset._replace(metadata=dataset.metadata or {"skill": skill}, skill=skill) for dataset in datasets]

    def _datasets(self, yaml: Yaml, holder: Values, key: str) -> list[Dataset]:
        datasets = []
        for entry in self._entries(yaml, holder, key, ("name", "filename"), _DOCUMENT_KEYS):
            try:
                datasets.append(self._dataset(yaml, entry))
            except FlowmillError as error:
                self.problems.append(error.problem)
        return datasets

    def _dataset(self, yaml: Yaml, entry: Values) -> Dataset:
        from flowmill.gallery.datasets import MAX_MEGABYTES, READERS, SHORT_NAMES

        filename = yaml.text(entry, "filename")
        path = self.root.find(filename, self.path, yaml.at(entry, "filename"))
        filetype = (yaml.text(entry, "filetype") or path.suffix[1:]).lower()
        if not (read := READERS.get(SHORT_NAMES.get(filetype, filetype))):
            cause = f"{filetype!r} is not a filetype for documents"
            raise FlowmillError("unknown-filetype", cause, nearest(filetype, READERS), yaml.at(entry, "filetype"))
        if not isinstance(metadata := entry.get("metadata") or {}, dict):
            fix = "write `key: value` lines under it"
            raise FlowmillError("wrong-type", "`metadata` is not a mapping", fix, yaml.at(entry, "metadata"))
        text = self.root.read(path, MAX_MEGABYTES)
        value = read(text, self.root.shown(path))
        return Dataset(yaml.text(entry, "name"), metadata, value, yaml.at(entry, "name"), filename, filetype, text)

    def _load(self, text: str) -> Yaml:
        yaml = load_yaml(text, self.root.shown(self.path))
        for problem in yaml.problems:
            self._lenient(problem)
        return yaml

    def _entries(
        self, yaml: Yaml, holder: Values, key: str, required: tuple[str, ...], known: Collection[str]
    ) -> Iterator[Values]:
        entries = holder.get(key) or []
        shape = f"write each entry as `- {{{', '.join(f'{name}: ...' for name in required)}}}`"
        if not isinstance(entries, list):
            self.problems.append(Problem("wrong-type", f"`{key}` is not a list", shape, yaml.key_at(holder, key)))
            return
        for index, entry in enumerate(entries):
            at = yaml.at(entries, index)
            if not isinstance(entry, dict):
                self.problems.append(Problem("wrong-type", f"an entry of `{key}` is not a mapping", shape, at))
                continue
            self._check_keys(yaml, entry, known)
            if missing := [name for name in required if not yaml.text(entry, name)]:
                self.problems.append(Problem("missing-key", f"an entry of `{key}` has no `{missing[0]}`", shape, at))
            else:
                yield entry

    def _check_keys(self, yaml: Yaml, mapping: Values, known: Collection[str]) -> None:
        for key in mapping:
            if key not in known:
                at = yaml.key_at(mapping, key)
                self._lenient(Problem("unknown-key", f"{key!r} is not a key here", nearest(key, known), at))

    def _lenient(self, problem: Problem) -> None:
        self.problems.append(replace(problem, severity="error" if self.strict else "warning"))
