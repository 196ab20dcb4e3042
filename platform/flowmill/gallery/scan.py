"""Finds the YAML files in a folder, and tells ours from other programs'."""

import os
import re
import stat
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from flowmill.formats.workflow.checks import CHECK_KEYS
from flowmill.gallery.root import MANIFESTS, YAML_SUFFIXES, manifest_in
from flowmill.gallery.stamps import stamp

SETTINGS_FILES = ("flowmill.yml", "flowmill.yaml")
MAX_ENTRIES = 200_000
MAX_UNDECLARED_ENTRIES = 5_000

_OTHERS_FOLDERS = {"node_modules", "site-packages", "__pycache__", "_files"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
_NO_DEFINITIONS = {*SETTINGS_FILES, *MANIFESTS, "project.manifest.yml"}
# CI, Compose, Kubernetes and prompt-testing files may have a `workflow`, `agent` or `prompts` beside these.
_OTHERS_KEYS = {"apiVersion", "include", "image", "openapi", "providers", "services", "stages", "steps", "tests"}
_KEY = re.compile(r"""^( *)(?:\{ *)?["']?(\w[\w.-]*)["']? *:""", re.MULTILINE)
_UNDECODED = re.compile("[\udc80-\udcff]")  # in a file name that is not UTF-8
_IN_CHECKS = re.compile(r"""[ {]["']?(workflow|expect|mocks)["']? *:|^workflow:""", re.MULTILINE)
_NAMED = re.compile(r"""\bname["']? *:""")


@dataclass(slots=True)
class Scan:
    """Paths are relative to the folder scanned, and sorted."""

    files: list[str] = field(default_factory=list)
    """YAML files, but for those in the templates and projects below."""
    within: list[str] = field(default_factory=list)
    """The YAML files in the templates below, listed or not."""
    manifests: list[str] = field(default_factory=list)
    """Of the templates below the folder."""
    projects: list[str] = field(default_factory=list)
    """Folders below that have a `flowmill.yml` of their own."""
    stamps: dict[str, str] = field(default_factory=dict)
    """Of the folders searched. While they hold, another scan would find the same."""
    complete: bool = True


def settings_file(folder: Path) -> Path | None:
    """The file that marks a folder as a project."""
    return next((folder / name for name in SETTINGS_FILES if os.path.isfile(folder / name)), None)


def is_shared(folder: Path) -> bool:
    """Whether a folder holds all sorts of things: the user's home, the top of the disk, or one like `/tmp`."""
    if folder == folder.parent or os.path.realpath(folder) == os.path.realpath(os.path.expanduser("~")):
        return True
    return os.path.isdir(folder) and bool(folder.stat().st_mode & stat.S_ISVTX)


def scan(folder: Path, state: Path | None = None, most: int = MAX_ENTRIES) -> Scan:
    """Goes no deeper once it has seen `most` entries. Follows no link to a folder, and stays out of `state`."""
    found = Scan()
    waiting = deque([("", False)])
    while waiting and most >= 0:
        prefix, in_template = waiting.popleft()
        found.stamps[prefix] = stamp(os.path.join(folder, prefix))
        entries = _entries(os.path.join(folder, prefix))
        most -= len(entries)
        if prefix:
            if not _ENVIRONMENT_MARKS.isdisjoint(entries):
                continue
            if any(name in entries for name in SETTINGS_FILES):
                found.projects.append(prefix)
                continue
            if manifest := next((name for name in MANIFESTS if name in entries), None):
                found.manifests.append(prefix + manifest)
                in_template = True
        for name, entry in entries.items():
            if name.startswith(".") or _UNDECODED.search(name):
                continue
            if entry.is_dir(follow_symlinks=False):
                if name not in _OTHERS_FOLDERS and entry.path != str(state):
                    waiting.append((f"{prefix}{name}/", in_template))
            elif name.endswith(YAML_SUFFIXES) and name not in _NO_DEFINITIONS:
                (found.within if in_template else found.files).append(prefix + name)
    for paths in (found.files, found.within, found.manifests, found.projects):
        paths.sort()
    found.complete = not waiting
    return found


def scan_project(folder: Path, state: Path) -> Scan:
    """What a project loads, its own manifest among the others.

    A folder with no `flowmill.yml` may be any folder that a command was typed in. So its templates wait to be
    installed, and if it is large or shared only the files at its top count.
    """
    if settings_file(folder):
        found = scan(folder, state)
    else:
        found = scan(folder, state, 0 if is_shared(folder) else MAX_UNDECLARED_ENTRIES)
        found.manifests = []
        found.files = [file for file in found.files if found.complete or "/" not in file]
    if manifest := manifest_in(folder):
        found.manifests.append(manifest.name)
    return found


def _entries(folder: str) -> dict[str, os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry for entry in entries}
    except OSError:  # not ours to read, or gone meanwhile
        return {}


def top_keys(text: str) -> list[str]:
    """The least indented keys. Read without parsing, so that broken YAML has them too."""
    keys = _KEY.findall(text)
    margin = min((indent for indent, _ in keys), default="")
    return [key for indent, key in keys if indent == margin]


def has_checks(text: str) -> bool:
    """Whether it has our `tests`. Other programs' files have such a root key too."""
    return bool(_IN_CHECKS.search(text)) and not CHECK_KEYS.keys().isdisjoint(top_keys(text))


def is_ours(text: str, root_keys: set[str]) -> bool:
    """Whether a file that nothing names is meant for Flowmill, even if it is broken or its root key mistyped."""
    keys = set(top_keys(text))
    if not re.search(r"\b(variants|score)\W?:", text):  # other programs have `evals` too
        root_keys = root_keys - {"eval", "evals"}
    if has_checks(text):
        root_keys = {*root_keys, *CHECK_KEYS}
    if keys & root_keys:
        return keys <= root_keys or (keys.isdisjoint(_OTHERS_KEYS - root_keys) and bool(_NAMED.search(text)))
    if len(keys) != 1 or (key := keys.pop()).removesuffix("s") in root_keys:
        return False
    from difflib import get_close_matches

    return bool(get_close_matches(key.lower(), root_keys, cutoff=0.85) and _NAMED.search(text))
