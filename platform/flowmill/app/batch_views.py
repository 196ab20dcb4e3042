"""What doors are told about a batch, and what they show of one."""

from typing import Any, Literal, TypedDict

from flowmill.app.views import Json, RunView

BatchOptions = TypedDict(
    "BatchOptions",
    {
        "from": str | list[Any],
        "to": str | None,
        "prompt": str | Json | None,
        "workflow": str | None,
        "embed": bool | None,
        "columns": dict[str, str] | None,
        "model": str | None,
        "max_tokens": int | None,
        "only_new": bool | str | None,
        "mode": Literal["direct", "provider", "auto"] | None,
        "budget": float | None,
        "concurrency": int | None,
        "limit": int | None,
        "format": str | None,
        "delimiter": str | None,
        "header": bool | None,
    },
    total=False,
)
"""The batch task's `config`, with `_` for `-`."""


class JobView(TypedDict):
    """One batch task of a run."""

    id: str
    run: str
    task: str
    done: int
    """Rows that have an answer or an error."""
    failed: int
    total: int | None
    """An estimate until the input has been read."""
    cost: float | None
    file: str | None
    """The results, once they are written."""


class BatchView(RunView):
    jobs: list[JobView]
    """Those of the run and of its children."""


class ListedJob(JobView):
    of: RunView
    """The run at the top, which is the one to look at, cancel or retry."""


class JobPage(TypedDict):
    jobs: list[ListedJob]
    next: int | None
    """Pass it as `before` for the next page."""


class AnsweredRowView(TypedDict):
    index: int
    input: Any
    output: Any


class EstimateView(RunView):
    estimate: Json | None
    """None if the run has an `error`."""


class FailedRowView(TypedDict):
    index: int
    input: Any
    error: str


class FailedRowPage(TypedDict):
    rows: list[FailedRowView]
    next: int | None
    """Pass it as `start` for the next page."""


class GivenUpView(TypedDict):
    row: int
    """Counted from 0 within its file."""
    error: str


class RecordedFileView(TypedDict):
    url: str
    version: str
    done: int
    to_retry: int
    """Rows that failed, and are still new."""
    untried: bool
    """Whether it has rows that were never sent."""
    held: bool
    """Whether a run has taken it and not yet written its results."""
    given_up: list[GivenUpView]


class RecordView(TypedDict):
    """What `only-new` remembers under one name."""

    name: str
    files: int
    open_files: int
    """Those with rows that are still new."""
    done: int
    given_up: int
