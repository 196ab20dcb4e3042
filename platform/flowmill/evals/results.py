"""What an eval finds, as plain values."""

from typing import TypedDict


class Estimate(TypedDict):
    value: float
    low: float | None
    high: float | None
    """With `low`, the 95% interval. A mean of one number has none."""


class Difference(Estimate):
    """From the first variant, row by row."""

    beyond_noise: bool
    """Whether the interval leaves out 0."""
    better: int
    worse: int
    """With `better`, counts of rows."""


class Score(Estimate):
    name: str
    yes_no: bool
    """If so, its values are shares of the rows, from 0 to 1."""
    minimum: float | None
    passed: bool
    difference: Difference | None
    """None for the first variant."""


class VariantResult(TypedDict):
    name: str
    job: str
    """The batch job that holds its rows."""
    models: list[str]
    """Those that answered."""
    scores: list[Score]
    failed: int
    """Rows with no answer, or with one that could not be scored. They count as wrong."""
    first_error: str | None
    cost: float | None
    """Of all its answers, whichever run paid for them. None where no price is known."""
    input_tokens: int
    output_tokens: int
    median_seconds: float | None
    p95_seconds: float | None


class Result(TypedDict):
    rows: int
    variants: list[VariantResult]
    differing: int
    """Rows on which the variants' scores differ. With one variant, the rows that it got wrong."""
    passed: bool
    """Whether no score is under its minimum."""


class Mark(TypedDict):
    """How one variant did on one row."""

    scores: dict[str, bool | float]
    error: str | None
