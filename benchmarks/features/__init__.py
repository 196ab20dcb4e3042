"""What `python -m benchmarks features` times. `jobs.py` says how a feature is written, and `SUBJECTS` hold them."""

from collections.abc import Mapping
from importlib import import_module

from benchmarks.features.jobs import REGISTERED, Feature
from flowmill.formats.flow.base import FlowTask, flow_types
from flowmill.formats.flow.types import short_name
from flowmill.tasks.base import Task, task_types

SUBJECTS = (
    *("plans", "prompts", "local_models", "calls", "mail", "brokers", "files", "remote_files"),
    *("databases", "database_servers", "documents", "triggers", "operations"),
)
LEFT_OUT = ("bigquery", "brokers_kafka", "sqs", "transfer_gcs", "steering")
"""Flows' modules that are not timed: only a cloud or a mock serves their tasks, or they act on other runs."""


def features() -> list[Feature]:
    for subject in SUBJECTS:
        import_module(f"{__name__}.{subject}")
    return REGISTERED


def untimed(defined: set[str]) -> list[str]:
    """The task types of workflows, and the modules of flows' tasks, that none of these types stands for."""
    modules = _own(flow_types(), FlowTask)
    left = set(modules.values()) - {modules.get(short_name(name)) for name in defined}
    in_flows = [f"flows' {module}.py" for module in sorted(left) if module not in LEFT_OUT]
    return sorted(_own(task_types(), Task).keys() - defined) + in_flows


def _own(types: Mapping[str, type], family: type) -> dict[str, str]:
    """The module of each type that is no plugin's."""
    ours = {name: cls for name, cls in types.items() if cls.__module__.startswith("flowmill.")}
    return {name: cls.__module__.rpartition(".")[2] for name, cls in ours.items() if issubclass(cls, family)}
