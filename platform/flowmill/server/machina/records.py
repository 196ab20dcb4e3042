"""Runs as Machina's clients read them."""

from flowmill.app.operations import Operations
from flowmill.app.views import RunView, run_view
from flowmill.core.codec import Values
from flowmill.core.problem import Problem
from flowmill.core.run import Run, State
from flowmill.stores.runs import RunFilter


def status_of(kind: str, state: str) -> str:
    """Clients poll until they see one of a few words, so every way to end must be one of those."""
    if not State(state).finished:
        return "scheduled" if state == State.QUEUED else "running"
    if not State(state).ok:
        return "failed"
    return "executed" if kind == "workflow" else "agent-executed"


def problem_of(run: RunView) -> Problem | None:
    """Why it failed, if it did."""
    if run["state"] == State.CANCELLED:
        return Problem("run-cancelled", f"run {run['id']} was cancelled", f"flowmill runs resume {run['id']}")
    error = run["error"] if run["state"] == State.FAILED else None
    return Problem(error["code"], error["cause"], error["fix"]) if error else None


def run_record(run: RunView) -> Values:
    read, written = sum(u["input_tokens"] for u in run["usage"]), sum(u["output_tokens"] for u in run["usage"])
    problem = problem_of(run)
    return {
        "_id": run["id"],
        "name": run["name"],
        "status": status_of(run["kind"], run["state"]),
        "date": run["created"],
        "started_time": run["started"],
        "finished_time": run["finished"],
        "execution_time": run["seconds"],
        "execution_tokens": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
        **({"error": {"message": str(problem)}} if problem else {}),
    }


async def steps_of(ops: Operations, run: Run, *, compact: bool) -> Values:
    """What an agent's record adds about the workflows that it ran."""
    children = await ops.mill.runs.find(RunFilter(parent=run.id, sight=ops.actor.sight), limit=2**31)
    agent = await ops.mill.catalog.find(run.kind, run.name, run.version)
    listed = len(agent.body.get("workflows") or ()) if agent else 0
    steps: Values = {
        "total_workflows": max(listed, len(children)),  # a step with `foreach` runs several
        "completed_workflows": sum(child.state.ok for child in children),
    }
    return steps if compact else steps | {"workflows": [run_record(run_view(child)) for child in reversed(children)]}
