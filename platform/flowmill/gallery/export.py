"""Stored definitions, written out as a template's zip."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import yaml

from flowmill.core.codec import Values
from flowmill.core.definition import Definition
from flowmill.core.problem import Conflict
from flowmill.formats.workflow import read_definitions
from flowmill.gallery.records import Record

SHORTEST_SECRET = 16
"""Shorter values are regions, project names and the like, which definitions hold by chance."""


def export(
    record: Record, definitions: Sequence[Definition], data: Sequence[Values], secrets: Mapping[str, str | None]
) -> bytes:
    """`data` has the fields of each `Dataset`. Raises if one of `secrets` has been pasted into a file."""
    files: dict[str, str] = {}
    datasets = []
    for number, (text, held) in enumerate(_texts(definitions), 1):
        beside = {str(each.body["filename"]): each.attachment for each in held if each.attachment}
        skills = {each.name for each in held if each.kind == "skill"}
        beside |= {each["filename"]: each["text"] for each in data if each["skill"] in skills}
        beside = {posixpath.normpath(name.replace("\\", "/")): text for name, text in beside.items()}
        # A file keeps its `filename`, so one that starts with `../` needs as many folders above it.
        depth = max((name.split("/").count("..") for name in beside), default=0)
        stem = f"{held[0].kind}s/{number}-{_plain(held[0].name)}"
        folder = posixpath.join(stem, *["inner"] * depth)
        path = f"{folder}/_definition.yml" if beside else f"{stem}.yml"
        files |= {posixpath.normpath(f"{folder}/{name}"): text for name, text in beside.items()} | {path: text}
        datasets.append({"type": held[0].kind, "path": path})
    index = []
    for number, each in enumerate((each for each in data if not each["skill"]), 1):
        filename = f"{number}-{_plain(posixpath.basename(each['filename']))}"
        files[f"documents/{filename}"] = each["text"]
        index.append({key: each[key] for key in ("name", "filetype", "metadata")} | {"filename": filename})
    if index:
        files["documents/_index.yml"] = _dump({"documents": index})
        datasets.append({"type": "documents", "path": "documents/_index.yml"})
    setup = {key: getattr(record, key) for key in ("title", "description", "value", "version")}
    files["_install.yml"] = _dump({"setup": setup, "datasets": datasets})
    _refuse_secrets(files, secrets)
    packed = BytesIO()
    with ZipFile(packed, "w", ZIP_DEFLATED) as archive:
        for path, text in files.items():
            archive.writestr(f"{record.name}/{path}", text)
    return packed.getvalue()


def _texts(definitions: Sequence[Definition]) -> list[tuple[str, list[Definition]]]:
    """Each file as it was written, comments and all, unless it holds other definitions too."""
    by_source: dict[str, list[Definition]] = {}
    for definition in definitions:
        by_source.setdefault(definition.source, []).append(definition)
    texts = []
    for source, held in by_source.items():
        if len(read_definitions(source, held[0].at.file)[0]) == len(held):
            texts.append((source, held))
        else:
            texts += [(_dump({each.kind: each.body}), [each]) for each in held]
    return texts


def _refuse_secrets(files: Mapping[str, str], secrets: Mapping[str, str | None]) -> None:
    for name, value in secrets.items():
        for path, text in files.items():
            if value and len(value) >= SHORTEST_SECRET and value in text:
                cause = f"the export's {path} would hold the value of the secret {name}"
                raise Conflict("secret-in-export", cause, f"write ${name} in its place")


def _plain(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name)[:50]


class _Dumper(yaml.SafeDumper):
    """PyYAML writes YAML 1.1, which leaves text such as `1e3` and `0o7` unquoted."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else None if data[:1].isalpha() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def _dump(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
