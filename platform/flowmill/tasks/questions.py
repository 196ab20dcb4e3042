"""Asking a person, so that an inbox finds the question without reading the journal of every run that sleeps."""

import time
from typing import Any

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.engine.attempt import Attempt
from flowmill.stores.store import Store

ASKING = "asking"
"""A shelf of when each `RUN/PATH` began to ask. It is only a hint: the journal says whether the question is open."""


async def ask(attempt: Attempt, store: Store, question: Values, seconds: float | None) -> Any:
    """As `Attempt.ask`."""
    if attempt.walk.outer and seconds is None:  # no inbox reads a row's journal, so it would wait for ever
        raise FlowmillError("question-in-row", "a batch's row cannot ask a person", "use `foreach` in place of `batch`")
    shelf, key = store.shelf(ASKING), f"{attempt.run.id}/{attempt.path}"
    if await shelf.get(key) is None:
        await attempt.settle()  # an inbox drops the hint of a run that is not stored
        await shelf.put(key, b"%f" % time.time())
    answer = await attempt.ask(question, seconds)
    await store.commit(shelf.deleting(key))
    return answer
