"""Requests from outside, whose key is the only right that they have."""

from collections.abc import Container

from flowmill.access.rights import Actor
from flowmill.app.operations import Subject
from flowmill.app.operations.runs import RunOperations
from flowmill.core.definition import Kind
from flowmill.core.run import Origin
from flowmill.triggers.events import Started
from flowmill.triggers.webhooks import Call, deliver, find_webhook

ANYONE = Actor(Origin("webhook"), "viewer", workflows=frozenset())


class WebhookOperations(Subject):
    async def receive(self, kinds: Container[Kind], name: str, key: str, call: Call) -> Started | None:
        """Returns once the run is committed, or with None if a condition turns the request away."""
        mill = self._mill
        await mill.refresh()
        trigger = await find_webhook(mill.events, kinds, name, key)
        RunOperations(mill, self._actor).check_room()
        return await deliver(mill.events, trigger, key, call)
