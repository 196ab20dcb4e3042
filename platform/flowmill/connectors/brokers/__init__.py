"""Message brokers: publishing to them, and taking messages that stay theirs until they are acknowledged."""

from flowmill.connectors.brokers.address import (
    Address,
    credential_names,
    credentials_for,
    is_broker_url,
    parse_address,
)
from flowmill.connectors.brokers.line import Line
from flowmill.connectors.brokers.message import Delivery, Message
from flowmill.connectors.brokers.service import Brokers

__all__ = [
    "Address",
    "Brokers",
    "Delivery",
    "Line",
    "Message",
    "credential_names",
    "credentials_for",
    "is_broker_url",
    "parse_address",
]
