"""Reads an ended part's results into spares, which the next pass over the input gives to their rows."""

from collections.abc import Iterator
from typing import BinaryIO

import orjson

from flowmill.batch.checkpoint import Checkpoint
from flowmill.batch.direct import STOPPING, describe
from flowmill.batch.parts import Part
from flowmill.core.budget import Replies
from flowmill.core.caller import Caller
from flowmill.core.problem import FlowmillError
from flowmill.core.usage import Usage
from flowmill.models.asking import whole_text
from flowmill.models.batches.api import BatchApi, Outcome, Remote, unanswered
from flowmill.models.failures import Passing
from flowmill.models.prices import BATCH_SHARE, Price
from flowmill.models.provider import Answer
from flowmill.models.structured import Misfit, shape_of
from flowmill.stores.batches import Spare, Status

MOST_ROUNDS = 3
_CHUNK = 1000


class Results:
    """The counts are whole once `spares` has run out."""

    def __init__(
        self, part: Part, api: BatchApi, price: Price | None, seen: Replies, checkpoint: Checkpoint, *, is_last: bool
    ) -> None:
        """Unless `is_last`, an unanswered row gets no spare, and so is sent again."""
        self._part, self._api, self._price, self._seen = part, api, price, seen
        self._checkpoint, self._is_last = checkpoint, is_last
        self._shape = None if part.schema is None else shape_of(part.schema)
        self._calls = self._input = self._output = self._unmetered = 0
        self._cost = 0.0
        self.unanswered = 0
        self.stop: FlowmillError | None = None
        """A failure that is the job's and not a row's."""

    @property
    def usage(self) -> Usage:
        return Usage(self._part.model, self._input, self._output, self._cost if self._price else None, self._calls)

    @property
    def charge(self) -> float:
        """To the budgets, for which a reply with no count of tokens costs what was set aside for it."""
        return self._cost + self._unmetered * self._part.reserved / self._part.rows

    def spares(self, remote: Remote, file: BinaryIO) -> Iterator[list[Spare]]:
        part, chunk = self._part, []
        for place, outcome in self._outcomes(remote, file):
            if settled := self._settled(outcome):
                chunk.append(Spare(part.digest(place), part.spare_number(place), *settled))
            if len(chunk) == _CHUNK:
                yield chunk
                chunk = []
        yield chunk

    def _outcomes(self, remote: Remote, file: BinaryIO) -> Iterator[tuple[int, Outcome]]:
        """One for each row, or none for those of a batch that was refused whole."""
        left = set(range(self._part.rows))
        for line in file:
            try:
                key, outcome = self._api.result(orjson.loads(line))
                place = self._part.place_of(key)
            except (ValueError, LookupError, TypeError, AttributeError):
                continue  # its row counts as missing, and the others are not lost with it
            if place is not None and place in left:
                left.remove(place)
                yield place, outcome
        if not remote.failure:
            cause = f"it is missing from the results of the provider's batch {remote.id}"
            missing = FlowmillError("missing-result", cause, "resume the run")
            absent = unanswered("it expired or was cancelled") if remote.cut_short else missing
            yield from ((place, absent) for place in left)

    def _settled(self, outcome: Outcome) -> tuple[int, bytes] | None:
        if isinstance(outcome, Answer):
            self._count(outcome)
            try:
                text = whole_text(self._api.line, outcome, Caller())
                return Status.DONE.value, self._checkpoint.answer(self._shape.read(text) if self._shape else text)
            except Misfit as misfit:
                cause = f"the reply of {self._part.model} does not fit the schema: {misfit}"
                outcome = FlowmillError("schema-mismatch", cause, "resume with `mode: direct`, which has it corrected")
            except FlowmillError as error:
                outcome = error
        if outcome.code in STOPPING:
            self.stop = self.stop or outcome
            return None
        if isinstance(outcome, Passing) and not self._is_last:
            self.unanswered += 1
            return None
        return Status.FAILED.value, self._checkpoint.complaint(describe(outcome.problem))

    def _count(self, answer: Answer) -> None:
        tokens = answer.tokens
        self._calls += 1
        self._input += tokens.input
        self._output += tokens.output
        if not any(tokens):
            self._unmetered += 1
        elif self._price:
            self._cost += self._price.cost(tokens) * BATCH_SHARE
            self._seen.add(tokens.output)
