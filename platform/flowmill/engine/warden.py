"""The engine's port to whoever decides what a run may reach."""

from typing import Protocol

from flowmill.core.definition import Kind
from flowmill.core.plan import Plan, Standing
from flowmill.core.run import Origin, Run


class Warden(Protocol):
    """Each raises `NotFound` for what is out of sight, and `Denied` for what is only out of reach."""

    async def admit(self, plan: Plan, origin: Origin) -> Standing:
        """For a run that a user or a trigger starts."""

    async def admit_call(self, plan: Plan, caller: Plan, run: Run) -> Standing:
        """For a plan that `run` calls while it follows `caller`."""

    async def admit_use(self, kind: Kind, name: str, caller: Plan, run: Run) -> None:
        """For a definition whose name is known only at run time."""
