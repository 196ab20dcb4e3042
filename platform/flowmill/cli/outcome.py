"""How a run ended, and what to do about it."""

from argparse import Namespace
from asyncio import CancelledError
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from flowmill.app.views import RunDetail
from flowmill.app.wording import duration, problem_text, spending
from flowmill.cli.output import note, show_json
from flowmill.cli.process import FAILED, OK
from flowmill.cli.session import program
from flowmill.core.problem import Unavailable
from flowmill.core.run import State

_ENDINGS = {"success": "succeeded in", "warning": "finished with warnings in", "cancelled": "was cancelled after"}


def report(args: Namespace, run: RunDetail, advice: str = "") -> int:
    """Print a finished run's outputs, how it went, and `advice` or else how to resume it. Gives the exit status."""
    try:
        show_json(run["outputs"])
    finally:  # a failure is told even if nobody reads the outputs
        ending = _ENDINGS.get(run["state"], f"{run['state']} after")
        facts = ", ".join(filter(None, [duration(run["seconds"]), spending(run["usage"])]))
        if run["error"]:
            note(problem_text(run["error"]))
        note(f"Run {run['id']} {ending} {facts}.")
        if advice := advice or way_on(args, run):
            note(advice)
    return OK if State(run["state"]).ok else FAILED


def way_on(args: Namespace, run: RunDetail) -> str:
    """The command that resumes the run, if there is one."""
    if run["parent"] or not (run["interrupted"] or run["state"] in (State.FAILED, State.CANCELLED)):
        return ""
    command = f"{program(args)} runs resume {run['id']}"
    if run["edited"]:
        return f"Edited since it started: {', '.join(run['edited'])}. To go on with the edits:\n  {command} --latest"
    return f"Its finished tasks are kept. To go on (add --latest if you edit its files first):\n  {command}"


@contextmanager
def resumable(args: Namespace, run_ids: Sequence[str], *, in_cluster: bool = False) -> Iterator[None]:
    """Says what a signal leaves of these runs, and how to go on."""
    try:
        yield
    except CancelledError:
        if not (args.url or in_cluster):
            note("\nInterrupted. Finished tasks are kept. To go on:")
            note(f"  {program(args)} runs resume {' '.join(run_ids)}")
        elif run_ids:
            note(f"\nStopped watching. {left_running(args, run_ids)}")
        else:
            note(f"\nInterrupted. If the server had started the run, `{program(args)} runs` lists it.")
        raise
    except Unavailable:
        if args.url and run_ids:
            note(left_running(args, run_ids))
        raise


def left_running(args: Namespace, run_ids: Sequence[str]) -> str:
    commands = [f"  {program(args)} runs {action} {run_id}" for action in ("cancel", "follow") for run_id in run_ids]
    where = "at the server" if args.url else "on a worker"
    return "\n".join([f"The run goes on {where}. To stop it, or to watch it:", *commands])
