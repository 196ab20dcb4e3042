"""Evals: all of them, one with its runs, and what a run found."""

from flowmill.console.evals.listing import list_evals, show_eval
from flowmill.console.evals.run import show_run
from flowmill.console.frame import Entry, page
from flowmill.console.listing import offset_in
from flowmill.console.visit import Visit


@page("/evals", "Evals", Entry(204, "balance"))
async def evals(visit: Visit, name: str = "") -> None:
    await (show_eval(visit, name) if name else list_evals(visit))


@page("/evals/{run_id}", "Eval")
async def eval_run(visit: Visit, run_id: str, start: str = "") -> None:
    await show_run(visit, run_id, offset_in(start))
