"""Stands in for mail, Slack, webhooks and brokers. Nothing is sent, not even while recording."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from flowmill.connectors.brokers.address import Address
from flowmill.connectors.brokers.message import Delivery
from flowmill.connectors.brokers.message import Message as Published
from flowmill.connectors.messages import Messages
from flowmill.connectors.messages.message import Message, Route, Variables
from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.expressions.authored import plain
from flowmill.testing.outside import Outside

_PARTS = ("to", "subject", "body", "html", "cc", "bcc", "reply_to", "sender")


class StandInMessages(Messages):
    def __init__(self, outside: Outside) -> None:
        self._outside = outside

    async def _send(self, route: Route, message: Message, variables: Variables, caller: Caller) -> Values:
        parts = {name.replace("_", "-"): plain(getattr(message, name)) for name in _PARTS}
        request = {name: part for name, part in parts.items() if part is not None}
        if message.attachments:
            request["attachments"] = {each.name: each.content.decode(errors="replace") for each in message.attachments}
        what = "sends mail" if route == "mail" else "sends a message"
        reply = (await self._outside.call(what, request, {}, _unsent)).returns
        return reply if isinstance(reply, dict) else {}


class StandInBrokers:
    def __init__(self, outside: Outside) -> None:
        self._outside = outside

    async def publish(self, url: str | Address, credentials: Mapping[str, Any], messages: Iterable[Published]) -> int:
        bodies = [_body(message) for message in messages]
        await self._outside.call("publishes to a broker", {"to": str(url), "messages": bodies}, {}, _unsent)
        return len(bodies)

    @asynccontextmanager
    async def reading(self, url: str | Address, *_: Any) -> AsyncIterator["_Queue"]:
        """Never recorded, since reading would take the messages off a real queue."""
        example = {"returns": [{"a": "message"}]}
        given = (await self._outside.call("reads from a broker", {"from": str(url)}, example, None)).returns
        yield _Queue([Delivery(Published.of(each), "") for each in (given if isinstance(given, list) else [given])])

    async def close(self) -> None: ...


class _Queue:
    def __init__(self, deliveries: list[Delivery]) -> None:
        self._deliveries = deliveries

    async def gather(self, most: int, seconds: float | None) -> list[Delivery]:
        return self._deliveries[:most]

    async def acknowledge(self, deliveries: Sequence[Delivery]) -> None: ...


async def _unsent() -> Values:
    return {}


def _body(message: Published) -> Any:
    with suppress(FlowmillError):
        return message.json()
    return message.body.decode(errors="replace")
