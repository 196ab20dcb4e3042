"""Says what a run is waiting for."""

import asyncio
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from shlex import quote
from typing import TYPE_CHECKING

from flowmill.app.wording import local_time
from flowmill.cli.output import as_json, one_line
from flowmill.cli.session import Surface, program
from flowmill.core.problem import FlowmillError
from flowmill.core.run import State

if TYPE_CHECKING:
    from flowmill.app.waits import WaitView
    from flowmill.cluster.engine import ClusterEngine

FIRST_LOOK, SLOWEST_LOOK = 0.5, 5.0
MOST_TOLD = 10
WORKER_PATIENCE = 3.0


def wait_text(args: Namespace, run_id: str, wait: "WaitView") -> str:
    who = one_line(f"Task {wait['task']}") if wait["task"] else f"Run {run_id}"
    until = f" until {local_time(wait['until'])}" if wait["until"] else ""
    if wait["reason"] == "runs":
        return f"{who} is waiting for the runs {one_line(', '.join(wait['runs']), 300)}."
    if wait["reason"] != "answer":
        return f"{who} is waiting{until}{', to try again' if wait['reason'] == 'retry' else ''}."
    approvers = f" from {' or '.join(wait['approvers'])}" if wait["approvers"] else ""
    lines = [f"{who} is waiting{until} for an answer{approvers}.", wait["message"]]
    lines.append(f"It must fit {as_json(wait['schema'])}" if wait["schema"] else "")
    lines.append(f"{program(args)} runs answer {run_id} --task {quote(wait['task'])} --input '{{...}}'")
    return "\n  ".join(one_line(line, 600) for line in lines if line)


async def tell_waits(args: Namespace, ops: Surface, run_id: str, say: Callable[[str], None]) -> None:
    """Until it is cancelled. Every question is told, but only the first few other waits."""
    told: set[str] = set()
    pause = FIRST_LOOK
    while True:
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, SLOWEST_LOOK)
        with suppress(FlowmillError):  # whoever waits for the run reports it
            for wait in await ops.runs.waits(run_id) if (await ops.runs.get(run_id))["state"] == State.PAUSED else ():
                text = wait_text(args, run_id, wait)
                if text not in told and (wait["reason"] == "answer" or len(told) < MOST_TOLD):
                    told.add(text)
                    say(text)


async def tell_no_worker(cluster: "ClusterEngine", run_id: str, say: Callable[[str], None]) -> None:
    """Looks once, after a few seconds."""
    await asyncio.sleep(WORKER_PATIENCE)
    with suppress(FlowmillError):  # whoever waits for the run reports it
        if (ticket := await cluster.handover.ticket(run_id)) and not await cluster.temporal.pollers(ticket.queue):
            queue = ticket.queue.partition(":")[0]
            say(f"Run {run_id} is waiting for a worker. Start one with `flowmill worker --queue {queue}`.")
