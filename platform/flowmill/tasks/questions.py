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
    # No inbox reads a row's journal, which is also the way to its children, so it would wait for ever.
    if attempt.walk.family.in_row and seconds is None:
        cause = "a batch's row, or a workflow that it calls, cannot ask a person"
        raise FlowmillError("question-in-row", cause, "use `foreach` in place of `batch`")
    shelf, key = store.shelf(ASKING), f"{attempt.run.id}/{attempt.path}"
    if await shelf.get(key) is None:
        await attempt.settle()  # an inbox drops the hint of a run that is not stored
        await shelf.put(key, b"%f" % time.time())
    answer = await attempt.ask(question, seconds)
    await store.commit(shelf.deleting(key))
    return answer
