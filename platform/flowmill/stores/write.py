"""A change that is prepared now and committed later, together with others."""

from collections.abc import Callable, Generator
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Write(Generic[T]):
    """Made by one part of a store, and meaningful only to the same store's `commit`.

    `apply` is the back end's own, and gets its open transaction. It runs again if that has to be retried, so it
    must change nothing outside it. If it raises, its changes are undone and the committer gets the error.
    `slow` marks work of more than about a millisecond, which is kept off the event loop.
    If `needs`, an earlier write, has failed, so does this one.
    """

    __slots__ = ("apply", "failure", "needs", "slow")

    def __init__(self, apply: Callable[[Any], Any], *, slow: bool = False) -> None:
        self.apply = apply
        self.slow = slow
        self.needs: Write[Any] | None = None
        self.failure: Exception | None = None


Steps = Generator[Write[Any], Any, T]
"""Yields writes, is sent the result of each, and returns the result of the whole."""
