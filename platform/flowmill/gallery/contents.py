"""What one YAML file holds, with the scripts and data that it names."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from flowmill.core.definition import Definition
from flowmill.core.problem import FlowmillError, NotFound, Position, Problem
from flowmill.formats.workflow import ROOT_KEYS, read_definitions
from flowmill.formats.yaml import load_yaml, read_text
from flowmill.gallery.listings import Dataset, Listing, problems_in
from flowmill.gallery.names import Name
from flowmill.gallery.root import MANIFESTS, Root
from flowmill.gallery.scan import is_ours, top_keys

MAX_ATTACHMENT_MEGABYTES = 32

_NAME_LINE = re.compile(r"""^([ \t-]*)name:[ "']*+([^"'#\n]*[^"'#\s])""", re.MULTILINE)
_FLOW_LINE = re.compile(r"""^(id|namespace):[ "']*([\w.-]+)""", re.MULTILINE)
_CONTENT = re.compile(r"^[ \t]*(?!---\s*$)[^#\s]", re.MULTILINE)


@dataclass(slots=True)
class Contents:
    definitions: list[Definition] = field(default_factory=list)
    documents: list[Dataset] = field(default_factory=list)
    listed: list[Path] = field(default_factory=list)
    """The files that a manifest lists."""
    problems: list[Problem] = field(default_factory=list)
    text: str = ""

    @property
    def names(self) -> list[Name]:
        """What the file defines, or seems to if it is broken: its least indented names, under its root keys."""
        names = [(definition.kind, definition.name) for definition in self.definitions]
        if any(problem.severity == "error" for problem in self.problems):
            kinds = [ROOT_KEYS[key] for key in dict.fromkeys(top_keys(self.text)) if key in ROOT_KEYS]
            lines = _NAME_LINE.findall(self.text)
            margin = min((len(indent) for indent, _ in lines), default=0)
            if (own := dict(_FLOW_LINE.findall(self.text))).keys() == {"id", "namespace"}:
                names.append(("flow", f"{own['namespace']}/{own['id']}"))
            names += [(kind, name) for kind in kinds for indent, name in lines if len(indent) == margin]
        return names


def read_file(path: Path, root: Root, *, strict: bool = False, if_ours: bool = False) -> Contents:
    """Never raises. With `if_ours`, a file that is meant for another program counts as holding nothing."""
    contents = Contents()
    file = root.shown(path)
    try:
        text = read_text(root.find(path.name, path, Position(file)))
    except FlowmillError as error:
        # Whose it is cannot be told. Only a wrong encoding is more likely a slip than another program's file.
        doubtful = if_ours and error.code != "file-not-utf8"
        return Contents(problems=[replace(error.problem, severity="warning" if doubtful else "error")])
    listing = Listing(path, root, strict, contents.problems)
    try:
        if path.name in MANIFESTS:
            contents.listed = listing.manifest(text)
        elif if_ours and not (is_ours(text, {*ROOT_KEYS, "documents"}) or {"namespace", "tasks"} <= {*top_keys(text)}):
            return contents
        elif not _CONTENT.search(text):
            cause = "the file is empty"
            contents.problems.append(Problem("empty-file", cause, "fill it or remove it", Position(file, 1), "warning"))
        elif "documents" in (keys := top_keys(text)) and set(keys).isdisjoint(ROOT_KEYS):
            contents.documents = listing.documents(text)
        else:
            _read_definitions(text, listing, contents)
    except FlowmillError as error:
        contents.problems += problems_in(error)
    contents.text = text
    return contents


def _read_definitions(text: str, listing: Listing, contents: Contents) -> None:
    definitions, problems = read_definitions(text, listing.root.shown(listing.path), strict=listing.strict)
    contents.problems += problems
    for definition in definitions:
        if definition.kind == "connector":
            definition = _checked_connector(definition, listing)
        elif definition.kind == "skill" and definition.body.get("references"):
            contents.documents += listing.references(text, definition.name)
        contents.definitions.append(definition)


def _checked_connector(connector: Definition, listing: Listing) -> Definition:
    """With the file that it names attached. A connector that stands for a model needs none."""
    from flowmill.connectors import check_connector
    from flowmill.models import is_model_connector

    if connector.body.get("filename"):
        yaml = load_yaml(connector.source, connector.at.file)
        body = yaml.value["connector"]
        try:
            path = listing.root.find(yaml.text(body, "filename"), listing.path, yaml.at(body, "filename"))
            connector = replace(connector, attachment=listing.root.read(path, MAX_ATTACHMENT_MEGABYTES))
        except FlowmillError as error:
            needless = isinstance(error, NotFound) and is_model_connector(connector.name)
            listing.problems.append(replace(error.problem, severity="warning" if needless else "error"))
            return connector
    if connector.attachment or not is_model_connector(connector.name):
        listing.problems += check_connector(connector)
    return connector
