"""Tells whether files have changed, without opening them."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000  # of file systems that keep whole seconds
_TOO_FRESH = "fresh"


def stamp(path: Path | str) -> str:
    """Changes whenever the file does, or a folder's list of names. Take it before reading. Empty for no file."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    changed = status.st_ctime_ns
    # A second edit within the clock's tick would leave the same times, so such a stamp is not to be trusted.
    if abs(time.time_ns() - changed) < (_TICK_NS if changed % 10**9 else _COARSE_TICK_NS):
        return _TOO_FRESH
    return f"{status.st_mtime_ns} {changed} {status.st_size} {status.st_ino}"


def hold(stamps: Mapping[str, str], folder: Path) -> bool:
    """Whether these stamps, by path from `folder`, are all still true."""
    start = f"{folder}/"
    return all(was != _TOO_FRESH and stamp(start + path) == was for path, was in stamps.items())
