"""A stated limit, and how to try it."""

import io
from collections.abc import Callable
from contextlib import asynccontextmanager
from importlib import import_module
from inspect import isawaitable
from typing import NamedTuple

from flowmill import Flowmill
from flowmill.core.problem import FlowmillError

MB = 2**20
_LIMITS = {}


class Refused(Exception):
    """For a refusal that is not raised: a failed row or run, or a status."""


class Limit(NamedTuple):
    attempt: Callable
    """Takes a size and an empty folder. Where that size is taken, it asserts that nothing was lost."""
    under: int
    over: int
    far: int
    said: str
    is_cheap: bool

    async def refusal(self, size, folder):
        """None if this size is taken."""
        try:
            if isawaitable(work := self.attempt(size, folder)):
                await work
        except (FlowmillError, Refused) as error:
            return str(error)
        return None


def limit(under, said, *, over=None, far=None, cheap=False):
    """`said` is how the refusal names it. Only a `cheap` one is tried with the other tests."""

    def add(attempt):
        _LIMITS[attempt.__name__] = Limit(attempt, under, over or under + 1, far or 100 * under, said, cheap)
        return attempt

    return add


def all_limits():
    for module in ("definitions", "rows", "runs", "replies", "routes"):
        import_module(f"tests.limits.{module}")
    return _LIMITS


def fill(file, piece, count):
    """Without holding it all, so that only the product's memory is measured."""
    for start in range(0, count, step := max(MB // len(piece), 1)):
        file.write(piece * min(step, count - start))


def made(path, piece, count, before=b"", after=b"", opener=io.open):
    with opener(path, "wb") as file:
        file.write(before)
        fill(file, piece, count)
        file.write(after)
    return path


@asynccontextmanager
async def mill_in(folder, environ=None, **settings):
    async with Flowmill(folder / ".flowmill", folder, environ or {}, **settings) as mill:
        yield mill
