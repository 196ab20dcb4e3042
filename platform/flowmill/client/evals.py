"""Evals, and what their runs found."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING

from flowmill.client.calls import Calls, Flavour, Subject, answer, endpoint, get, path, post

if TYPE_CHECKING:
    from flowmill.app.eval_views import DifferingPage, EvalRunDetail, EvalRunView, EvalView


class Evals(Subject[Flavour]):
    """A run that fails is returned, with its `error` and no `result`."""

    @endpoint
    def list(self) -> Calls[builtins.list[EvalView]]:
        """By name, each with its last run."""
        return answer(get(path("evals")))

    @endpoint
    def start(
        self, name: str, *, limit: int | None = None, again: bool = False, wait: bool = True
    ) -> Calls[EvalRunDetail]:
        """Pays only for answers that no earlier run has, unless `again`."""
        body = {"name": name, "limit": limit, "again": again, "wait": False}
        run: EvalRunDetail = yield post(path("eval-runs"), body=body, repeatable=not again)
        if wait:
            yield get(path("runs", run["id"], "result"), waits=True)
            run = yield get(path("eval-runs", run["id"]))
        return run

    @endpoint
    def history(self, name: str, *, limit: int = 20) -> Calls[builtins.list[EvalRunView]]:
        """Newest first."""
        return answer(get(path("evals", name), {"limit": limit}))

    @endpoint
    def get(self, run_id: str) -> Calls[EvalRunDetail]:
        """The result of a run, or how far it has got."""
        return answer(get(path("eval-runs", run_id)))

    @endpoint
    def rows(self, run_id: str, *, start: int = 0, limit: int = 20) -> Calls[DifferingPage]:
        """Those on which the variants differ. For the next page, pass `next` as `start`."""
        return answer(get(path("eval-runs", run_id, "rows"), {"start": start, "limit": limit}))
