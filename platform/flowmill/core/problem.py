"""What went wrong, where, and how to put it right."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


class Position(NamedTuple):
    """A place in a file. Lines and columns count from 1; 0 means unknown."""

    file: str
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return ":".join(str(part) for part in self if part)


@dataclass(frozen=True, slots=True)
class Problem:
    """One mistake, worded for the person who can fix it. `code` is stable; the words are not."""

    code: str
    cause: str
    fix: str = ""
    at: Position | None = None
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        where = f"{self.at}: " if self.at else ""
        level = "warning: " if self.severity == "warning" else ""
        fix = f"\n  fix: {self.fix}" if self.fix else ""
        return f"{where}{level}{self.cause} [{self.code}]{fix}"

    def plain(self) -> list[Any]:
        """As a value that the codec can store."""
        return [self.code, self.cause, self.fix, self.at and list(self.at)]

    @classmethod
    def from_plain(cls, parts: list[Any]) -> "Problem":
        code, cause, fix, at = parts
        return cls(code, cause, fix, at and Position(*at))

    @classmethod
    def from_view(cls, view: Mapping[str, Any]) -> "Problem":
        """From the form that the API shows."""
        at = Position(view["file"], view["line"] or 0, view["column"] or 0) if view["file"] else None
        return cls(view["code"], view["cause"], view["fix"], at, view["severity"])


class FlowmillError(Exception):
    """A failure that users can act on. Doors show it without a traceback."""

    def __init__(self, code: str, cause: str, fix: str = "", at: Position | None = None) -> None:
        self.problem = Problem(code, cause, fix, at)
        super().__init__(str(self.problem))

    @property
    def code(self) -> str:
        return self.problem.code


class NotFound(FlowmillError):
    """The thing named does not exist."""


class Conflict(FlowmillError):
    """The request is sound, but not in the state that things are in."""


class Unavailable(FlowmillError):
    """Something we depend on is down for now; the same request may work later."""


class StoreDown(Unavailable):
    """The store does not answer. A task that meets this has not failed: its run stops, to be taken up again."""


class Overloaded(Unavailable):
    """Too much is waiting already."""


class TooLarge(FlowmillError):
    """A request is past a stated limit."""


class Unauthenticated(FlowmillError):
    """We do not know who is asking."""


class Denied(FlowmillError):
    """We know who is asking, and they may not."""


class Invalid(FlowmillError):
    """A file or request was refused. Holds every problem found, warnings too."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        self.problem = next((p for p in self.problems if p.severity == "error"), self.problems[0])
        Exception.__init__(self, "\n".join(map(str, self.problems)))


def refuse_errors(problems: list[Problem]) -> None:
    """Raise `Invalid` unless all of `problems` are warnings."""
    if any(problem.severity == "error" for problem in problems):
        raise Invalid(problems)


def nearest(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """A fix for a mistyped name: the closest known one, else `otherwise`, else the list of them."""
    from difflib import get_close_matches

    names = sorted(known)
    if close := get_close_matches(name[:200], names, n=1, cutoff=0.7):
        return f"write {close[0]!r}"
    if otherwise or not names:
        return otherwise
    return f"use one of {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}"


class Hints:
    """`nearest`, for a check that may find any number of wrong names. Each search reads every known name."""

    MOST = 20

    def __init__(self) -> None:
        self._given = 0

    def nearest(self, name: str, known: Iterable[str], otherwise: str = "") -> str:
        self._given += 1
        return nearest(name, known, otherwise) if self._given <= self.MOST else otherwise or "check its spelling"
