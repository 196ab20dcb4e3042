"""Rules out most of many texts as parts of some bytes, in a time that does not grow with their number."""

from collections.abc import Collection, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")

WORD = 4
SHORTEST = 2 * WORD - 1
"""Wherever a text of this length lies, it covers one of the words into which the bytes are cut."""
FEW = 8
"""Items that are quicker to search for one by one."""


class Sieve(Generic[T]):
    """One thread may add while others sift."""

    def __init__(self) -> None:
        self.items: list[T] = []
        self._first: list[tuple[bytes, T]] = []
        self._always: list[T] = []
        self._by_word: dict[int, list[T]] = {}

    def add(self, item: T, texts: Sequence[bytes]) -> None:
        if min(map(len, texts)) < SHORTEST:
            self._always.append(item)
        else:
            # From the end, since keys of one kind begin alike.
            for word in {word for text in texts for at in range(WORD) for word in _words(text[-SHORTEST:][at:])}:
                self._by_word.setdefault(word, []).append(item)
        if len(self.items) < FEW:
            self._first += [(text, item) for text in texts]
        self.items.append(item)

    def sift(self, data: bytes) -> Collection[T]:
        """Every item with a text in `data`, and perhaps others."""
        if len(self.items) <= FEW:
            find = data.find  # several times quicker than `in`, which first tries to take a text for a number
            return {item: None for text, item in self._first if find(text) >= 0}
        hits = (item for word in self._by_word.keys() & _words(data) for item in self._by_word[word])
        return dict.fromkeys([*self._always, *hits])


def _words(data: bytes) -> memoryview:
    return memoryview(data)[: len(data) - len(data) % WORD].cast("I")
