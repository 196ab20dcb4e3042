"""Things that a test needs and a user's machine may lack."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def missing(reason):
    """Skip on a user's machine. Fail in CI, where nothing may be missing."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def shared(path):
    """A path in the reference material that lies beside the checkout."""
    found = ROOT.parent / "shared" / path
    if not found.exists():
        missing(f"the reference material is not at {found}")
    return found
