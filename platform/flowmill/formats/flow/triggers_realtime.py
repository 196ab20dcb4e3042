"""What the flow types of all brokers share: where a broker is, its messages as rows, and its two triggers."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal
from urllib.parse import unquote

from flowmill.core.codec import Values
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError, Problem
from flowmill.formats.flow.base import Context, Seconds, Spec, spec
from flowmill.formats.flow.triggers import Trigger
from flowmill.formats.workflow.jobs import Source

if TYPE_CHECKING:
    from flowmill.connectors.brokers import Address, Delivery, Message

Serde = Literal["STRING", "JSON", "BINARY"]
MOST_RECORDS = 65_535
"""AMQP and MQTT send no more than this ahead of acknowledgements."""


@spec
class Place(Spec):
    """The properties that name a queue or topic. A kind of broker mixes its own into each of its types."""

    counted_as: ClassVar[str] = "messagesCount"

    async def place(self, context: Context) -> "tuple[Address, Values]":
        """With the credentials."""
        raise NotImplementedError

    def event(self, delivery: "Delivery") -> Values:
        """A realtime trigger's `trigger`, and a row in a file of messages. Raises for a bad message."""
        raise NotImplementedError

    def outputs(self, count: int, uri: str) -> Values:
        return {self.counted_as: count, "uri": uri}


@spec
class Gathering(Place):
    max_records: int = 10_000
    max_duration: Seconds | None = None
    """Without it, gathering ends when nothing more comes."""

    @property
    def most(self) -> int:
        return min(max(self.max_records, 1), MOST_RECORDS)


@spec
class BrokerRealtime(Place, Trigger):
    source: ClassVar[Source] = "listen"


@spec
class BrokerPoll(Gathering, Trigger):
    source: ClassVar[Source] = "listen"

    interval: Seconds = 60.0

    def problems(self) -> Iterable[Problem]:
        yield from super().problems()
        if self.interval < 0.1:
            yield Problem("bad-value", "`interval` is under 0.1 seconds", "use a RealtimeTrigger", self.at)


def decoded(message: "Message", serde: Serde) -> Any:
    return {"STRING": message.text, "JSON": message.json, "BINARY": message.data}[serde]()


def encoded(value: Any, serde: Serde = "STRING") -> "Message":
    """A text is taken to be JSON already, if it can be: that is all that a template gives."""
    from flowmill.connectors.brokers import Message

    message = Message.of(value)
    if serde == "JSON" and isinstance(value, str):
        try:
            message.json()
        except FlowmillError:
            return Message(to_json(value))
    return message


def located(kind: str, url: str, name: str, **options: str) -> "tuple[Address, Values]":
    """From a server's URL as flows write it, which may hold a login and may have the scheme of its transport."""
    from flowmill.connectors.brokers import parse_address

    scheme, _, rest = url.strip().partition("://") if "://" in url else (kind, "", url.strip())
    if scheme.lower() not in (kind, "tcp", f"{kind}s", "ssl", "tls"):
        raise FlowmillError("bad-url", f"the server's URL is not one of {kind}", f"write {kind}://host:port")
    login, _, servers = rest.partition("/")[0].rpartition("@")
    user, _, password = map(unquote, login.partition(":"))
    address = parse_address(f"{kind}{'s' * (scheme.lower() not in (kind, 'tcp'))}://{servers}")
    return address._replace(name=name, options=given(options)), given({"username": user, "password": password})


def path_of(url: str) -> str:
    return unquote(url.partition("://")[2].partition("/")[2].partition("?")[0])


def given(values: Mapping[str, Any]) -> Values:
    return {key: value for key, value in values.items() if value}
