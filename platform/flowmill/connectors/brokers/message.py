"""What goes to a broker, and what comes from one."""

import json
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError, TooLarge

MOST_BYTES = 8 * 2**20
ID = "message-id"
"""The header that carries a message's id, where the protocol has no place for one."""


class Message(NamedTuple):
    body: bytes
    id: str = ""
    """A listener starts one run for all the messages that have the same."""
    headers: Mapping[str, str] = MappingProxyType({})
    key: str = ""
    """Messages with one key keep their order: Kafka's key, and the group in a FIFO queue of SQS."""
    delay: int = 0
    """Seconds for which SQS holds it back."""

    @classmethod
    def of(cls, value: Any, id: str = "") -> "Message":
        """Text and bytes go as they are, and anything else as JSON."""
        if isinstance(value, str):
            value = value.encode(errors="backslashreplace")
        return cls(value if isinstance(value, bytes) else to_json(value), id)

    def headers_with_id(self, name: str = ID) -> dict[str, str]:
        return {**self.headers, name: self.id} if self.id else dict(self.headers)

    def data(self) -> bytes:
        """The body, unless it is more than a run may be given."""
        if len(self.body) > MOST_BYTES:
            cause = f"the message has {len(self.body):,} bytes, and the most is {MOST_BYTES:,}"
            raise TooLarge("message-too-large", cause, "put the data in a file, and send its URL")
        return self.body

    def text(self) -> str:
        try:
            return self.data().decode("utf-8-sig")
        except UnicodeDecodeError as error:
            cause = f"the message is not UTF-8, from byte {error.start} on"
            raise FlowmillError("bad-message", cause, "have its sender write UTF-8") from None

    def json(self) -> Any:
        try:
            return json.loads(self.text())  # orjson would round a long integer
        except (ValueError, RecursionError) as error:
            raise FlowmillError(
                "bad-message", f"the message is not JSON: {error}", "have its sender write JSON"
            ) from None


class Delivery(NamedTuple):
    message: Message
    topic: str
    """The queue, stream, subject or topic that it came by."""
    receipt: Any = None
    """What its broker needs to acknowledge it."""
    details: Mapping[str, Any] = MappingProxyType({})
    """What only this kind of broker tells, such as an offset."""

    def trace(self) -> dict[str, Any]:
        """What is kept of a message that cannot be read: all of it, unless it is too large."""
        body = self.message.body
        kept = body if len(body) <= MOST_BYTES else body[:1000]
        return {"id": self.message.id, "topic": self.topic, "body": kept.decode(errors="backslashreplace")}
