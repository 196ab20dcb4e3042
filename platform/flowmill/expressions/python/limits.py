"""What one evaluation may spend, and the meter that counts it."""

from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from itertools import chain, compress, repeat
from time import thread_time
from typing import Any, NoReturn

from flowmill.core.problem import FlowmillError

MAX_SOURCE = 100_000
MAX_NESTING = 150
MAX_STEPS = 100_000_000
MAX_SECONDS = 10.0
MAX_TEXT = 200_000_000
MAX_ITEMS = 20_000_000
MAX_BYTES = 1_000_000_000
MAX_BITS = 14_000  # just under the 4,300 digits that Python agrees to print
MAX_WIDTH = 10_000
MAX_DEPTH = 200

SLOT = 8  # bytes counted for each item of a container
VIEWS = frozenset[type]({type({}.keys()), type({}.values()), type({}.items())})
CONTAINERS = frozenset[type]({list, tuple, set, frozenset, dict})
FIXED = frozenset[type]({type(None), bool, float, datetime, date, time, timedelta})
SIZED = CONTAINERS | VIEWS | {str, bytes, range}

_STRIDE = 32  # items of a loop between two charges
_CLOCK_STEPS = 512  # steps between two looks at the clock
_WORTH_REMEMBERING = 512  # bytes; a smaller part is quicker to weigh again


def too_much(cause: str) -> NoReturn:
    raise FlowmillError("expression-limit", cause, "work on less at a time, or move the job to a Python connector")


def check_text(length: int) -> None:
    if length > MAX_TEXT:
        too_much(f"it makes text of more than {MAX_TEXT:,} characters")


def check_items(count: int) -> None:
    if count > MAX_ITEMS:
        too_much(f"it makes more than {MAX_ITEMS:,} items")


def check_bits(bits: float) -> None:
    if bits > MAX_BITS:
        too_much(f"it makes an integer of more than {MAX_BITS:,} bits")


class Lazy(chain[Any]):
    """Every iterator that an expression can hold.

    Python frees instances of a subclass without recursing, so a long chain of them cannot overflow the C stack.
    """

    __slots__ = ()


class Meter:
    """The spending of one evaluation. Counts start as class attributes, so a new meter costs next to nothing."""

    steps = 0
    spent = 0
    next_look = _CLOCK_STEPS
    deadline = 0.0
    functions: dict[str, Any] | None = None

    def step(self, count: int) -> None:
        self.steps += count
        if self.steps > self.next_look:
            if self.steps > MAX_STEPS:
                too_much(f"it takes more than {MAX_STEPS:,} steps")
            self.next_look = self.steps + _CLOCK_STEPS
            # Steps cannot see how long `x in rows` takes; the clock can. Time given to other threads is not counted.
            now = thread_time()
            self.deadline = self.deadline or now + MAX_SECONDS
            if now > self.deadline:
                too_much(f"it takes more than {MAX_SECONDS:g} seconds")

    def spend(self, size: int) -> None:
        """Count `size` bytes of new values."""
        self.spent += size
        if self.spent > MAX_BYTES:
            too_much(f"it makes more than {MAX_BYTES:,} bytes of values in all")

    def made(self, value: Any) -> Any:
        """Count a value just built, but not its parts."""
        kind = type(value)
        if kind is str or kind is bytes:
            check_text(len(value))
            self.spend(len(value))
        elif kind in CONTAINERS:
            check_items(len(value))
            self.spend(len(value) * (SLOT if kind is list or kind is tuple else 5 * SLOT))
        elif kind is int and value.bit_length() > 64:
            check_bits(value.bit_length())
            self.spend(value.bit_length() // 8)
        return value

    def each(self, items: Any, cost: int = 1) -> Iterable[Any]:
        """`items`, at `cost` steps for each one taken."""
        if type(items) in SIZED and len(items) <= _STRIDE:
            self.step(len(items) * cost)
            return items  # type: ignore[no-any-return]
        return compress(items, chain.from_iterable(self._strides(cost)))

    def _strides(self, cost: int) -> Iterator[Iterator[bool]]:
        while True:
            self.step(_STRIDE * cost)
            yield repeat(True, _STRIDE)

    def checked(self, value: Any) -> Any:
        """`value`, once it is known that comparing or hashing it will end."""
        kind = type(value)
        if kind is not str and kind is not int and kind not in FIXED:
            self.weigh(value)
        return value

    def weigh(self, value: Any, others: set[type] | None = None) -> int:
        """The bytes `value` would take if none of its parts were shared. Types that are not plain go in `others`.

        The cost follows the size in memory, however much larger the answer is.
        """
        size = self._weigh((value,), {}, set() if others is None else others, 0)
        self.step(size >> 8)
        return size

    def _weigh(self, parts: Any, known: dict[int, tuple[int, Any]], others: set[type], depth: int) -> int:
        if depth > MAX_DEPTH:
            too_much(f"a value is nested more than {MAX_DEPTH} deep")
        size = SLOT * len(parts)
        for part in chain(parts, parts.values()) if isinstance(parts, dict) else parts:
            kind = type(part)
            if kind is str:
                size += len(part)
            elif kind is int:
                size += part.bit_length() >> 2
            elif kind in FIXED:
                pass
            elif kind is bytes:
                size += len(part)
            else:
                if kind not in CONTAINERS:
                    others.add(kind)
                    if kind not in VIEWS and not isinstance(part, list):
                        size += SLOT * len(part) if kind is range else 0
                        continue
                if known and id(part) in known:
                    size += known[id(part)][0]
                    continue
                inner = self._weigh(part, known, others, depth + 1)
                if inner > _WORTH_REMEMBERING:
                    known[id(part)] = inner, part  # holding the part keeps its id from being used again
                size += inner
                if size > MAX_BYTES:
                    break
        if size > MAX_BYTES:
            too_much(f"a value would take more than {MAX_BYTES:,} bytes when written out")
        return size
