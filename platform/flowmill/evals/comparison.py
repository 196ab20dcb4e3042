"""Scores the variants' stored rows side by side, a page at a time."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

import orjson

from flowmill.batch.checkpoint import Checkpoint
from flowmill.batch.meter import Meter
from flowmill.core.problem import FlowmillError
from flowmill.core.usage import Usage, by_model, total
from flowmill.evals.results import Difference, Mark, Result, Score, VariantResult
from flowmill.evals.spec import Eval, Variant
from flowmill.evals.statistics import Sample, Times
from flowmill.expressions.python import Expression, Names
from flowmill.stores.batches import Status, StoredRow

MOST_LISTED = 1000
"""Of the rows that differ. The rest are only counted."""
ROWS_A_TURN = 200
LONGEST_ERROR = 500
LARGEST_SCORE = 1e100
"""Its square, summed over the rows, is still a number."""

Unseal = Callable[[bytes], bytes]
Differing = tuple[int, list[Mark]]


async def compare(
    subject: Eval, jobs: Sequence[Checkpoint], unseal: Unseal, names: Names
) -> tuple[Result, list[Differing]]:
    """A failed row scores 0, or the lowest score of any row if that is less, so that failing never pays."""
    comparison = Comparison(subject, unseal, names, dict.fromkeys(subject.scores, 0.0))
    await comparison.read(jobs)
    if any(comparison.lowest.values()) and any(sheet.failed for sheet in comparison.sheets):
        comparison = Comparison(subject, unseal, names, comparison.lowest)
        await comparison.read(jobs)
    return comparison.result([job.job for job in jobs]), comparison.listed


class Sheet:
    """One variant's sums."""

    def __init__(self, scores: Sequence[str]) -> None:
        self.scores = {name: Sample() for name in scores}
        self.gains = {name: Sample() for name in scores}
        """Over the first variant."""
        self.times = Times()
        self.usage: list[Usage] = []
        self.failed = 0
        self.first_error: str | None = None

    def add(self, row: StoredRow, mark: Mark, first: Mark) -> None:
        for name, value in mark["scores"].items():
            self.scores[name].add(value)
            self.gains[name].add(value - first["scores"][name])
        if mark["error"] is not None:
            self.failed += 1
            self.first_error = self.first_error or f"row {row.number}: {mark['error']}"
        meter = Meter.decoded(row.journal)
        if meter.seconds:
            self.times.add(meter.seconds)
        self.usage += meter.usage
        if len(self.usage) > ROWS_A_TURN:
            self.usage = by_model(self.usage)


class Comparison:
    def __init__(self, subject: Eval, unseal: Unseal, names: Names, on_failure: dict[str, float]) -> None:
        self._subject, self._unseal, self._names, self._on_failure = subject, unseal, names, on_failure
        self._scores = subject.scores
        self._numeric: set[str] = set()
        self._rows = self._differing = self._scored = 0
        self._complaint: FlowmillError | None = None
        self.lowest = dict(on_failure)
        self.sheets = [Sheet(list(self._scores)) for _ in subject.variants]
        self.listed: list[Differing] = []

    async def read(self, jobs: Sequence[Checkpoint]) -> None:
        readers = [_rows_of(job) for job in jobs]
        while any(found := [await anext(reader, None) for reader in readers]):
            rows = [row for row in found if row]
            if len(rows) < len(found) or len({self._unseal(row.input) for row in rows}) > 1:
                raise FlowmillError("rows-changed", "the rows changed while the eval ran", "run it again")
            self._add(rows)
            if self._rows % ROWS_A_TURN == 0:
                await asyncio.sleep(0)
        if self._complaint and not self._scored:
            problem = self._complaint.problem
            fix = f"{problem.fix or 'put the score right'}; the answers are kept, so running it again is free"
            raise FlowmillError("bad-score", f"no answer could be scored: {problem.cause}", fix, problem.at)

    def result(self, jobs: Sequence[str]) -> Result:
        variants = list(map(self._variant_result, self._subject.variants, self.sheets, jobs))
        passed = all(score["passed"] for variant in variants for score in variant["scores"])
        return Result(rows=self._rows, variants=variants, differing=self._differing, passed=passed)

    def _add(self, rows: list[StoredRow]) -> None:
        given = orjson.loads(self._unseal(rows[0].input))
        first, *others = marks = [self._mark(row, given) for row in rows]
        for sheet, row, mark in zip(self.sheets, rows, marks, strict=True):
            sheet.add(row, mark, first)
        self._rows += 1
        if others:
            answered = first["error"] is None
            differs = any(m["scores"] != first["scores"] or (m["error"] is None) != answered for m in others)
        else:
            differs = first["error"] is not None or not all(first["scores"].values())
        self._differing += differs
        if differs and len(self.listed) < MOST_LISTED:
            self.listed.append((rows[0].number, marks))

    def _mark(self, row: StoredRow, given: Any) -> Mark:
        if row.status != Status.DONE:
            return Mark(scores=self._on_failure, error=row.result.decode()[:LONGEST_ERROR])
        line = {"index": row.number, "input": given, "output": orjson.loads(self._unseal(row.result)), "error": None}
        try:
            scores = {name: _checked(name, score, score(line, self._names)) for name, score in self._scores.items()}
        except FlowmillError as error:
            self._complaint = self._complaint or error
            return Mark(scores=self._on_failure, error=f"it cannot be scored: {error.problem.cause}"[:LONGEST_ERROR])
        self._scored += 1
        for name, value in scores.items():
            if not isinstance(value, bool):
                self._numeric.add(name)
                self.lowest[name] = min(self.lowest[name], value)
        return Mark(scores=scores, error=None)

    def _variant_result(self, variant: Variant, sheet: Sheet, job: str) -> VariantResult:
        usage, minimums = total(sheet.usage), self._subject.minimums_of(variant)
        return VariantResult(
            name=variant.label,
            job=job,
            models=sorted({each.model for each in sheet.usage}),
            scores=[self._score(name, sheet, minimums.get(name)) for name in self._scores],
            failed=sheet.failed,
            first_error=sheet.first_error,
            cost=usage.cost,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            median_seconds=sheet.times.percentile(50),
            p95_seconds=sheet.times.percentile(95),
        )

    def _score(self, name: str, sheet: Sheet, minimum: float | None) -> Score:
        yes_no, own, gains = name not in self._numeric, sheet.scores[name], sheet.gains[name]
        found, gain = (own.share(), gains.shift()) if yes_no else (own.mean(), gains.mean())
        is_clear = (gain["low"] or 0) > 0 or (gain["high"] or 0) < 0
        difference = Difference(**gain, beyond_noise=is_clear, better=gains.positive, worse=gains.negative)
        return Score(
            **found,
            name=name,
            yes_no=yes_no,
            minimum=minimum,
            passed=minimum is None or found["value"] >= minimum or math.isclose(found["value"], minimum),
            difference=None if sheet is self.sheets[0] else difference,
        )


def _checked(name: str, score: Expression, value: Any) -> bool | float:
    if isinstance(value, int | float) and abs(value) < LARGEST_SCORE:
        return value
    cause = f"`{name}` gives {repr(value)[:60]}, and must give true, false or a number"
    raise FlowmillError("bad-score", cause, "compare it, or put bool(...) or float(...) around it", score.at)


async def _rows_of(job: Checkpoint) -> AsyncIterator[StoredRow]:
    assert job.state.result
    async for page in job.pages(job.state.result["total"]):
        for row in page:
            yield row
