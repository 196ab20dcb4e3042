"""What the fuzzers share."""

import re
from contextlib import ExitStack

from flowmill.core.problem import Position
from flowmill.expressions.python import limits, patterns

AT = Position("fuzz.yml", 3, 5)
AT_THE_END = ExitStack()
AWKWARD = [*"\0\t\r\n\f\\'\"#é٣²ß😀\xa0\x85\u2028\ufeff\ud800“”"]


def expand(pick, leaves, forms, kind, depth):
    """Text of a kind. In a form, the capital that names a kind stands for text of that kind, in brackets."""
    if depth == 0 or (depth < 3 and pick.random() < 0.4):
        return pick.choice(leaves[kind])
    hole = rf"(?<![\w%.])[{''.join(forms)}]\b"
    return f"({re.sub(hole, lambda found: expand(pick, leaves, forms, found[0], depth - 1), pick.choice(forms[kind]))})"


def listed(**kinds):
    return {kind: [each.strip() for each in text.split(";")] for kind, text in kinds.items()}


def mutate(pick, text, pieces):
    """With a few stretches cut, repeated or replaced by one of `pieces`."""
    for _ in range(pick.choice([1, 1, 2, 4])):
        start = pick.randint(0, len(text))
        end = start + pick.choice([0, 0, 1, 1, 3, 10])
        new = pick.choice(
            ["", text[start:end] * pick.choice([2, 2, 300]), pick.choice(AWKWARD), *pick.sample(pieces, 3)]
        )
        text = text[:start] + new + text[end:]
    return text


def lower_limits():
    """So that a runaway costs little. `test_limits.py` tries the real ones."""
    limits.MAX_SECONDS, limits.MAX_STEPS, patterns.MAX_MATCH_SECONDS = 2, 300_000, 1
    limits.MAX_BYTES, limits.MAX_TEXT, limits.MAX_ITEMS = 5_000_000, 1_000_000, 100_000
