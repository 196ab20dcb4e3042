"""A run and its records as the format's execution JSON."""

from flowmill.core.codec import Values
from flowmill.core.run import Record, Run
from flowmill.formats.flow.specs import Flow

TRIGGER = "trigger"
"""Among what a run inherits: `{id, type, variables}`. Templates see the variables as `trigger`."""


def execution_of(flow: Flow, run: Run, records: list[Record]) -> Values:
    """`flow` is the revision that the run uses (`files.flow_of(definition)`), and `records` its whole journal."""
    raise NotImplementedError


def state_of(run: Run) -> str:
    """By the format's names: CREATED, QUEUED, RUNNING, PAUSED, SUCCESS, WARNING, FAILED, KILLED, CANCELLED, RETRIED."""
    raise NotImplementedError


def task_run_id(run_id: str, path: str) -> str:
    raise NotImplementedError
