"""Runs seeded random cases through one fuzzer, and prints the shortest case of each kind of failure.

    python -m tests.fuzz expressions --cases 100000 --seed 7

A fuzzer is a module here with `WAYS`: functions that take a `Random`, and give a case and what checks it. A check
returns a word for how the case went, so that a fuzzer whose cases are all refused can be told from one that works.
"""

import argparse
import json
import resource
import signal
import sys
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from importlib import import_module
from random import Random

from tests.fuzz.grammar import AT_THE_END

MEMORY = 2 * 2**30
SECONDS = 10
"""Of processor time, for one case."""


class Overdue(BaseException):
    pass


def overdue(*_):
    raise Overdue


def fuzz(ways, cases, seed):
    outcomes, failures = Counter(), {}
    for number in range(cases):
        way = ways[number % len(ways)]
        case, check = way(Random(f"{seed}/{number}"))
        signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS)
        try:
            with warnings.catch_warnings(record=True, action="always") as caught:
                outcome = check(case)
            assert not caught, f"a warning got out: {caught[0]}"
        except (Exception, Overdue) as error:
            outcome, last = "failure", traceback.extract_tb(error.__traceback__)[-1]
            kind = way.__name__, type(error), last.filename, last.lineno, str(error)[:12]
            report = f"{way.__name__}, case {number}: {case!r:.3000}\n  {last.filename}:{last.lineno}: {error!r:.400}"
            failures[kind] = min(failures.get(kind, report), report, key=len)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        outcomes[f"{way.__name__}: {outcome}"] += 1
    return dict(sorted(outcomes.items())), list(failures.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fuzzer", choices=["expressions", "pebble", "cron", "filters", "definitions"])
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.signal(signal.SIGVTALRM, overdue)
    with AT_THE_END:
        outcomes, failures = fuzz(import_module(f"tests.fuzz.{given.fuzzer}").WAYS, given.cases, given.seed)
    print(json.dumps(outcomes))
    sys.exit("\n".join(failures) or None)


main()
