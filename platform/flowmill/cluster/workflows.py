"""What Temporal runs. Its history holds ids and seconds, and never a run's values."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

DRIVE, LEAD = "drive", "lead"
FOR_EVER = timedelta(days=36500)
AGAIN = RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_interval=timedelta(seconds=5))
LONGEST_HISTORY = 100


@workflow.defn(name="flowmill-run", sandboxed=False)
class RunWorkflow:
    """Has some worker drive the run until it ends. Between two drives the run is a timer here, and nothing else."""

    def __init__(self) -> None:
        self._is_due = False

    @workflow.signal
    def wake(self) -> None:
        self._is_due = True

    @workflow.run
    async def run(self, run_id: str, patience: float) -> None:
        while workflow.info().get_current_history_length() < LONGEST_HISTORY:
            self._is_due = False
            rest: float | None = await _attempt(DRIVE, [run_id], patience)
            if rest is None and not self._is_due:
                return
            if rest:
                with suppress(asyncio.TimeoutError):
                    await workflow.wait_condition(lambda: self._is_due, timeout=rest)
        workflow.continue_as_new(args=[run_id, patience])


@workflow.defn(name="flowmill-lead", sandboxed=False)
class LeadWorkflow:
    """Keeps one server at the duties that only one may have."""

    @workflow.run
    async def run(self, patience: float) -> None:
        await _attempt(LEAD, [], patience)
        workflow.continue_as_new(patience)


async def _attempt(activity: str, args: list[str], patience: float) -> float | None:
    result: float | None = await workflow.execute_activity(
        activity,
        args=args,
        start_to_close_timeout=FOR_EVER,
        heartbeat_timeout=timedelta(seconds=patience),
        retry_policy=AGAIN,
    )
    return result
