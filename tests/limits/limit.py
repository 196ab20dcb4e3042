"""A stated limit, and how to try it."""

import io
from collections.abc import Callable
from contextlib import asynccontextmanager
from functools import wraps
from importlib import import_module
from inspect import isawaitable
from typing import NamedTuple

from flowmill import Flowmill
from flowmill.core.problem import FlowmillError

MB = 2**20
AREAS = (
    *("definitions", "expressions", "rows", "runs", "replies", "routes", "crowds", "clocks", "providers"),
    *(
        "storage",
        "scripts",
        "documents",
        "triggers",
        "cuts",
        "outages",
        "commands",
        "warehouse",
        "brokers",
        "local",
        "screens",
    ),
)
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
    extra_memory: int
    """Beyond the usual cap, as for a stand-in in the same process that keeps all that it is sent."""

    async def refusal(self, size, folder):
        """None if this size is taken."""
        try:
            if isawaitable(work := self.attempt(size, folder)):
                await work
        except (FlowmillError, Refused) as error:
            return str(error)
        return None


def limit(under, said, *, over=None, far=None, cheap=False, extra_memory=0):
    """`said` is how the refusal names it. Only a `cheap` one is tried with the other tests."""

    def add(attempt):
        assert attempt.__name__ not in _LIMITS, attempt.__name__
        _LIMITS[attempt.__name__] = Limit(
            attempt, under, over or under + 1, far or 100 * under, said, cheap, extra_memory
        )
        return attempt

    return add


def cap(most, **sides):
    """For a limit past which the rest waits, is cut or goes apart. The attempt gives how much was taken in one."""

    def add(attempt):
        @wraps(attempt)
        async def measured(size, folder):
            taken = await work if isawaitable(work := attempt(size, folder)) else work
            if taken != size:
                raise Refused(f"took {taken} of {size}")

        limit(most, f"took {most} of ", **{"far": 3 * most} | sides)(measured)
        return attempt

    return add


def all_limits():
    for module in AREAS:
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
