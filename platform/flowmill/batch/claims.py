"""What `only-new` remembers of a file: which of its rows are still to do."""

from bisect import bisect_right
from dataclasses import dataclass, field

from flowmill.core.codec import decode, encode

MOST_TRIES = 3
END = 2**62


@dataclass(slots=True)
class Leftover:
    """Rows are counted from 0 within the file."""

    untried: list[list[int]] = field(default_factory=list)
    """Ranges of rows that were never sent, in order, each a start and a stop."""
    tries: dict[int, int] = field(default_factory=dict)
    """For rows that failed, in how many runs."""
    given_up: dict[int, str] = field(default_factory=dict)
    """With the last error."""
    done: int = 0

    @classmethod
    def decoded(cls, body: bytes | None) -> "Leftover":
        return cls(*decode(body)) if body else cls([[0, END]])

    def encoded(self) -> bytes:
        return encode([self.untried, self.tries, self.given_up, self.done])

    @property
    def is_open(self) -> bool:
        return bool(self.untried or self.tries)

    def is_new(self, position: int) -> bool:
        before = bisect_right(self.untried, [position, END + 1])
        return (before > 0 and position < self.untried[before - 1][1]) or position in self.tries

    def next(self, taken: int, cut_at: int | None) -> "Leftover":
        """What is left if all `taken` rows succeeded. `failed` and `unsent` then correct that, in order of position."""
        cut = END if cut_at is None else cut_at
        untried = [[max(start, cut), stop] for start, stop in self.untried if stop > cut]
        tries = {position: count for position, count in self.tries.items() if position >= cut}
        return Leftover(untried, tries, dict(self.given_up), self.done + taken)

    def reopened(self) -> "Leftover":
        """With a full count of tries for the rows that were given up."""
        return Leftover(self.untried, self.tries | dict.fromkeys(self.given_up, 0), {}, self.done)

    def failed(self, position: int, tries: int, error: str) -> None:
        self.done -= 1
        if tries < MOST_TRIES:
            self.tries[position] = tries
        else:
            self.given_up[position] = error

    def unsent(self, position: int, tries: int) -> None:
        self.done -= 1
        if tries:
            self.tries[position] = tries
            return
        before = bisect_right(self.untried, [position, END + 1])
        if before and self.untried[before - 1][1] == position:
            self.untried[before - 1][1] += 1
        else:
            self.untried.insert(before, [position, position + 1])
