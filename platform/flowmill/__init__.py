"""Durable YAML workflows for LLM and data pipelines."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flowmill.app.mill import Flowmill as Flowmill
    from flowmill.client import AsyncClient as AsyncClient
    from flowmill.client import Client as Client
    from flowmill.core.problem import FlowmillError as FlowmillError
    from flowmill.core.run import Run as Run
    from flowmill.core.run import State as State

# Imported on first use, so that `flowmill --help` and a connector's child process stay quick.
_HOMES = {
    "AsyncClient": "client",
    "Client": "client",
    "Flowmill": "app.mill",
    "FlowmillError": "core.problem",
    "Run": "core.run",
    "State": "core.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'flowmill' has no attribute {name!r}")
    return getattr(import_module(f"flowmill.{_HOMES[name]}"), name)
