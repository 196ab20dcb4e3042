"""What the tasks of all brokers share: publishing rows, and taking messages into a file."""

from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any, ClassVar

from flowmill.core.codec import Values
from flowmill.core.ids import derived_id, digest
from flowmill.core.problem import FlowmillError
from flowmill.engine.attempt import Attempt
from flowmill.expressions.pebble import read_ion, to_text
from flowmill.formats.flow.base import Dynamic, FlowScope, FlowTask, spec
from flowmill.formats.flow.storage import is_uri
from flowmill.formats.flow.triggers_realtime import Gathering, Place, Serde, encoded

if TYPE_CHECKING:
    from flowmill.connectors.brokers import Delivery, Message


@spec
class Publish(Place, FlowTask):
    """`from` is one row, a list of rows, or the URI of a file of them."""

    body_key: ClassVar[str] = "data"

    from_: Dynamic

    def message(self, row: Any) -> "Message":
        return encoded(row)

    def enveloped(self, row: Any, serde: Serde = "STRING") -> "Message":
        """For a type whose rows hold the body under `body_key`, beside `headers`, `key` and `messageId`."""
        if not isinstance(row, Mapping) or self.body_key not in row:
            cause = f"a message in `from` has no `{self.body_key}`"
            raise FlowmillError("bad-value", cause, f"write each as `{self.body_key}: ...`", self.from_.at)
        headers = row["headers"] if isinstance(row.get("headers"), Mapping) else {}
        return encoded(row[self.body_key], serde)._replace(
            id=to_text(row.get("messageId") or ""),
            key="" if row.get("key") is None else to_text(row["key"]),
            headers={to_text(name): to_text(value) for name, value in headers.items()},
        )

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        (address, credentials), source = await self.place(scope), await scope.value(self.from_)

        def rows() -> Iterator[Any]:
            if is_uri(source):
                with scope.storage.path(source).open("rb") as file:
                    yield from read_ion(file)
            else:
                yield from source if isinstance(source, list) else [source]

        def messages() -> Iterator["Message"]:
            # The same id at each attempt, so that a listener sees a repeat for what it is.
            for number, message in enumerate(map(self.message, rows())):
                own = derived_id(attempt.idempotency_key, str(number), digest(message.body))
                yield message._replace(id=message.id or own)

        async def call() -> Values:
            return {self.counted_as: await scope.services.brokers.publish(address, credentials, messages())}

        return await attempt.once([str(address), source], call)


@spec
class Consume(Gathering, FlowTask):
    """Its messages are acknowledged once their file is recorded."""

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        address, credentials = await self.place(scope)
        reading = scope.services.brokers.reading(address, credentials, f"{scope.flow.name}/{self.id}", self.most)
        async with AsyncExitStack() as stack:
            taken = []

            async def call() -> Values:
                line = await stack.enter_async_context(reading)
                taken.append((line, deliveries := await line.gather(self.most, self.max_duration)))
                distinct = {each.message.id or number: each for number, each in enumerate(deliveries)}
                uri = await scope.storage.put_rows("messages.ion", map(self._row, distinct.values()))
                return self.outputs(len(distinct), uri)

            outputs = await attempt.once(str(address), call)
            for line, deliveries in taken:
                await attempt.settle()
                await line.acknowledge(deliveries)
        return outputs

    def _row(self, delivery: "Delivery") -> Values:
        """To fail on a bad message would leave it at the head of its queue for ever."""
        try:
            return self.event(delivery)
        except FlowmillError as error:
            return {**delivery.trace(), "error": error.problem.cause}
