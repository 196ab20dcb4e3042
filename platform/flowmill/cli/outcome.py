"""How a run ended, and what to do about it."""

from asyncio import CancelledError
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from flowmill.app.views import RunDetail
from flowmill.cli.output import note, show_json
from flowmill.cli.process import FAILED, OK
from flowmill.cli.wording import duration, problem_text, spending
from flowmill.core.run import State

_ENDINGS = {"success": "succeeded in", "warning": "finished with warnings in", "cancelled": "was cancelled after"}


def report(run: RunDetail, advice: str = "") -> int:
    """Print a finished run's outputs, how it went, and `advice` or else how to resume it. Gives the exit status."""
    try:
        show_json(run["outputs"])
    finally:  # a failure is told even if nobody reads the outputs
        ending = _ENDINGS.get(run["state"], f"{run['state']} after")
        facts = ", ".join(filter(None, [duration(run["seconds"]), spending(run["usage"])]))
        if run["error"]:
            note(problem_text(run["error"]))
        note(f"Run {run['id']} {ending} {facts}.")
        if advice := advice or way_on(run):
            note(advice)
    return OK if State(run["state"]).ok else FAILED


def way_on(run: RunDetail) -> str:
    """The command that resumes the run, if there is one."""
    if run["parent"] or not (run["interrupted"] or run["state"] in (State.FAILED, State.CANCELLED)):
        return ""
    command = f"flowmill runs resume {run['id']}"
    if run["edited"]:
        return f"Edited since it started: {', '.join(run['edited'])}. To go on with the edits:\n  {command} --latest"
    return f"Its finished tasks are kept. To go on (add --latest if you edit its files first):\n  {command}"


@contextmanager
def resumable(run_ids: Sequence[str]) -> Iterator[None]:
    """Says how to go on if a signal stops these runs."""
    try:
        yield
    except CancelledError:
        note(f"\nInterrupted. Finished tasks are kept. To go on:\n  flowmill runs resume {' '.join(run_ids)}")
        raise
