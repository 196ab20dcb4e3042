"""Where the definitions and templates that come with Flowmill lie."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]

LIBRARY = _PACKAGE / "library" if os.path.isdir(_PACKAGE / "library") else _PACKAGE.parents[1]
"""Inside the package when installed from a wheel; otherwise the top of the repository."""


def template_folder(name: str) -> Path | None:
    """`name` may be any text."""
    return next((folder for folder in LIBRARY.glob("templates/*") if folder.name == name), None)
