"""Sends one message: by mail, to Slack, to a webhook or to a broker."""

from flowmill.connectors.messages.message import Attachment, Message, Route, route_of
from flowmill.connectors.messages.service import Messages

__all__ = ["Attachment", "Message", "Messages", "Route", "route_of"]
