"""Calls to the outside: HTTP APIs that an OpenAPI document describes, Python connectors, and script tasks."""

from flowmill.connectors.call import ConnectorCall
from flowmill.connectors.service import Connectors, check_command, check_connector

__all__ = ["ConnectorCall", "Connectors", "check_command", "check_connector"]
