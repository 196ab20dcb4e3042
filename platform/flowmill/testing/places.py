"""Which task is at work, and the names by which a test may mean it."""

import re
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from flowmill.core.codec import Values
from flowmill.core.problem import Position
from flowmill.engine.attempt import Attempt

NOTIFY = "notify"
"""The name for notices, which no task sends."""
APPROVE = "approve-"
"""Before a tool's name, for the approval of its calls."""
_MARKS = re.compile(r"\{\d+\}|[@~]\d+|!+\d*")
_NUMBERS = re.compile(r"\[\d+\]|#\d+")


@dataclass(eq=False)
class Place:
    """One attempt at a task."""

    trail: tuple[str, ...]
    """From the tested workflow's name, through tasks and child workflows, to its own. An item is `name[2]`."""
    type: str = ""
    at: Position | None = None
    inputs: Values = field(default_factory=dict)
    attempt: Attempt | None = None
    has_called: bool = False

    @property
    def name(self) -> str:
        return bare(self.trail[-1])

    def is_meant_by(self, name: str) -> bool:
        """`ask`, `ask[2]` and `child/ask` all may mean the `ask` in `main/call/child/each/ask[2]`."""
        if name == self.name:
            return True
        *above, own = name.split("/")
        outer = iter(self.trail[:-1])
        return _is(own, self.trail[-1]) and all(any(_is(wanted, step) for step in outer) for wanted in above)


HERE: ContextVar[Place | None] = ContextVar("place", default=None)


def here() -> Place:
    return HERE.get() or Place((NOTIFY,))


def trail_of(attempt: Attempt, caller: Place | None) -> tuple[str, ...]:
    """`caller` is the task that started the attempt's run, or its row."""
    steps = filter(None, _MARKS.sub("", attempt.path).split("/"))
    return (*(caller.trail if caller else ()), *attempt.walk.plan.name.split("/"), *steps)


def bare(step: str) -> str:
    return _NUMBERS.sub("", step)


def _is(wanted: str, step: str) -> bool:
    return wanted in (step, step.partition("[")[0], bare(step))


def fits(pattern: Any, call: Values) -> bool:
    """A text is looked for anywhere in the call. A map names some of its parts."""
    if isinstance(pattern, dict):
        return has(pattern, call)
    return any(has(f"*{pattern}*", str(leaf)) for leaf in _leaves(call))


def has(pattern: Any, value: Any) -> bool:
    """A map may leave keys out, and in a text `*` stands for anything."""
    if isinstance(pattern, dict) and isinstance(value, dict):
        return all(key in value and has(part, value[key]) for key, part in pattern.items())
    if isinstance(pattern, list) and isinstance(value, list):
        return len(pattern) == len(value) and all(map(has, pattern, value))
    if isinstance(pattern, str) and isinstance(value, str):
        from fnmatch import fnmatchcase

        return fnmatchcase(value, re.sub(r"[\[?]", r"[\g<0>]", pattern))
    return bool(pattern == value)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield value
