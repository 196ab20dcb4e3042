"""The definitions and templates that come with Flowmill."""

import os
import re
from functools import cache
from pathlib import Path

from flowmill.core.definition import Definition, Kind
from flowmill.core.library import LIBRARY
from flowmill.core.problem import refuse_errors

_NAME = re.compile(r"\w[\w.-]*")


def builtin(kind: Kind, name: str) -> Definition | None:
    """The library's definition of this name, which stands in `<kind>s/<name>.yml`."""
    path = LIBRARY / f"{kind}s" / f"{name}.yml"
    if not _NAME.fullmatch(name) or not os.path.isfile(path):
        return None
    return next((found for found in _read(path) if (found.kind, found.name) == (kind, name)), None)


def builtin_templates() -> dict[str, Path]:
    """Each template's folder, by name."""
    from flowmill.gallery.root import manifest_in

    return {folder.name: folder for folder in sorted(LIBRARY.glob("templates/*")) if manifest_in(folder)}


@cache
def _read(path: Path) -> list[Definition]:
    from flowmill.gallery.contents import read_file
    from flowmill.gallery.root import Root

    contents = read_file(path, Root(LIBRARY))
    refuse_errors(contents.problems)
    return contents.definitions
