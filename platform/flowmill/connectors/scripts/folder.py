"""The folder that a script works in. No name or link leads out of it."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from flowmill.core.caller import Caller
from flowmill.core.ids import derived_id
from flowmill.core.problem import FlowmillError

_GLOB = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_GLOB_PART = re.compile(r"\*\*/?|\[!?[^]]+]|\{[^{}]*}|.", re.DOTALL)


class Folder:
    """It lies in the run's folder, so a resumed run finds it again. Its methods block."""

    def __init__(self, place: Path) -> None:
        self.place = place
        """Holds the folder, and beside it what its scripts need but should not see among their files."""
        self.path = place / "work"

    @classmethod
    def of(cls, caller: Caller, *key: str) -> "Folder":
        """The same key gives the same folder throughout a run."""
        return cls(caller.folder().resolve() / "scripts" / derived_id(*key))

    def create(self, *, empty: bool) -> None:
        if empty:
            self.remove()
        self.place.mkdir(0o700, parents=True, exist_ok=True)
        self.path.mkdir(exist_ok=True)

    def remove(self) -> None:
        shutil.rmtree(self.place, ignore_errors=True)

    @contextmanager
    def adding(self, name: str) -> Iterator[Path]:
        """Where to write the file of that name."""
        path = self._inside(name)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            yield path
        except OSError as error:
            cause = f"{name[:200]!r} cannot be written in the working folder: {error.strerror}"
            raise FlowmillError("file-not-writable", cause, "check the name, and free disk space") from None

    def names(self, globs: Iterable[str]) -> list[str]:
        """The files and links that match any glob, in order. `*` stays within a folder and `**` does not."""
        patterns = [self._pattern(glob) for glob in globs]
        found = []
        for parent, folders, files in os.walk(self.path) if patterns else ():
            links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
            prefix = f"{parent}/".removeprefix(f"{self.path}/")
            found += [prefix + name for name in files + links if any(p.fullmatch(prefix + name) for p in patterns)]
        return sorted(found)

    def files(self, globs: Iterable[str]) -> dict[str, Path]:
        """The plain files among `names`. Raises if one is a link to the outside."""
        return {name: path for name in self.names(globs) if (path := self._inside(name)).is_file()}

    def _inside(self, name: str) -> Path:
        path = self.path if "\0" in name else Path(os.path.realpath(self.path / name))
        if self.path not in path.parents:
            raise _outside(name)
        return path

    def _pattern(self, glob: str) -> re.Pattern[str]:
        glob = glob.removeprefix("glob:").removeprefix(f"{self.path}/").removeprefix("./")
        if glob.startswith("/") or ".." in glob.split("/"):
            raise _outside(glob)
        try:
            # A file's own name always finds it, whatever brackets it has.
            return re.compile(f"{re.escape(glob)}|{glob_regex(glob)}", re.DOTALL)
        except re.error as error:
            raise FlowmillError("bad-glob", f"{glob!r} is not a glob: {error.msg}", "write one like *.csv") from None


def glob_regex(glob: str) -> str:
    """`*` stays within a folder and `**` does not."""

    def translated(part: str) -> str:
        if part in _GLOB or len(part) == 1:
            return _GLOB.get(part) or re.escape(part)
        if part[0] == "{":
            return f"(?:{'|'.join(map(glob_regex, part[1:-1].split(',')))})"
        return part.replace("[!", "[^", 1)

    return "".join(map(translated, _GLOB_PART.findall(glob)))


def _outside(name: str) -> FlowmillError:
    cause = f"{name[:200]!r} is not a file inside the working folder"
    return FlowmillError(
        "outside-working-folder", cause, "use a relative name, with no `..` and no link that leads out"
    )
