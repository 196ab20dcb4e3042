"""Which file a name belongs to, when several define it."""

from collections.abc import Iterable
from typing import NamedTuple

from flowmill.core.definition import Kind
from flowmill.core.problem import Position, Problem

Name = tuple[Kind, str]


class Claim(NamedTuple):
    name: Name
    at: Position
    manifest: str
    """The manifest that lists the file, if one does."""


def settle(claims: Iterable[Claim]) -> tuple[dict[Name, Claim], list[tuple[Name, Problem]]]:
    """The claim that stands for each name, and the clashes. Give the claims of unlisted files first.

    Where there is an order, the later one wins with a warning: within a manifest, and for a listed file over an
    unlisted one. Any other clash is an error.
    """
    winners: dict[Name, Claim] = {}
    clashes = []
    for claim in claims:
        if first := winners.get(claim.name):
            ordered = bool(claim.manifest and first.manifest in ("", claim.manifest))
            clashes.append((claim.name, _defined_twice(first, claim, ordered)))
        winners[claim.name] = claim
    return winners, clashes


def _defined_twice(first: Claim, second: Claim, ordered: bool) -> Problem:
    kind, name = first.name
    here, there = (Position(claim.at.file, claim.at.line) for claim in (first, second))
    cause = f"the {kind} {name!r} is defined in {here} and in {there}{', which wins' if ordered else ''}"
    return Problem("defined-twice", cause, "rename or remove one", second.at, "warning" if ordered else "error")
